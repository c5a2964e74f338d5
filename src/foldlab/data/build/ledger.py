"""The ledger: what became of every chain and file that a data set was built from."""

import csv
from collections import Counter
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from foldlab.base.files import atomic

INCLUDED, EXCLUDED, UNUSED = "included", "excluded", "unused"
REMARKS = ("modified_residues", "impossible_atoms", "unexplained_breaks")


@dataclass(frozen=True, order=True)
class Entry:
    id: str
    status: str
    reason: str = ""
    detail: str = ""
    structure: str = ""
    alignment: str = ""
    modified_residues: str = ""
    impossible_atoms: str = ""
    unexplained_breaks: str = ""


def write_ledger(path: Path, entries: Iterable[Entry]) -> None:
    with (
        atomic(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        writer = csv.writer(stream, delimiter="\t", lineterminator="\n")
        writer.writerow(field.name for field in fields(Entry))
        for entry in sorted(entries):
            # A spreadsheet would run a name that starts like a formula.
            writer.writerow(f"'{cell}" if cell.startswith(tuple("=+-@")) else cell for cell in astuple(entry))


def count_remarks(entries: Iterable[Entry]) -> dict[str, int]:
    kept = [entry for entry in entries if entry.status == INCLUDED]
    return dict(Counter(kind for kind in REMARKS for entry in kept if getattr(entry, kind)))


def count_reasons(entries: Iterable[Entry], status: str) -> dict[str, int]:
    return dict(Counter(entry.reason for entry in entries if entry.status == status and entry.reason).most_common())
