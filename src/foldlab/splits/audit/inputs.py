"""What an audit looks at: the splits, and the pool that they were drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from foldlab.base.errors import UserError
from foldlab.data.classifications import read_domain_classes
from foldlab.data.example import ChainInfo
from foldlab.splits.homology.clustering import Choice, choose_clusterer
from foldlab.splits.pool import Pool, find_clusters, make_pool, read_clusters
from foldlab.splits.sources import open_source
from foldlab.splits.stored import POOL, PUBLIC_SPLITS, Benchmark, PrivateFolder
from foldlab.splits.strata import FIELDS


@dataclass(frozen=True, eq=False)
class AuditInputs:
    benchmark: Benchmark
    pool: Pool
    scope: str
    """Which chains the pool has."""
    splits: dict[str, np.ndarray]
    """Masks over the pool's chains."""
    has_own_clusters: bool
    """The clusters are those that the split was drawn with, and not ones found afterwards."""

    def chains(self, split: str) -> Pool:
        return self.pool.where(self.splits[split])


def open_inputs(
    benchmark: Benchmark,
    private: PrivateFolder | None,
    homology: Choice,
    source: Path | None,
    clusters: Path | None,
    classifications: Sequence[Path],
) -> AuditInputs:
    """The last three describe the pool of an imported benchmark; foldlab's own carry theirs."""
    ids = {name: benchmark.ids(name) for name in PUBLIC_SPLITS}
    if private and (hidden := private.ids("hidden")):
        ids["hidden"] = hidden
    pool = Pool.read(benchmark.folder / POOL, *([private.folder / POOL] if private else []))
    scope, is_imported = (
        "all units" if private else "the public splits' units",
        benchmark.lock["protocol"] == "imported",
    )
    if is_imported:
        others = open_source(source) if source else None
        tables = classifications or (others.classifications if others else ())
        pool = _imported_pool(benchmark, pool, others.chains if others else [], homology, clusters, tables)
        scope = "all units" if source else "the public splits' chains"
    elif source or clusters or classifications:
        raise UserError(
            f"{benchmark.folder} has its own pool. --pool, --clusters and --classification are for imported splits."
        )
    splits = {name: pool.has("id", chosen) for name, chosen in ids.items()}
    if any(mask.sum() != len(ids[name]) for name, mask in splits.items()):
        raise UserError(f"{benchmark.folder / POOL} lacks chains of the manifests. Restore it.")
    return AuditInputs(benchmark, pool, scope, splits, not is_imported or clusters is not None)


def _imported_pool(
    benchmark: Benchmark,
    stored: Pool,
    others: list[ChainInfo],
    homology: Choice,
    clusters: Path | None,
    tables: Sequence[Path],
) -> Pool:
    own = {id_: chain for name in PUBLIC_SPLITS for id_, chain in benchmark.data(name).chains.items()}
    if any(chain.secondary_class is None for chain in others):
        # Measured and assumed classes are not comparable, so the pool's own description of a chain goes first.
        own |= {chain.id: replace(chain, sequence=own[chain.id].sequence) for chain in others if chain.id in own}
    chains = list(({chain.id: chain for chain in others} | own).values())
    if clusters:
        grouped = read_clusters(clusters, chains)
    else:
        grouped = find_clusters(chains, choose_clusterer(homology, len({chain.sequence for chain in chains})))
    classes = (
        read_domain_classes(tables) if tables or others else dict(zip(stored["id"], stored[FIELDS[1]], strict=True))
    )
    pool = make_pool(chains, grouped, classes, seed=0)
    # A chain that was drawn stands for its unit, whichever chain foldlab would have chosen.
    drawn = pool.has("id", list(own))
    chosen = dict(zip(pool["unit"][drawn], pool["id"][drawn], strict=True))
    units = np.array([chosen.get(unit, unit) for unit in pool["unit"]], object)
    return Pool(pool.columns | {"unit": np.where(drawn, pool["id"], units)})
