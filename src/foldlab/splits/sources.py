"""What a split is drawn from: a data set, or a chain cache with or without data."""

import csv
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from foldlab.base.errors import UserError
from foldlab.base.files import read_text
from foldlab.data.chain_cache import read_chain_cache
from foldlab.data.eligibility import Gates
from foldlab.data.example import ChainInfo
from foldlab.data.ledger import EXCLUDED, INCLUDED
from foldlab.data.manifests import read_manifest
from foldlab.data.store import Dataset


@dataclass(frozen=True, eq=False)
class Source:
    chains: list[ChainInfo]
    data: Dataset | None
    excluded: dict[str, int]
    """How many chains were left out, by reason."""

    def digest(self) -> str:
        return hashlib.sha256(repr(sorted(self.chains, key=lambda chain: chain.id)).encode()).hexdigest()


def open_source(path: Path, data: Path | None = None, exclude: Sequence[Path] = ()) -> Source:
    """`path` is a data set or a chain cache. `exclude` holds manifests, or ledgers whose excluded chains are meant."""
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    dataset = Dataset(data) if data else None
    if path.is_file():
        chains, excluded = read_chain_cache(path, Gates())
    else:
        own = Dataset(path)
        chains, excluded, dataset = list(own.chains.values()), {}, dataset or own
    unwanted = {id_ for listed in exclude for id_ in _listed_ids(listed)}
    kept = [chain for chain in chains if chain.id not in unwanted]
    if not kept:
        raise UserError(f"{path} has no eligible chain.")
    return Source(kept, dataset, excluded | ({"listed": len(chains) - len(kept)} if exclude else {}))


def _listed_ids(path: Path) -> set[str]:
    lines = read_text(path).splitlines()
    if not lines or not lines[0].startswith("id\tstatus\t"):
        return set(read_manifest(path))
    rows = list(csv.DictReader(lines, delimiter="\t"))
    return {row["id"] for row in rows if row["status"] == EXCLUDED} - {
        row["id"] for row in rows if row["status"] == INCLUDED
    }
