"""`foldlab data build`: structures and alignments to a data set."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, StrPaths, as_paths, files_signature, split_name
from foldlab.base.output.folder import abandon, claim_folder
from foldlab.base.workers import chunks
from foldlab.data import store
from foldlab.data.alignments import Alignment, read_alignment
from foldlab.data.build.duplicates import evidence_of_experiment, resolve_duplicates
from foldlab.data.build.examples import make_example
from foldlab.data.build.ledger import EXCLUDED, INCLUDED, UNUSED, Entry, count_reasons, count_remarks, write_ledger
from foldlab.data.build.remarks import remarks, without_impossible_atoms
from foldlab.data.build.sources import Sources, find_sources
from foldlab.data.eligibility import Excluded, Gates, check_assembly, check_origin, check_resolution
from foldlab.data.example import Example
from foldlab.data.layout import DATA_SET, DatasetSummary, Provenance
from foldlab.data.parts import write_parts
from foldlab.structure.names import chain_id, normal_name
from foldlab.structure.reading import read_structure
from foldlab.structure.record import Chain, Structure
from foldlab.structure.residues import to_tokens

FILES_PER_SHARD = 128
Job = tuple[Path, dict[str, Path]]
"""A structure file, and the alignments that may belong to its chains."""


def build_dataset(sources: StrPaths, out: StrPath, gates: Gates | None = None, force: bool = False) -> DatasetSummary:
    """Build a data set from files and folders, and return its summary.

    `out/ledger.tsv` says what became of every chain and file. An interrupted build continues where it stopped.
    """
    out, gates, paths = Path(out), gates or Gates(), as_paths(sources)
    found = find_sources(paths, ignore=out)
    if not found.structures:
        raise UserError(f"There is no PDB, mmCIF or BinaryCIF file in {', '.join(map(str, paths))}.")
    jobs = [(path, found.alignments_for(path)) for path in found.structures]
    plan = {"gates": gates.model_dump(), "sources": files_signature(found.structures + found.alignments)}
    with claim_folder(DATA_SET, out, plan, force) as work:
        shards = chunks(jobs, FILES_PER_SHARD)
        rows, notes = write_parts(work, shards, partial(_process_files, gates), "Reading structures")
        rows, entries = resolve_duplicates(rows, [(Entry(**entry), evidence) for entry, evidence in notes])
        entries += _unused_files(found, entries)
        write_ledger(work / "ledger.tsv", entries)
        excluded = count_reasons(entries, EXCLUDED)
        if not rows:
            abandon(DATA_SET, work, keep="ledger.tsv" if work == out else None)
            first = next(entry for entry in entries if entry.status == EXCLUDED)
            counts = ", ".join(f"{count} {reason}" for reason, count in excluded.items())
            more = f"See {out / 'ledger.tsv'}." if work == out else f"{out} is left as it was."
            raise UserError(f"No chain is eligible ({counts}). {first.id}: {first.detail.rstrip('.')}. {more}")
        details: Provenance = {
            "gates": gates.model_dump(),
            "excluded": excluded,
            "single_sequence": count_reasons(entries, INCLUDED),
            "remarks": count_remarks(entries),
            "unused_files": count_reasons(entries, UNUSED),
        }
        return store.finish(work, rows, details)


def _process_files(gates: Gates, jobs: Sequence[Job], notes: list[Any]) -> Iterator[Example]:
    for path, alignments in jobs:
        try:
            structure = read_structure(path)
        except UserError as error:
            entry = Entry(normal_name(split_name(path)[0]), EXCLUDED, "unreadable_structure", str(error), str(path))
            notes.append((asdict(entry), 0))
            continue
        for entry, example in _process_structure(structure, path, alignments, gates):
            notes.append((asdict(entry), evidence_of_experiment(structure)))
            if example is not None:
                yield example


def _process_structure(
    structure: Structure, path: Path, alignments: dict[str, Path], gates: Gates
) -> Iterator[tuple[Entry, Example | None]]:
    name = normal_name(structure.name)
    for chain in structure.chains:
        alignment = alignments.get(f"{name}_{chain.name}") or alignments.get(name)
        entry = Entry(chain_id(structure, chain), INCLUDED, structure=str(path), alignment=str(alignment or ""))
        kept = without_impossible_atoms(chain)
        try:
            example, waived = _process_chain(structure, kept, alignment, gates)
        except Excluded as excluded:
            yield replace(entry, status=EXCLUDED, reason=excluded.reason, detail=excluded.detail), None
        else:
            detail = waived and "kept as a single sequence"
            yield replace(entry, reason=waived, detail=detail, **remarks(chain, kept, example)), example


def _process_chain(structure: Structure, chain: Chain, alignment: Path | None, gates: Gates) -> tuple[Example, str]:
    """The example, and the exclusion that single-sequence mode waived, if any."""
    name = chain_id(structure, chain)
    if not name.isprintable() or name != name.strip() or name.startswith("#"):
        raise Excluded("unusable_name", "a manifest cannot hold this id; rename the file")
    check_origin(structure, gates)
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


def _unused_files(found: Sources, entries: list[Entry]) -> list[Entry]:
    used = {entry.alignment for entry in entries}
    spare = [path for path in found.alignments if str(path) not in used]
    return [
        Entry(
            path.name,
            UNUSED,
            "unmatched_alignment",
            "no chain has its name, or a better alignment does",
            alignment=str(path),
        )
        for path in spare
    ] + [
        Entry(path.name, UNUSED, "other_file", f"{path} is hidden, or not named as a structure or alignment")
        for path in found.others
    ]
