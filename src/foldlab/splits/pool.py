"""The source pool: every eligible chain with its cluster, unit and stratum."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from foldlab.base.errors import UserError
from foldlab.base.files import atomic, read_text
from foldlab.base.files.parquet import ERRORS, open_parquet, parquet_writer
from foldlab.data.example import ChainInfo
from foldlab.splits.allocation import Units, draw_key
from foldlab.splits.homology.clustering import Clusterer
from foldlab.splits.homology.embedded import EmbeddedAligner
from foldlab.splits.homology.rule import is_close
from foldlab.splits.strata import FIELDS, stratum
from foldlab.structure.names import normal_name, pdb_entry

COLUMNS = ("id", "entry", "sequence", "cluster", "unit", "isolated", *FIELDS)


@dataclass(frozen=True, eq=False)
class Pool:
    """Columns over the chains, sorted by id. A cluster is named by its first chain, a unit by the chain it gives."""

    columns: dict[str, np.ndarray]

    @classmethod
    def read(cls, *paths: Path) -> Self:
        try:
            table = pa.concat_tables([open_parquet(path).read() for path in paths]).sort_by("id")
        except ERRORS as error:
            raise UserError(
                f"{' or '.join(map(str, paths))} is missing or damaged. Restore it, or split again."
            ) from error
        return cls({name: table[name].to_numpy() for name in COLUMNS})

    def write(self, path: Path) -> None:
        schema = pa.schema([(name, pa.bool_() if name == "isolated" else pa.string()) for name in COLUMNS])
        with atomic(path) as temporary, parquet_writer(temporary, schema) as writer:
            writer.write_table(pa.table(self.columns, schema))

    def __len__(self) -> int:
        return len(self["id"])

    def __getitem__(self, column: str) -> np.ndarray:
        return self.columns[column]

    def where(self, mask: np.ndarray) -> Self:
        return type(self)({name: values[mask] for name, values in self.columns.items()})

    def has(self, column: str, values: Sequence[str] | np.ndarray) -> np.ndarray:
        """(chains,) true where the column holds one of the values."""
        wanted = set(values)
        return np.array([value in wanted for value in self[column]], bool)

    @cached_property
    def representatives(self) -> Self:
        return self.where(self["id"] == self["unit"])

    @cached_property
    def strata(self) -> list[str]:
        return ["|".join(labels) for labels in zip(*(self[field] for field in FIELDS), strict=True)]

    def units(self, protocol: str) -> Units:
        """Only foldlab's own protocol rounds quotas with an eye on each field's totals."""
        chains = self.representatives
        strata = number(chains.strata)
        first = np.unique(strata, return_index=True)[1]
        fields = [number(chains[field][first].tolist()) for field in FIELDS if protocol == "strict"]
        buckets = [np.zeros((len(first), 0), bool), *(field[:, None] == np.unique(field) for field in fields)]
        return Units(strata, chains["isolated"], np.hstack(buckets))


def make_pool(chains: Sequence[ChainInfo], clusters: dict[str, str], domain_classes: dict[str, str], seed: int) -> Pool:
    """Units are the connected components of "same cluster", "same sequence" and "same PDB entry"."""
    chains = sorted(chains, key=lambda chain: chain.id)
    ids = np.array([chain.id for chain in chains], object)
    cluster = number([clusters[chain.id] for chain in chains])
    # A file's header and its name may disagree on the entry, and either is a reason to keep chains together.
    entries = number([chain.entry for chain in chains] + [pdb_entry(chain.id) or chain.entry for chain in chains])
    unit = _components(len(chains), [cluster, number([chain.sequence for chain in chains]), entries])

    def rank(index: int) -> tuple[float, int, str, int]:
        chain = chains[index]
        key = draw_key(seed, "representative", chain.id)
        return chain.resolution or np.inf, -len(chain.sequence), chain.date or "9999", key

    best = np.array(sorted(range(len(chains)), key=rank))
    labels = np.array([stratum(chain, domain_classes) for chain in chains], object)
    return Pool(
        {
            "id": ids,
            "entry": np.array([chain.entry for chain in chains], object),
            "sequence": np.array([chain.sequence for chain in chains], object),
            "cluster": ids[np.unique(cluster, return_index=True)[1]][cluster],
            "unit": ids[best[np.unique(unit[best], return_index=True)[1]]][unit],
            "isolated": np.ones(len(chains), bool),
            **dict(zip(FIELDS, labels.T, strict=True)),
        }
    )


def mark_isolated(pool: Pool) -> Pool:
    """Search the units' chains against each other. Clusters alone leave close pairs in different units."""
    chains = pool.representatives
    hits = EmbeddedAligner().search(chains["sequence"].tolist())
    hits = hits[is_close(hits)]
    linked = chains["id"][np.concatenate([hits["query"], hits["target"]])]
    return Pool(pool.columns | {"isolated": ~pool.has("unit", linked)})


def find_clusters(chains: Sequence[ChainInfo], clusterer: Clusterer) -> dict[str, str]:
    """Distinct sequences in sorted order go in, so neither duplicates nor the input's order can move a cluster."""
    sequences = sorted({chain.sequence for chain in chains})
    centres = dict(zip(sequences, clusterer.cluster(sequences), strict=True))
    return {chain.id: sequences[centres[chain.sequence]] for chain in chains}


def read_clusters(path: Path, chains: Sequence[ChainInfo]) -> dict[str, str]:
    """MMseqs2's cluster table: a centre and a member to a line."""
    clusters: dict[str, str] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        names = [normal_name(name.strip().strip('"')) for name in line.strip().split("\t" if "\t" in line else None)]
        if not any(names) or line.startswith("#"):
            continue
        if len(names) != 2:
            raise UserError(f"{path}, line {number}: expected a cluster's centre and a member, with a tab between.")
        if clusters.setdefault(names[1], names[0]) != names[0]:
            raise UserError(f"{path}, line {number}: {names[1]} is in two clusters. The centre must come first.")
    if missing := [chain.id for chain in chains if chain.id not in clusters]:
        raise UserError(f"{path} gives no cluster for {len(missing)} chains, such as {missing[0]}.")
    return clusters


def number(values: Sequence[str]) -> np.ndarray:
    """Each value's rank among the distinct ones."""
    ranks = {value: rank for rank, value in enumerate(sorted(set(values)))}
    return np.array([ranks[value] for value in values], np.int64)


def _components(count: int, groupings: list[np.ndarray]) -> np.ndarray:
    """A grouping gives each of `count` chains a group, once or several times over."""
    starts = count + np.cumsum([0] + [grouping.max() + 1 for grouping in groupings])
    chains = np.concatenate([np.arange(len(grouping)) % count for grouping in groupings])
    groups = np.concatenate([grouping + start for grouping, start in zip(groupings, starts, strict=False)])
    graph = coo_array((np.ones(len(chains), bool), (chains, groups)), shape=(starts[-1],) * 2)
    return np.unique(connected_components(graph, directed=False)[1][:count], return_inverse=True)[1]
