"""Writing a line for each structure."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NotRequired, TypedDict

from foldlab.base.errors import UserError
from foldlab.base.output.file import claim_file
from foldlab.base.output.rules import Plan
from foldlab.base.progress import log, progress
from foldlab.base.workers.resuming import map_resumably
from foldlab.tokenizers.files.token_files import require_token_path, to_line, write_lines
from foldlab.tokenizers.records import Line, TokenRecord

type MakeLine[Item] = Callable[[Item], tuple[TokenRecord, Line]]
"""Gives a record and the line to write for it. A `UserError` costs that structure alone."""


class Written(TypedDict):
    out: str
    structures: int
    residues: NotRequired[int]
    uncoded_residues: NotRequired[int]
    bits_per_residue: NotRequired[float]
    failures: list[str]
    """A message for each structure that was left out."""


def write_all[Item](
    out: Path,
    make: MakeLine[Item],
    items: Iterable[Item],
    total: int | None,
    plan: Plan,
    lines_only: bool,
    force: bool,
) -> Written:
    """Until the end, the lines are kept in a hidden folder beside `out`."""
    require_token_path(out, (".jsonl",)) if lines_only else require_token_path(out)
    totals, failures = Counter[str](), []

    def attempt(item: Item) -> dict[str, object]:
        try:
            record, line = make(item)
        except UserError as error:
            return {"failure": str(error)}
        counts = {"residues": len(record.tokens), "uncoded_residues": len(record.layout.uncoded), "bits": record.bits}
        return {"line": to_line(line), "counts": counts | {"structures": 1}}

    def lines(work: Path) -> Iterator[str]:
        for outcome in progress(map_resumably(work, attempt, items), "Structures", total):
            if "failure" in outcome:
                log.warning(outcome["failure"])
                failures.append(outcome["failure"])
            else:
                totals.update(outcome["counts"])
                yield outcome["line"]
        if failures and not totals["structures"]:
            raise UserError(f"No structure could be read. {failures[0]}")

    with claim_file(out, "token file", plan, force) as work:
        write_lines(out, lines(work))
    return {
        "out": str(out),
        "structures": totals["structures"],
        "residues": totals["residues"],
        "uncoded_residues": totals["uncoded_residues"],
        "bits_per_residue": totals["bits"] / max(1, totals["residues"]),
        "failures": failures,
    }
