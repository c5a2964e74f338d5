"""How often the search's best hit is a relative."""

import csv
import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import read_text
from foldlab.base.progress import progress
from foldlab.base.workers import map_processes
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.search import record_entry
from foldlab.tokenizers.search.matching import best_hits
from foldlab.tokenizers.tokenizer import SearchEntry, Tokenizer


def top_hit_accuracy(
    tokenizer: Tokenizer, backbones: Sequence[Backbone], labels: Path, codes: int, search: bool = True
) -> dict[str, float | None]:
    """How often a structure's best hit among the others' tokens has its label. A hash halves the labels."""
    known = read_labels(labels)
    if unlabelled := [backbone.layout.name for backbone in backbones if backbone.layout.name not in known]:
        raise UserError(f"{labels} has no label for {len(unlabelled)} structures, such as {unlabelled[0]}.")
    if len(backbones) < 2:
        raise UserError("Measuring the search takes at least two structures.")

    def entries(backbone: Backbone) -> tuple[SearchEntry, SearchEntry]:
        return tokenizer.search_entry(backbone), record_entry(tokenizer, tokenizer.encode(backbone, codes, search))

    queries, targets = zip(*progress(map_processes(entries, backbones), "Describing", len(backbones)), strict=True)
    ranked = best_hits(tokenizer.substitution_matrix(), queries, targets, 2)
    best = [next(index for index, _ in hits if index != own) for own, hits in enumerate(ranked)]
    truth = np.array([known[backbone.layout.name] for backbone in backbones])
    correct, tuning = truth[best] == truth, np.array([*map(in_tuning_half, truth)])
    parts = {"all": correct, "tuning_half": correct[tuning], "other_half": correct[~tuning]}
    return {
        "codes": codes,
        "queries": len(truth),
        **{name: float(part.mean()) if len(part) else None for name, part in parts.items()},
    }


def in_tuning_half(label: str) -> bool:
    return hashlib.sha256(label.encode()).digest()[0] % 2 == 0


def read_labels(path: Path) -> dict[str, str]:
    """A name and a label to a line, with a tab between; a header does no harm."""
    try:
        cells = list(csv.reader(read_text(path).split("\n"), delimiter="\t"))
    except csv.Error as error:
        raise UserError(
            f"{path} is not a table with tabs: {error}. Look for a quotation mark that is not closed."
        ) from error
    rows = [[cell.strip() for cell in row] for row in cells if "".join(row).strip()]
    if short := [row for row in rows if len(row) < 2 or not row[1]]:
        raise UserError(f"{path}: the line {short[0][0][:40]!r} needs a name and a label, with a tab between.")
    return {row[0]: row[1] for row in rows}
