"""`foldlab data info`: what a data set or a benchmark holds."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from foldlab.base.files import StrPath
from foldlab.data.store import Dataset
from foldlab.splits.stored import BENCHMARK, PUBLIC_SPLITS, Benchmark


def describe(folder: StrPath) -> dict[str, Any]:
    """The stored summary, with `contents`: lengths, alignment depths and classes of the set or of each public split."""
    if not BENCHMARK.is_finished(Path(folder)):
        dataset = Dataset(folder)
        return dataset.summary | {"contents": {"all": _contents(dataset)}}
    benchmark = Benchmark(folder)
    with_data = [name for name in PUBLIC_SPLITS if benchmark.has_data(name)]
    return benchmark.lock | {"contents": {name: _contents(benchmark.data(name)) for name in with_data}}


def _contents(dataset: Dataset) -> dict[str, Any]:
    def spread(values: list[int]) -> dict[str, int]:
        return {"min": min(values), "median": int(np.median(values)), "max": max(values)}

    chains = dataset.chains.values()
    return {
        "chains": len(dataset),
        "length": spread([len(chain.sequence) for chain in chains]),
        "msa_rows": spread([dataset.msa_rows(id_) for id_ in dataset.ids]),
        "secondary_class": dict(Counter(chain.secondary_class for chain in chains).most_common()),
    }
