"""`foldlab tokens search`: structures that are like a query, by local alignment of their letters and traits."""

import csv
import hashlib
import heapq
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np
import pyopal
from scoring_matrices import ScoringMatrix

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, read_text
from foldlab.base.progress import progress
from foldlab.base.workers import batches, map_threads
from foldlab.tokenizers.alignment import local_score
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.interface import Tokenizer
from foldlab.tokenizers.records import Description, TokenRecord
from foldlab.tokenizers.sources import Sources
from foldlab.tokenizers.token_files import read_records, tokenizer_of

GAP_OPEN, GAP_EXTEND = 12, 2
TARGET_WEIGHT = 0.25
"""How far a long target is marked down, since it has more chances to match."""
SHORT_LIST = 50
TRAIT_OFFSET, TRAIT_GAPS, TRAIT_TARGET_WEIGHT = 0.3, (1.0, 0.1), 0.25
_TARGETS_PER_BATCH = 2048
_ALPHABET = np.frombuffer(ascii_uppercase.encode(), np.uint8)


class LetterAligner:
    def __init__(self, scores: np.ndarray) -> None:
        self._aligner = pyopal.Aligner(
            ScoringMatrix(scores.tolist(), ascii_uppercase[: len(scores)]), gap_open=GAP_OPEN, gap_extend=GAP_EXTEND
        )

    def align(self, queries: Sequence[np.ndarray], targets: Sequence[np.ndarray]) -> np.ndarray:
        """(queries, targets) Smith-Waterman scores."""
        database = pyopal.Database([_ALPHABET[letters].tobytes() for letters in targets], self._aligner.alphabet)

        def row(letters: np.ndarray) -> list[int]:
            return [result.score for result in self._aligner.align(_ALPHABET[letters].tobytes(), database)]

        return np.array(list(map_threads(row, queries)))

    def own_scores(self, sequences: Sequence[np.ndarray]) -> np.ndarray:
        own = np.array(self._aligner.scoring_matrix).diagonal()
        return np.array([max(1, own[letters].sum()) for letters in sequences])

    def similarities(self, queries: Sequence[np.ndarray], targets: Sequence[np.ndarray]) -> np.ndarray:
        """The scores over a weighted geometric mean of what each scores with itself, so that 1 is identical."""
        own = self.own_scores(queries)[:, None] ** (1 - TARGET_WEIGHT) * self.own_scores(targets) ** TARGET_WEIGHT
        return self.align(queries, targets) / own


def trait_similarity(query: np.ndarray, target: np.ndarray) -> float:
    """As `LetterAligner.similarities`, with the cosines of (L, D) traits for scores."""
    score = local_score(query @ target.T - np.float32(TRAIT_OFFSET), *TRAIT_GAPS)
    return score / ((1 - TRAIT_OFFSET) * len(query) ** (1 - TRAIT_TARGET_WEIGHT) * len(target) ** TRAIT_TARGET_WEIGHT)


def best_hits(
    aligner: LetterAligner, queries: Sequence[Description], targets: Sequence[Description], top: int
) -> Iterator[list[tuple[int, float]]]:
    """For each query, the best targets and their similarities. Where there are traits, letters only short-list."""

    def rank(job: tuple[Description, np.ndarray]) -> list[tuple[int, float]]:
        query, scores = job
        hits = [
            (index, float(scores[index]))
            for index in np.argsort(-scores, kind="stable")[: max(top, SHORT_LIST)].tolist()
        ]
        if query.traits is not None:
            hits = [(index, trait_similarity(query.traits, np.asarray(targets[index].traits))) for index, _ in hits]
        return heapq.nlargest(top, hits, key=lambda hit: hit[1])

    scores = aligner.similarities(*([one.letters for one in side] for side in (queries, targets)))
    return map_threads(rank, zip(queries, scores, strict=True))


def search_file(query: StrPath, tokens: StrPath, tokenizer: StrPath | None = None, top: int = 10) -> dict[str, Any]:
    """The best `top` records of a token file for each structure in `query`. The file is streamed."""
    model, failures = tokenizer_of(Path(tokens), tokenizer), list[str]()
    backbones = Sources.find([query]).backbones(failures)
    queries = list(map_threads(lambda backbone: (backbone.layout.name, model.describe(backbone)), backbones))
    if not queries:
        raise UserError(failures[0] if failures else f"{query} holds no structure.")
    aligner, searched = LetterAligner(model.letter_scores()), 0
    best: list[list[dict[str, Any]]] = [[] for _ in queries]
    for records in batches(progress(read_records(Path(tokens), model), "Searching", None), _TARGETS_PER_BATCH):
        targets = list(map_threads(partial(_describe_record, model), records))
        for hits, ranked in zip(best, best_hits(aligner, [one for _, one in queries], targets, top), strict=True):
            found = [
                {"name": records[index].layout.name, "similarity": similarity, "residues": len(records[index].tokens)}
                for index, similarity in ranked
            ]
            hits[:] = heapq.nlargest(top, hits + found, key=lambda hit: hit["similarity"])
        searched += len(records)
    results = [
        {"name": name, "residues": len(one.letters), "hits": hits}
        for (name, one), hits in zip(queries, best, strict=True)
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
    ranked = best_hits(LetterAligner(tokenizer.letter_scores()), queries, targets, 2)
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
