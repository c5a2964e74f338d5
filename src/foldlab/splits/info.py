"""`foldlab data info`: what a data set or a benchmark holds."""

from collections import Counter
from pathlib import Path
from typing import TypedDict

import numpy as np

from foldlab.base.files import StrPath
from foldlab.data.layout import DatasetSummary
from foldlab.data.store import Dataset
from foldlab.splits.stored import BENCHMARK, PUBLIC_SPLITS, Benchmark, BenchmarkLock


class Contents(TypedDict):
    chains: int
    length: dict[str, int]
    msa_rows: dict[str, int]
    secondary_class: dict[str | None, int]


class DatasetInfo(DatasetSummary):
    contents: dict[str, Contents]


class BenchmarkInfo(BenchmarkLock):
    contents: dict[str, Contents]


def describe(folder: StrPath) -> DatasetInfo | BenchmarkInfo:
    """The stored summary, with `contents`: lengths, alignment depths and classes of the set or of each public split."""
    if not BENCHMARK.is_finished(Path(folder)):
        dataset = Dataset(folder)
        return DatasetInfo(**dataset.summary, contents={"all": _contents(dataset)})
    benchmark = Benchmark(folder)
    with_data = [name for name in PUBLIC_SPLITS if benchmark.has_data(name)]
    return BenchmarkInfo(**benchmark.lock, contents={name: _contents(benchmark.data(name)) for name in with_data})


def _contents(dataset: Dataset) -> Contents:
    def spread(values: list[int]) -> dict[str, int]:
        return {"min": min(values), "median": int(np.median(values)), "max": max(values)}

    chains = dataset.chains.values()
    return {
        "chains": len(dataset),
        "length": spread([len(chain.sequence) for chain in chains]),
        "msa_rows": spread([dataset.msa_rows(id_) for id_ in dataset.ids]),
        "secondary_class": dict(Counter(chain.secondary_class for chain in chains).most_common()),
    }
