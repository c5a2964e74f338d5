"""Domain classes of chains, from the tables of CATH, SCOPe and ECOD."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from foldlab.base.errors import UserError
from foldlab.base.files import read_text

UNCLASSIFIED = "mixed_low_confidence"

Domain = tuple[str, str]
"""A chain id and a class."""
_CATH = {"1": "alpha", "2": "beta", "3": "alpha_beta", "4": "coil_or_sparse"}
_SCOP = {"a": "alpha", "b": "beta", "c": "alpha_beta", "d": "alpha_beta", "g": "coil_or_sparse", "h": "coil_or_sparse"}
_ECOD_ARCHITECTURES = {
    "alpha_beta": ("a+b", "a/b", "mixed a"),
    "alpha": ("alpha",),
    "beta": ("beta",),
    "coil_or_sparse": ("few secondary", "extended segments"),
}


def read_domain_classes(paths: Iterable[Path]) -> dict[str, str]:
    """A class for each classified chain id. Each file's kind is seen from its first row.

    CATH goes before SCOPe and SCOPe before ECOD. A chain of several domains takes the alphabetically first class.
    """
    found: dict[str, tuple[int, str]] = {}
    for path in paths:
        lines = read_text(path).split("\n")
        first = next((line for line in lines if _is_row(line)), "")
        rank = next(
            (rank for rank, (pattern, _) in enumerate(_READERS) if re.match(pattern, first, re.IGNORECASE)), None
        )
        if rank is None:
            raise UserError(f"{path} is not CATH's domain list, SCOPe's dir.cla file or ECOD's domain list.")
        try:
            for chain, label in _READERS[rank][1](lines):
                found[chain] = min(found.get(chain, (rank, label)), (rank, label))
        except (IndexError, ValueError) as error:
            raise UserError(f"{path} has a row that lacks a column ({error}). Download it again.") from error
    return {chain: label for chain, (_, label) in found.items()}


def _is_row(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().lower().startswith(("#", "uid"))


def _cath(lines: list[str]) -> Iterator[Domain]:
    for domain, kind, *_ in map(str.split, filter(_is_row, lines)):
        yield f"{domain[:4].lower()}_{domain[4:-2]}", _CATH.get(kind, "other")


def _scop(lines: list[str]) -> Iterator[Domain]:
    for _, entry, regions, family, *_ in map(str.split, filter(_is_row, lines)):
        for region in regions.split(","):
            if ":" in region:
                yield f"{entry.lower()}_{region.partition(':')[0]}", _SCOP.get(family[0].lower(), "other")


def _ecod(lines: list[str]) -> Iterator[Domain]:
    """Columns move between releases, so the header names them. Only the architecture counts: family names mislead."""
    header = next((words for line in lines if (words := line.lower().lstrip("# ").split())[:1] == ["uid"]), [])
    architecture = "architecture_name" if "architecture_name" in header else "arch_name"
    columns = [header.index(name) for name in ("pdb", "pdb_range", architecture)]
    for line in filter(_is_row, lines):
        cells = line.split("\t")
        entry, ranges, name = (cells[column].strip().strip('"') for column in columns)
        label = next(
            (label for label, starts in _ECOD_ARCHITECTURES.items() if name.lower().startswith(starts)), "other"
        )
        for part in ranges.split(","):
            yield f"{entry.lower()}_{part.partition(':')[0]}", label


_READERS: list[tuple[str, Callable[[list[str]], Iterator[Domain]]]] = [
    (r"\s*\d\w{6,}\s+\d\s+\d+\s", _cath),
    (r"\S+\s+\d\w{3}\s+\S+\s+[a-z]\.\d+\.", _scop),
    (r"\d+\te\d\w{3}", _ecod),
]
