"""Writing a line for each structure, part by part, so that an interrupted command loses only the part in hand."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from foldlab.base.errors import AlreadyFinished, UserError
from foldlab.base.files import read_json, write_json
from foldlab.base.folders import FolderFormat
from foldlab.base.progress import log, progress
from foldlab.base.workers import batches, map_many
from foldlab.tokenizers.records import TokenRecord
from foldlab.tokenizers.token_files import require_token_path, to_line, write_lines

STRUCTURES_PER_PART = 256
_PARTS = FolderFormat("token file", 1, "never.json", ("parts",))

Job = Callable[[], tuple[TokenRecord, dict[str, Any]]]
"""Gives a record and the line to write for it. A `UserError` costs that structure alone."""


def write_all(
    out: Path, jobs: Iterable[Job], total: int | None, plan: dict[str, Any], lines_only: bool, force: bool
) -> dict[str, Any]:
    """Parts are kept in a hidden folder beside `out`, and joined at the end."""
    require_token_path(out, (".jsonl",)) if lines_only else require_token_path(out)
    if out.exists() and not force:
        raise AlreadyFinished(f"{out} exists. Choose another file, or pass --force.")
    work, totals, failures, paths = out.with_name(f".{out.name}.parts"), Counter[str](), [], []
    with _PARTS.claim(work, plan, force):
        try:
            for number, part in enumerate(batches(progress(jobs, "Structures", total), STRUCTURES_PER_PART)):
                paths.append(work / "parts" / f"{number}.json")
                done = read_json(paths[-1]) if paths[-1].exists() else _do_part(part, paths[-1])
                totals.update(done["totals"])
                failures += done["failures"]
            if failures and not totals["structures"]:
                raise UserError(f"No structure could be read. {failures[0]}")
        except UserError:
            shutil.rmtree(work)
            raise
        write_lines(out, (line for path in paths for line in read_json(path)["lines"]))
        shutil.rmtree(work)
    counts = {name: totals[name] for name in ("structures", "residues", "uncoded_residues")}
    return {
        "out": str(out),
        **counts,
        "bits_per_residue": totals["bits"] / max(1, totals["residues"]),
        "failures": failures,
    }


def _do_part(jobs: Sequence[Job], path: Path) -> dict[str, Any]:
    def attempt(job: Job) -> tuple[TokenRecord, str] | str:
        try:
            record, line = job()
        except UserError as error:
            return str(error)
        return record, to_line(line)

    outcomes = list(map_many(attempt, jobs))
    made = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    totals = {
        "structures": len(made),
        "residues": sum(len(record.tokens) for record, _ in made),
        "uncoded_residues": sum(len(record.layout.uncoded) for record, _ in made),
        "bits": sum(record.bits for record, _ in made),
    }
    done: dict[str, Any] = {
        "lines": [line for _, line in made],
        "totals": totals,
        "failures": [text for text in outcomes if isinstance(text, str)],
    }
    for failure in done["failures"]:
        log.warning(failure)
    write_json(path, done)
    return done
