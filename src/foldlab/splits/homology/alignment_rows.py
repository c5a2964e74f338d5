"""Training alignments can carry held-out sequences. This finds those rows, and writes a split's data without them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from foldlab.data import store
from foldlab.data.example import Example
from foldlab.data.layout import DATA_SET, DatasetSummary
from foldlab.data.parts import write_parts
from foldlab.data.store import Dataset
from foldlab.splits.homology.embedded import EmbeddedAligner
from foldlab.splits.homology.rule import is_close
from foldlab.structure.residues import GAP, to_letters

ROWS_PER_SEARCH = 500_000
MAX_EXACT_PAIRS = 2_000_000_000
"""Of rows and held-out sequences. Past it the search is narrowed."""


def row_batches(dataset: Dataset, ids: Sequence[str]) -> list[list[str]]:
    """Chains in groups whose rows fit one search."""
    batches: dict[int, list[str]] = {}
    for id_, rows_so_far in zip(ids, np.cumsum([dataset.msa_rows(id_) for id_ in ids]), strict=True):
        batches.setdefault(rows_so_far // ROWS_PER_SEARCH, []).append(id_)
    return list(batches.values())


def row_sequences(msa: np.ndarray) -> list[str]:
    """Without gaps, so perhaps empty."""
    return [to_letters(row[row != GAP]) for row in msa]


def write_split_data(
    dataset: Dataset, ids: Sequence[str], folder: Path, held_out: Sequence[str] = (), exact: bool = True
) -> DatasetSummary:
    """Copy chains to a data set of their own, less the alignment rows that are close to a `held_out` sequence."""
    if DATA_SET.is_finished(folder):
        return DATA_SET.read(folder)

    def examples(batch: list[str], dropped: list[int]) -> Iterator[Example]:
        if not held_out:
            yield from map(dataset.example, batch)
            return
        for id_, close in zip(batch, close_rows(dataset, batch, held_out, exact), strict=True):
            example = dataset.example(id_)
            dropped.append(int(close.sum()))
            kept = {name: example.features[name][~close] for name in ("msa", "deletions")}
            yield replace(example, features=example.features | kept)

    rows, dropped = write_parts(folder, row_batches(dataset, ids), examples, f"Writing {folder.name}", parallel=False)
    return store.finish(folder, rows, {"alignment_rows_dropped": sum(dropped)})


def distinct_rows(dataset: Dataset, ids: Sequence[str]) -> tuple[list[str], list[np.ndarray]]:
    """The sequences in the chains' alignments, and for each chain its rows' places among them."""
    places: dict[str, int] = {}
    families = [
        np.array([places.setdefault(row, len(places)) for row in row_sequences(dataset.features(id_)["msa"])])
        for id_ in ids
    ]
    return list(places), families


def close_rows(dataset: Dataset, ids: Sequence[str], held_out: Sequence[str], exact: bool) -> list[np.ndarray]:
    """A mask over each chain's rows. Its own sequence, row 0, was searched as a chain, and always stays."""
    aligner, (targets, families) = EmbeddedAligner(), distinct_rows(dataset, ids)
    hits = aligner.search(held_out, targets) if exact else aligner.search_families(held_out, targets, families)
    close = np.isin(np.arange(len(targets)), hits["target"][is_close(hits)])
    return [np.r_[False, close[family[1:]]] for family in families]
