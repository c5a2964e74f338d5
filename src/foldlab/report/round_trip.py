"""The section of a page on structure tokens: backbones encoded and decoded again."""

from collections.abc import Sequence
from dataclasses import replace

from foldlab.report.figures import NEUTRAL, Figure, colour, plain
from foldlab.report.overlays import ca_trace, traces_figure
from foldlab.structure.residues import CA
from foldlab.structure.superposition import superpose
from foldlab.tokenizers.backbone import Backbone, backbone_rmsd
from foldlab.tokenizers.evaluation import evaluate_sizes
from foldlab.tokenizers.tokenizer import Tokenizer

SIZES = (32, 256, 4096)
SHOWN_TOKENS = 24


def backbone_overlay(decoded: Backbone, truth: Backbone, title: str) -> Figure:
    """All chains' CA traces, after one superposition."""
    rotation, shift = superpose(decoded.atoms[:, CA], truth.atoms[:, CA])
    moved, name = (
        replace(decoded, atoms=decoded.atoms @ rotation.T + shift),
        f"decoded: backbone RMSD {backbone_rmsd(decoded, truth):.2f} Å",
    )
    # A long bond in the decoded chain is its error, and is drawn. So the breaks are the layout's.
    traces = [
        ca_trace(backbone.cropped(part.start, part.stop).to_structure().chains[0], label, shade, split_at_breaks=False)
        | {"legendgroup": label, "showlegend": part.start == 0}
        for backbone, label, shade in ((truth, "truth", NEUTRAL), (moved, name, colour(1)))
        for part in truth.layout.segments
    ]
    return traces_figure(traces, plain(title))


def round_trip_section(tokenizer: Tokenizer, backbones: Sequence[Backbone]) -> dict[str, object]:
    """A table over all the backbones, and an overlay of the first at each size."""
    truth, overlays, beginnings = backbones[0], {}, {}
    for codes in SIZES:
        record = tokenizer.encode(truth, codes)
        beginnings[codes] = record.tokens[:SHOWN_TOKENS].tolist()
        overlays[f"{codes:,} codes"] = [
            backbone_overlay(tokenizer.decode(record), truth, f"{truth.layout.name}: CA traces")
        ]
    sizes = evaluate_sizes(tokenizer, backbones, SIZES)
    return {
        "name": truth.layout.name,
        "structures": len(backbones),
        "sizes": sizes,
        "tokens": beginnings,
        "overlays": overlays,
    }
