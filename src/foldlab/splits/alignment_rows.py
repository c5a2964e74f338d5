"""Training alignments can carry held-out sequences. This finds those rows, and writes a split's data without them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from foldlab.data import store
from foldlab.data.example import Example
from foldlab.data.layout import DATA_SET
from foldlab.data.parts import write_parts
from foldlab.data.store import Dataset
from foldlab.splits.homology import HIT, Searcher, is_close
from foldlab.structure.residues import GAP, to_letters

ROWS_PER_SEARCH = 500_000


def row_batches(dataset: Dataset, ids: Sequence[str]) -> list[list[str]]:
    """Chains in groups whose rows fit one search."""
    batches: dict[int, list[str]] = {}
    for id_, rows_so_far in zip(ids, np.cumsum([dataset.msa_rows(id_) for id_ in ids]), strict=True):
        batches.setdefault(rows_so_far // ROWS_PER_SEARCH, []).append(id_)
    return list(batches.values())


def search_rows(
    dataset: Dataset, ids: Sequence[str], held_out: Sequence[str], searcher: Searcher
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Hits of held-out sequences on the chains' distinct rows, and for each chain its rows' target numbers.

    A chain's own sequence, row 0, is not searched and has the number -1.
    """
    numbers: dict[str, int] = {}
    targets = {}
    for id_ in ids:
        rows = (to_letters(row[row != GAP]) for row in dataset.features(id_)["msa"][1:])
        targets[id_] = np.array([-1, *(numbers.setdefault(row, len(numbers)) if row else -1 for row in rows)])
    return searcher.search(held_out, list(numbers)) if numbers else np.zeros(0, HIT), targets


def write_split_data(
    dataset: Dataset, ids: Sequence[str], folder: Path, held_out: Sequence[str] = (), searcher: Searcher | None = None
) -> dict[str, Any]:
    """Copy chains to a data set of their own, less the alignment rows that are close to a `held_out` sequence."""
    if DATA_SET.is_finished(folder):
        return DATA_SET.read(folder)

    def examples(batch: list[str], dropped: list[int]) -> Iterator[Example]:
        if searcher is None:
            yield from map(dataset.example, batch)
            return
        hits, targets = search_rows(dataset, batch, held_out, searcher)
        close = set(hits["target"][is_close(hits)].tolist())
        for example in map(dataset.example, batch):
            kept = np.array([target not in close for target in targets[example.info.id].tolist()])
            dropped.append(int((~kept).sum()))
            yield replace(
                example,
                features=example.features | {name: example.features[name][kept] for name in ("msa", "deletions")},
            )

    rows, dropped = write_parts(folder, row_batches(dataset, ids), examples, f"Writing {folder.name}", parallel=False)
    return store.finish(folder, rows, {"alignment_rows_dropped": sum(dropped)})
