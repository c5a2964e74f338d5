"""Leakage: what the splits share, and how close each held-out chain comes to training."""

from itertools import combinations
from typing import Any

import numpy as np

from foldlab.base.progress import progress
from foldlab.splits import searchers
from foldlab.splits.alignment_rows import row_batches, search_rows
from foldlab.splits.audit.subject import Subject
from foldlab.splits.embedded import best_hits
from foldlab.splits.homology import COVERAGE, IDENTITY, is_close, is_homologous

_SHARED = {"chains": "id", "entries": "entry", "sequences": "sequence", "clusters": "cluster"}


def audit_leakage(subject: Subject, homology: searchers.Choice) -> dict[str, Any]:
    """Validation chains are listed one by one; hidden ones are only counted."""
    held_out = [name for name in subject.splits if name != "train"]
    nearest = {name: _nearest_training(subject, name) for name in held_out}
    return {
        "rule": {"identity": IDENTITY, "coverage": COVERAGE},
        "pairs": [_compare(subject, first, second, homology) for first, second in combinations(subject.splits, 2)],
        "nearest_training_summary": {name: _summarise(rows) for name, rows in nearest.items()},
        "nearest_training": nearest["val"],
        "alignment_rows": _alignment_rows(subject, held_out, homology) if subject.benchmark.has_data("train") else None,
    }


def violations(subject: Subject, leakage: dict[str, Any]) -> list[str]:
    """How the split breaks its own protocol."""
    is_strict = subject.benchmark.lock["protocol"] == "strict"
    disjoint = [name for name in _SHARED if name != "clusters" or subject.has_own_clusters]
    found = []
    for pair in leakage["pairs"]:
        first, second = pair["first"], pair["second"]
        found += [
            f"{first} and {second} share {pair['shared'][name]} {name}" for name in disjoint if pair["shared"][name]
        ]
        if is_strict and pair["homologous_chains"]:
            found.append(f"{pair['homologous_chains']} {second} chains have a homologue in {first}")
    if is_strict and (rows := leakage["alignment_rows"]):
        counts = {name: hits["rows"] for name, hits in rows["homologous"].items() if hits["rows"]}
        found += [f"{count} training alignment rows are homologous to {name} chains" for name, count in counts.items()]
    return found


def _compare(subject: Subject, first: str, second: str, homology: searchers.Choice) -> dict[str, Any]:
    targets, queries = subject.chains(first), subject.chains(second)
    searcher = searchers.for_pairs(homology, len(targets) * len(queries))
    hits = searcher.search(queries["sequence"].tolist(), targets["sequence"].tolist())
    return {
        "first": first,
        "second": second,
        "shared": {name: len(set(targets[column]) & set(queries[column])) for name, column in _SHARED.items()},
        "homologous_chains": len(set(hits["query"][is_homologous(hits)])),
        "close_chains": len(set(hits["query"][is_close(hits)])),
        "program": searcher.describe(),
    }


def _nearest_training(subject: Subject, split: str) -> list[dict[str, Any]]:
    train, chains = subject.chains("train"), subject.chains(split)
    hits = best_hits(chains["sequence"].tolist(), train["sequence"].tolist())
    coverages = np.minimum(hits["query_coverage"], hits["target_coverage"])
    rows = [
        {
            "id": id_,
            "nearest": train["id"][hit["target"]],
            "identity": float(hit["identity"]),
            "coverage": float(coverage),
            "score": int(hit["score"]),
        }
        for id_, hit, coverage in zip(chains["id"], hits, coverages, strict=True)
    ]
    return sorted(rows, key=lambda row: -row["score"])


def _summarise(rows: list[dict[str, Any]]) -> dict[str, float]:
    """Of identity × coverage, since a short local alignment has a high identity by chance."""
    p50, p95, highest = np.quantile([row["identity"] * row["coverage"] for row in rows], [0.5, 0.95, 1]).tolist()
    return {"p50": p50, "p95": p95, "max": highest}


def _alignment_rows(subject: Subject, held_out: list[str], homology: searchers.Choice) -> dict[str, Any]:
    train = subject.benchmark.data("train")
    sequences = [subject.chains(name)["sequence"].tolist() for name in held_out]
    queries, split_of_query = (
        [sequence for split in sequences for sequence in split],
        np.repeat(held_out, [*map(len, sequences)]),
    )
    total = sum(train.msa_rows(id_) - 1 for id_ in train.ids)
    searcher = searchers.for_pairs(homology, total * len(queries))
    rows = dict.fromkeys(held_out, 0)
    reached: dict[str, set[int]] = {name: set() for name in held_out}
    batches = row_batches(train, train.ids)
    for batch in progress(batches, "Searching alignment rows", len(batches)):
        hits, targets = search_rows(train, batch, queries, searcher)
        for name in held_out:
            found = hits[is_homologous(hits) & (split_of_query[hits["query"]] == name)]
            rows[name] += int(np.isin(np.concatenate(list(targets.values())), found["target"]).sum())
            reached[name].update(found["query"].tolist())
    homologous = {name: {"rows": rows[name], "held_out_chains": len(reached[name])} for name in held_out}
    return {"searched": total, "homologous": homologous, "program": searcher.describe()}
