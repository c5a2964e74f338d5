"""The section of a page on structure tokens: backbones encoded and decoded again."""

from collections.abc import Sequence
from typing import Any

from foldlab.report.figures import NEUTRAL, colour, plain
from foldlab.report.overlays import ca_trace, traces_figure
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.evaluation import backbone_rmsd, evaluate_size
from foldlab.tokenizers.interface import Tokenizer

SIZES = (32, 256, 4096)
SHOWN_TOKENS = 24


def round_trip_section(tokenizer: Tokenizer, backbones: Sequence[Backbone]) -> dict[str, Any]:
    """A table over all the backbones, and an overlay of the first at each size."""
    truth, overlays, beginnings = backbones[0], {}, {}
    for codes in SIZES:
        record = tokenizer.encode(truth, codes)
        decoded, beginnings[codes] = tokenizer.decode(record), record.tokens[:SHOWN_TOKENS].tolist()
        name = f"decoded: backbone RMSD {backbone_rmsd(decoded, truth):.2f} Å"
        traces = [
            ca_trace(truth.to_structure().chains[0], "truth", NEUTRAL, split_at_breaks=True),
            ca_trace(decoded.to_structure().chains[0], name, colour(1), split_at_breaks=True),
        ]
        overlays[f"{codes:,} codes"] = [traces_figure(traces, f"{plain(truth.layout.name)}: CA traces")]
    sizes = [evaluate_size(tokenizer, backbones, codes) for codes in SIZES]
    return {
        "name": truth.layout.name,
        "structures": len(backbones),
        "sizes": sizes,
        "tokens": beginnings,
        "overlays": overlays,
    }
