"""`foldlab tokens search`: structures that are like a query, and how often the best is a relative."""

import csv
import hashlib
import heapq
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, read_text
from foldlab.base.progress import progress
from foldlab.base.workers import batches, map_threads
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.interface import Tokenizer
from foldlab.tokenizers.matching import best_hits
from foldlab.tokenizers.records import Description, TokenRecord
from foldlab.tokenizers.sources import Sources
from foldlab.tokenizers.token_files import read_records, tokenizer_of

_TARGETS_PER_BATCH = 2048


def search_file(query: StrPath, tokens: StrPath, tokenizer: StrPath | None = None, top: int = 10) -> dict[str, Any]:
    """The best `top` records of a token file for each structure in `query`. The file is streamed."""
    model, failures = tokenizer_of(Path(tokens), tokenizer), list[str]()
    backbones = Sources.find([query]).backbones(failures)
    queries = list(map_threads(model.describe, backbones))
    if not queries:
        raise UserError(failures[0] if failures else f"{query} holds no structure.")
    letter_scores, searched = model.letter_scores(), 0
    best: list[list[dict[str, Any]]] = [[] for _ in queries]
    for records in batches(progress(read_records(Path(tokens), model), "Searching", None), _TARGETS_PER_BATCH):
        targets = list(map_threads(partial(_describe_record, model), records))
        for hits, ranked in zip(best, best_hits(letter_scores, queries, targets, top), strict=True):
            found = [
                {"name": records[index].layout.name, "similarity": similarity, "residues": len(records[index].tokens)}
                for index, similarity in ranked
            ]
            hits[:] = heapq.nlargest(top, hits + found, key=lambda hit: hit["similarity"])
        searched += len(records)
    results = [
        {"name": one.name, "residues": len(one.features), "hits": hits} for one, hits in zip(queries, best, strict=True)
    ]
    return {"searched": searched, "queries": results, "failures": failures}


def top_hit_accuracy(
    tokenizer: Tokenizer, backbones: Sequence[Backbone], labels: Path, codes: int, search: bool = True
) -> dict[str, Any]:
    """How often a structure's best hit among the others' tokens has its label. A hash halves the labels."""
    known = read_labels(labels)
    if unlabelled := [backbone.layout.name for backbone in backbones if backbone.layout.name not in known]:
        raise UserError(f"{labels} has no label for {len(unlabelled)} structures, such as {unlabelled[0]}.")
    if len(backbones) < 2:
        raise UserError("Measuring the search takes at least two structures.")

    def describe(backbone: Backbone) -> tuple[Description, Description]:
        return tokenizer.describe(backbone), _describe_record(tokenizer, tokenizer.encode(backbone, codes, search))

    queries, targets = zip(*progress(map_threads(describe, backbones), "Describing", len(backbones)), strict=True)
    ranked = best_hits(tokenizer.letter_scores(), queries, targets, 2)
    best = [next(index for index, _ in hits if index != own) for own, hits in enumerate(ranked)]
    truth = np.array([known[backbone.layout.name] for backbone in backbones])
    correct, tuning = truth[best] == truth, np.array([*map(in_tuning_half, truth)])
    parts = {"all": correct, "tuning_half": correct[tuning], "other_half": correct[~tuning]}
    return {
        "codes": codes,
        "queries": len(truth),
        **{name: float(part.mean()) if len(part) else None for name, part in parts.items()},
    }


def _describe_record(tokenizer: Tokenizer, record: TokenRecord) -> Description:
    return tokenizer.describe(tokenizer.decode(record))


def in_tuning_half(label: str) -> bool:
    return hashlib.sha256(label.encode()).digest()[0] % 2 == 0


def read_labels(path: Path) -> dict[str, str]:
    """A name and a label to a line, with a tab between; a header does no harm."""
    rows = [
        [cell.strip() for cell in row]
        for row in csv.reader(read_text(path).split("\n"), delimiter="\t")
        if "".join(row).strip()
    ]
    if short := [row for row in rows if len(row) < 2 or not row[1]]:
        raise UserError(f"{path}: the line {short[0][0][:40]!r} needs a name and a label, with a tab between.")
    return {row[0]: row[1] for row in rows}
