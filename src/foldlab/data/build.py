"""`foldlab data build`: structures and alignments to a data set."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, read_json, split_name, write_json
from foldlab.base.progress import progress
from foldlab.base.workers import map_processes
from foldlab.data import store
from foldlab.data.alignments import Alignment, read_alignment
from foldlab.data.eligibility import Excluded, Gates, check_assembly, check_resolution, make_example
from foldlab.data.example import Example
from foldlab.data.ledger import EXCLUDED, INCLUDED, UNUSED, Entry, count_reasons, write_ledger
from foldlab.data.sources import Sources, find_sources
from foldlab.structure.names import chain_id, normal_name
from foldlab.structure.reading import read_structure
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import to_tokens

FILES_PER_SHARD = 128
Job = tuple[Path, dict[str, Path]]
"""A structure file, and the alignments that may belong to its chains."""


def build_dataset(sources: Iterable[StrPath], out: StrPath, gates: Gates | None = None, force: bool = False) -> dict[str, Any]:
    """Build a data set from files and folders, and return its summary.

    `out/ledger.tsv` says what became of every chain and file. An interrupted build continues where it stopped.
    """
    out, gates, paths = Path(out), gates or Gates(), [Path(source) for source in sources]
    found = find_sources(paths, ignore=out)
    if not found.structures:
        raise UserError(f"There is no PDB, mmCIF or BinaryCIF file in {', '.join(map(str, paths))}.")
    jobs = [(path, found.alignments_for(path)) for path in found.structures]
    shards = [jobs[start : start + FILES_PER_SHARD] for start in range(0, len(jobs), FILES_PER_SHARD)]
    with store.DATA_SET.claim(out, {"gates": gates.model_dump(), "sources": _signature(found)}, force):
        pending = [(number, shard) for number, shard in enumerate(shards) if not _part_path(out, number).exists()]
        built = map_processes(partial(_build_shard, out, gates), pending)
        for _ in progress(built, "Reading structures", len(shards), len(shards) - len(pending)):
            pass
        rows, entries = _merge_parts(out, len(shards))
        entries += _unused_files(found, entries)
        write_ledger(out / "ledger.tsv", entries)
        excluded = count_reasons(entries, EXCLUDED)
        if not rows:
            store.DATA_SET.discard(out, keep="ledger.tsv")
            first = next(entry for entry in entries if entry.status == EXCLUDED)
            counts = ", ".join(f"{count} {reason}" for reason, count in excluded.items())
            raise UserError(f"No chain is eligible ({counts}). {first.id}: {first.detail.rstrip('.')}. See {out / 'ledger.tsv'}.")
        details = {
            "gates": gates.model_dump(),
            "excluded": excluded,
            "single_sequence": count_reasons(entries, INCLUDED),
            "unused_files": count_reasons(entries, UNUSED),
        }
        summary = store.finish(out, rows, details)
        shutil.rmtree(out / "parts")
        return summary


def _signature(found: Sources) -> str:
    """Changes when any source does, so that a continued build never mixes old and new files."""
    states = [(path, path.stat()) for path in found.structures + found.alignments if path.exists()]
    return hashlib.sha256(repr([(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in states]).encode()).hexdigest()


def _part_path(out: Path, shard: int) -> Path:
    return out / "parts" / f"{shard:05d}.json"


def _build_shard(out: Path, gates: Gates, shard: tuple[int, list[Job]]) -> None:
    number, jobs = shard
    entries: list[Entry] = []

    def examples() -> Iterator[Example]:
        for job in jobs:
            for entry, example in _process_file(*job, gates):
                entries.append(entry)
                if example is not None:
                    yield example

    rows = store.write_shard(out, number, examples())
    write_json(_part_path(out, number), {"rows": rows, "entries": [asdict(entry) for entry in entries]})


def _process_file(path: Path, alignments: dict[str, Path], gates: Gates) -> Iterator[tuple[Entry, Example | None]]:
    try:
        structure = read_structure(path)
    except UserError as error:
        yield Entry(normal_name(split_name(path)[0]), EXCLUDED, "unreadable_structure", str(error), str(path)), None
        return
    name = normal_name(structure.name)
    for chain in structure.chains:
        alignment = alignments.get(f"{name}_{chain.name}") or alignments.get(name)
        entry = Entry(chain_id(structure, chain), INCLUDED, structure=str(path), alignment=str(alignment or ""))
        try:
            example, waived = _process_chain(structure, chain, alignment, gates)
        except Excluded as excluded:
            yield replace(entry, status=EXCLUDED, reason=excluded.reason, detail=excluded.detail), None
        else:
            yield replace(entry, reason=waived, detail=waived and "kept as a single sequence"), example


def _process_chain(structure: Structure, chain: Chain, alignment: Path | None, gates: Gates) -> tuple[Example, str]:
    """The example, and the exclusion that single-sequence mode waived, if any."""
    name = chain_id(structure, chain)
    if not name.isprintable() or name != name.strip() or name.startswith("#"):
        raise Excluded("unusable_name", "a manifest cannot hold this id; rename the file")
    check_resolution(structure.resolution, gates)
    check_assembly(chain, gates)
    try:
        try:
            if alignment is None:
                raise Excluded("no_alignment", f"there is no {name}.a3m; add one, or pass --single-sequence")
            return make_example(structure, chain, _read_alignment(alignment), gates), ""
        except Excluded as excluded:
            if not (gates.single_sequence and excluded.reason in ("no_alignment", "query_mismatch")):
                raise
            own = Alignment.of_sequence(to_tokens(chain.deposited_sequence or chain.sequence))
            return make_example(structure, chain, own, gates), excluded.reason
    except UserError as error:  # The pairing refuses absurd lengths.
        raise Excluded("length", str(error)) from error


def _read_alignment(path: Path) -> Alignment:
    try:
        return read_alignment(path)
    except UserError as error:
        raise Excluded("unreadable_alignment", str(error)) from error


def _merge_parts(out: Path, count: int) -> tuple[list[store.IndexRow], list[Entry]]:
    """Where several files give one id, the first eligible one wins."""
    rows: dict[str, store.IndexRow] = {}
    origins: dict[str, str] = {}
    entries = []
    for number in range(count):
        part = read_json(_part_path(out, number))
        for row in part["rows"]:
            rows.setdefault(row["id"], row)
        for entry in (Entry(**values) for values in part["entries"]):
            if entry.status == INCLUDED and origins.setdefault(entry.id, entry.structure) != entry.structure:
                entry = replace(entry, status=EXCLUDED, reason="duplicate_id", detail=f"{origins[entry.id]} has this id")
            entries.append(entry)
    return list(rows.values()), entries


def _unused_files(found: Sources, entries: list[Entry]) -> list[Entry]:
    used = {entry.alignment for entry in entries}
    spare = [path for path in found.alignments if str(path) not in used]
    return [
        Entry(path.name, UNUSED, "unmatched_alignment", "no chain has its name, or a better alignment does", alignment=str(path))
        for path in spare
    ] + [Entry(path.name, UNUSED, "other_file", f"{path} is hidden, or not named as a structure or alignment") for path in found.others]
