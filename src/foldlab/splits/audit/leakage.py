"""Leakage: what the splits share, and how close each held-out chain comes to training."""

from collections import Counter
from itertools import combinations

import numpy as np
import pyopal
from scipy.special import betaincinv

from foldlab.base.progress import progress
from foldlab.splits.audit.all_pairs import all_hits, best_hits
from foldlab.splits.audit.findings import AlignmentRows, Leakage, Nearest, SplitPair
from foldlab.splits.audit.inputs import AuditInputs
from foldlab.splits.homology.alignment_rows import row_batches, row_sequences
from foldlab.splits.homology.rule import COVERAGE, IDENTITY, is_close, is_homologous

MAX_PAIRS = 100_000_000
"""A few minutes of two cores."""
CONFIDENCE = 0.95
_PROGRAM = f"pyopal {pyopal.__version__}"
_SHARED = {"chains": "id", "entries": "entry", "sequences": "sequence", "clusters": "cluster"}


def audit_leakage(inputs: AuditInputs, max_pairs: int, seed: int) -> Leakage:
    """Validation chains are listed one by one; hidden ones are only counted."""
    held_out = [name for name in inputs.splits if name != "train"]
    nearest = {name: _nearest_training(inputs, name) for name in held_out}
    rows = _alignment_rows(inputs, held_out, max_pairs, seed) if inputs.benchmark.has_data("train") else None
    return {
        "rule": {"identity": IDENTITY, "coverage": COVERAGE},
        "pairs": [_compare(inputs, first, second) for first, second in combinations(inputs.splits, 2)],
        "nearest_training_summary": {name: _summarise(rows) for name, rows in nearest.items()},
        "nearest_training": nearest["val"],
        "alignment_rows": rows,
    }


def violations(inputs: AuditInputs, leakage: Leakage) -> list[str]:
    """How the split breaks its own protocol."""
    is_strict = inputs.benchmark.lock["protocol"] == "strict"
    disjoint = [name for name in _SHARED if name != "clusters" or inputs.has_own_clusters]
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


def _compare(inputs: AuditInputs, first: str, second: str) -> SplitPair:
    targets, queries = inputs.chains(first), inputs.chains(second)
    hits = all_hits(queries["sequence"].tolist(), targets["sequence"].tolist())
    return {
        "first": first,
        "second": second,
        "shared": {name: len(set(targets[column]) & set(queries[column])) for name, column in _SHARED.items()},
        "homologous_chains": len(set(hits["query"][is_homologous(hits)])),
        "close_chains": len(set(hits["query"][is_close(hits)])),
        "program": _PROGRAM,
    }


def _nearest_training(inputs: AuditInputs, split: str) -> list[Nearest]:
    train, chains = inputs.chains("train"), inputs.chains(split)
    hits = best_hits(chains["sequence"].tolist(), train["sequence"].tolist())
    coverages = np.minimum(hits["query_coverage"], hits["target_coverage"])
    rows: list[Nearest] = [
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


def _summarise(rows: list[Nearest]) -> dict[str, float]:
    """Of identity × coverage, since a short local alignment has a high identity by chance."""
    p50, p95, highest = np.quantile([row["identity"] * row["coverage"] for row in rows], [0.5, 0.95, 1]).tolist()
    return {"p50": p50, "p95": p95, "max": highest}


def _alignment_rows(inputs: AuditInputs, held_out: list[str], max_pairs: int, seed: int) -> AlignmentRows:
    """Every row but each chain's own, or as large a random sample of them as `max_pairs` allows."""
    train = inputs.benchmark.data("train")
    queries = {name: inputs.chains(name)["sequence"].tolist() for name in held_out}
    depths = [train.msa_rows(id_) - 1 for id_ in train.ids]
    total, most = sum(depths), max(1, max_pairs // sum(map(len, queries.values())))
    drawn = np.random.default_rng(seed).permutation(total) < most
    drawn_of = dict(zip(train.ids, np.split(drawn, np.cumsum(depths)[:-1]), strict=True))
    counts = dict.fromkeys(held_out, 0)
    reached: dict[str, set[int]] = {name: set() for name in held_out}
    batches = row_batches(train, train.ids)
    for batch in progress(batches, "Searching alignment rows", len(batches)):
        rows = Counter(row for id_ in batch for row in row_sequences(train.features(id_)["msa"][1:][drawn_of[id_]]))
        targets = sorted(filter(None, rows), key=len)
        for name in held_out:
            hits = all_hits(queries[name], targets, min_score=np.inf)
            hits = hits[is_homologous(hits)]
            counts[name] += sum(rows[targets[target]] for target in set(hits["target"].tolist()))
            reached[name].update(hits["query"].tolist())
    searched = int(drawn.sum())
    homologous = {
        name: {"rows": count, "held_out_chains": len(reached[name]), "at_most": _upper_bound(count, searched, total)}
        for name, count in counts.items()
    }
    return {"searched": searched, "total": total, "homologous": homologous, "program": _PROGRAM}


def _upper_bound(found: int, searched: int, total: int) -> int:
    """On the count in all rows, by Clopper and Pearson."""
    share = betaincinv(found + 1, searched - found, CONFIDENCE) if found < searched else 1
    return min(int(np.ceil(share * total)), found + total - searched)
