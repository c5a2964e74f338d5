"""The narrowed search for leaking alignment rows against the exact one: what it finds, and the time that it saves.

Usage: python benchmarks/split_recall.py DATASET [--held-out 300] [--chains 1000] [--seed 0]

Chains that could be held out are drawn from the data set, and searched for in the alignments of others.
"""

import argparse
import time

import numpy as np

from foldlab.data.store import Dataset
from foldlab.splits.homology.alignment_rows import distinct_rows
from foldlab.splits.homology.embedded import EmbeddedAligner
from foldlab.splits.homology.rule import is_close, is_homologous
from foldlab.splits.pool import find_clusters, make_pool, mark_isolated


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Dataset)
    parser.add_argument("--held-out", type=int, default=300)
    parser.add_argument("--chains", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chains, aligner = list(options.dataset.chains.values()), EmbeddedAligner()
    units = mark_isolated(make_pool(chains, find_clusters(chains, aligner), {}, 0)).representatives
    order = np.random.default_rng(options.seed).permutation(len(units))
    held_out = order[units["isolated"][order]][: options.held_out]
    others = units["id"][order[~np.isin(order, held_out)][: options.chains]]
    queries, (rows, families) = units["sequence"][held_out].tolist(), distinct_rows(options.dataset, others)
    found, seconds = [], []
    for search in (lambda: aligner.search(queries, rows), lambda: aligner.search_families(queries, rows, families)):
        started = time.perf_counter()
        found.append(search())
        seconds.append(time.perf_counter() - started)
    print(f"{len(queries):,} chains against {len(rows):,} rows: {seconds[0]:.0f} s exact, {seconds[1]:.0f} s narrowed")
    dropped = set(found[1]["target"][is_close(found[1])])
    for name, rule in (("homologous", is_homologous), ("close", is_close)):
        leaking = set(found[0]["target"][rule(found[0])])
        print(f"{name} rows: {len(leaking & dropped):,} of {len(leaking):,} found")


if __name__ == "__main__":
    main()
