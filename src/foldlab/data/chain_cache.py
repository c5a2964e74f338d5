"""OpenFold's chain cache: enough to draw a split before any structure or alignment is downloaded."""

from collections import Counter
from pathlib import Path

from foldlab.base.errors import UserError
from foldlab.base.files import read_json
from foldlab.data.eligibility import Excluded, Gates, check_resolution, check_sequence
from foldlab.data.example import ChainInfo, known_resolution
from foldlab.structure.names import normal_name


def read_chain_cache(path: Path, gates: Gates) -> tuple[list[ChainInfo], dict[str, int]]:
    """The chains that pass the length, letter and resolution gates, and how many failed each."""
    chains, excluded = [], Counter[str]()
    cache, name = read_json(path), None
    try:
        for name, record in cache.items():
            resolution = float(record.get("resolution") or 0)
            chain = ChainInfo(
                id=normal_name(name),
                entry=name.partition("_")[0].lower(),
                sequence="".join(record["seq"].split()).upper(),
                resolution=known_resolution(resolution),
                date=record.get("release_date"),
            )
            try:
                check_sequence(chain.sequence, gates)
                check_resolution(chain.resolution, gates)
            except Excluded as failed:
                excluded[failed.reason] += 1
            else:
                chains.append(chain)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f'{path} is not a chain cache, which maps each chain id to its "seq" and "resolution".'
            + (f" See {name!r}." if name else "")
        ) from error
    return chains, dict(excluded)
