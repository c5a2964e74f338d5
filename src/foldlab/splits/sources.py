"""What a split is drawn from: a data set, or a chain cache with or without data."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from foldlab.base.errors import UserError
from foldlab.base.files import require_existing
from foldlab.base.progress import log
from foldlab.data.chain_cache import read_chain_cache
from foldlab.data.eligibility import Gates
from foldlab.data.example import ChainInfo
from foldlab.data.manifests import read_manifest
from foldlab.data.openproteinset import CHAIN_CACHE, CLASSIFICATIONS
from foldlab.data.store import Dataset


@dataclass(frozen=True, eq=False)
class Source:
    chains: list[ChainInfo]
    excluded: list[ChainInfo]
    """On request. They are still clustered, so that excluding a few chains moves only a few draws."""
    data: Dataset | None
    classifications: list[Path]
    """The tables that were pulled with a chain cache."""
    ineligible: dict[str, int]

    def digest(self) -> str:
        listed = [sorted(chains, key=lambda chain: chain.id) for chains in (self.chains, self.excluded)]
        return hashlib.sha256(repr(listed).encode()).hexdigest()


def open_source(path: Path, data: Path | None = None, exclude: Sequence[Path] = ()) -> Source:
    """`path` is a data set, a chain cache, or a pulled folder that holds one. `exclude` holds manifests."""
    require_existing(path)
    dataset = Dataset(data) if data else None
    tables = sorted(path.glob(f"{CLASSIFICATIONS}/[!.]*"))
    if path.is_file() or (path / CHAIN_CACHE).is_file():
        chains, ineligible = read_chain_cache(path if path.is_file() else path / CHAIN_CACHE, Gates())
    else:
        own = Dataset(path)
        chains, ineligible, dataset = list(own.chains.values()), {}, dataset or own
    unwanted = {id_ for listed in exclude for id_ in read_manifest(listed)}
    if unknown := unwanted.difference(chain.id for chain in chains):
        log.warning(f"Ids to exclude that name no eligible chain: {len(unknown):,}, such as {min(unknown)!r}.")
    kept = [chain for chain in chains if chain.id not in unwanted]
    if not kept:
        raise UserError(f"{path} has no eligible chain.")
    return Source(kept, [chain for chain in chains if chain.id in unwanted], dataset, tables, ineligible)
