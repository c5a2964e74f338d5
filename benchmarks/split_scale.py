"""Time splitting and auditing on a generated pool of the official size, and opening a store of 10,000 chains.

Usage: python benchmarks/split_scale.py [--distinct 221000]

The pool has 221,000 chains in 13,000 units, with given clusters and 1,280-wide embeddings.
"""

import argparse
import resource
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from foldlab.data import store
from foldlab.data.example import ChainInfo
from foldlab.data.official.arrays import from_official
from foldlab.splits.audit.coverage import audit_coverage
from foldlab.splits.audit.randomization import audit_randomization
from foldlab.splits.audit.space import EmbeddingSpace, records
from foldlab.splits.pool import make_pool
from foldlab.splits.split import SplitSettings, draw_splits
from foldlab.structure.residues import to_letters

CHAINS, UNITS, WIDTH = 221_000, 13_000, 1280
GENERATOR = np.random.default_rng(0)


@contextmanager
def timed(name):
    started = time.perf_counter()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"| {name} | {time.perf_counter() - started:.2f} | {peak:.1f} |", flush=True)


def generate_chains(distinct):
    """Unit sizes have a long tail, as in the archive."""
    tail = GENERATOR.pareto(1.2, UNITS)
    unit_of_sequence = np.r_[np.arange(UNITS), GENERATOR.choice(UNITS, distinct - UNITS, p=tail / tail.sum())]
    sequences = [
        to_letters(GENERATOR.integers(20, size=length))
        for length in GENERATOR.integers(40, 257, UNITS)[unit_of_sequence]
    ]
    picks = np.r_[np.arange(distinct), GENERATOR.integers(distinct, size=CHAINS - distinct)]
    chains = [
        ChainInfo(f"c{index}_A", f"c{index}", sequences[pick], GENERATOR.uniform(1, 3))
        for index, pick in enumerate(picks)
    ]
    classes = {
        chain.id: str(label)
        for chain, label in zip(chains, GENERATOR.choice(["alpha", "beta", "alpha_beta", "other"], CHAINS), strict=True)
    }
    return chains, {chain.id: str(unit) for chain, unit in zip(chains, unit_of_sequence[picks], strict=True)}, classes


def generate_embeddings(units):
    vectors, centres = (
        GENERATOR.standard_normal((len(units), WIDTH), np.float32),
        GENERATOR.standard_normal((UNITS, WIDTH), np.float32),
    )
    for start in range(0, len(units), 10_000):
        vectors[start : start + 10_000] += 2 * centres[units[start : start + 10_000]]
    return vectors


def time_store(chains):
    def example(chain):
        length = len(chain.sequence)
        msa = GENERATOR.integers(20, size=(8, length))
        labels = {
            "atom14_positions": np.zeros((length, 14, 3)),
            "atom14_mask": np.tile(np.arange(14) == 1, (length, 1)),
        }
        return from_official(chain.id, {"aatype": msa[0], "msa": msa, "deletions": msa * 0}, labels)

    with TemporaryDirectory() as name:
        store.finish(Path(name), store.write_shard(Path(name), 0, map(example, chains)), {})
        with timed("open a store of 10,000 chains and read one"):
            store.Dataset(name).features(chains[-1].id)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--distinct", type=int, default=CHAINS, help="distinct sequences among the chains")
    chains, clusters, classes = generate_chains(parser.parse_args().distinct)
    print("| Step | Seconds | Peak memory so far, GiB |\n|---|---|---|")
    time_store(chains[:10_000])
    with timed("units, strata and allocation"):
        pool = make_pool(chains, clusters, classes, seed=0)
        draw = draw_splits(pool, SplitSettings(train=10_000, val=1000, hidden=1000), "salt")
    splits = {name: pool.has("id", chosen["id"]) for name, chosen in draw.splits.items()}
    record_of_chain, names = records(pool)
    vectors = generate_embeddings(np.array([int(clusters[ids[0]]) for ids in names]))
    with timed("neighbours, regions and coverage"):
        space = EmbeddingSpace.of(pool, record_of_chain, vectors)
        audit_coverage(space, splits)
    with timed("1,000 redraws with every diagnostic"):
        audit_randomization(pool, splits, {"protocol": "strict"}, space, 1000, seed=0)
    print(f"Neighbourhoods were measured for {len(space.probes):,} of {len(vectors):,} sequences.")


if __name__ == "__main__":
    main()
