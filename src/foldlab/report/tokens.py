"""The page of `foldlab tokens evaluate` (FoldToken4, Figures 2-5 and 7)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from foldlab.base.files import StrPath, StrPaths
from foldlab.base.output.file import require_new_file
from foldlab.report.figures import Figure, colour, figure, plain
from foldlab.report.page import write_page
from foldlab.report.round_trip import backbone_overlay
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.evaluation import evaluate_backbones, read_backbones
from foldlab.tokenizers.evaluation.results import Evaluation
from foldlab.tokenizers.interface import DEFAULT_TOKENIZER, load_tokenizer
from foldlab.tokenizers.tokenizer import Tokenizer

WORST_CASES = 2
_TICKS = [0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50]


def write_evaluation(
    page: StrPath,
    sources: StrPaths,
    tokenizer: StrPath = DEFAULT_TOKENIZER,
    sizes: Sequence[int] = (),
    search: bool = True,
    labels: StrPath | None = None,
    force: bool = False,
) -> Evaluation:
    """`evaluate_tokenizer`, and a page of it."""
    require_new_file(Path(page), force)
    model, failures = load_tokenizer(tokenizer), list[str]()
    backbones = read_backbones(sources, failures)
    found = evaluate_backbones(model, backbones, sizes, search, labels)
    found["failures"], found["page"] = failures, str(page)
    errors = {row["codes"]: np.array(row["rmsd_by_structure"]) for row in found["sizes"]}
    typical = backbones[np.argsort(sum(map(np.argsort, map(np.argsort, errors.values()))))[len(backbones) // 2]]
    largest = max(backbones, key=len)

    def overlay(truth: Backbone, codes: int) -> Figure:
        decoded = model.decode(model.encode(truth, codes, search))
        return backbone_overlay(decoded, truth, f"{truth.layout.name}, {len(truth):,} residues")

    write_page(
        Path(page),
        "tokens.html",
        found=found,
        by_length={"": [_by_length(found, errors)]},
        overlays={f"{codes:,} codes": [overlay(typical, codes), overlay(largest, codes)] for codes in errors},
        worst={
            f"{codes:,} codes": [overlay(backbones[index], codes) for index in np.argsort(-values)[:WORST_CASES]]
            for codes, values in errors.items()
        },
        translations={
            f"{codes:,} codes": _translation(model, typical, codes, search)
            for codes in errors
            if codes < model.sizes[-1]
        },
    )
    return found


def _translation(model: Tokenizer, truth: Backbone, codes: int, search: bool) -> list[Figure]:
    finest = model.sizes[-1]
    records = {
        "encoded directly": model.encode(truth, codes, search),
        f"translated from {finest:,} codes": model.convert(model.encode(truth, finest, search), codes),
    }
    return [
        backbone_overlay(model.decode(record), truth, f"{truth.layout.name}, {how}") for how, record in records.items()
    ]


def _by_length(found: Evaluation, errors: dict[int, np.ndarray]) -> Figure:
    points = {"type": "scatter", "mode": "markers", "x": found["lengths"], "text": [*map(plain, found["names"])]}
    traces = [
        points
        | {
            "y": values.round(3).tolist(),
            "name": f"{codes:,} codes",
            "marker": {"color": colour(index), "size": 5, "opacity": 0.7},
        }
        for index, (codes, values) in enumerate(errors.items())
    ]
    return figure(
        traces, "A point to a structure", "Residues", "Backbone RMSD, Å", yaxis={"type": "log", "tickvals": _TICKS}
    )
