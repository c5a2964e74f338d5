"""`foldlab tokens encode`, `convert` and `decode`: any number of structures, in bounded memory, and resumable."""

import hashlib
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from foldlab.base.errors import AlreadyFinished, UserError
from foldlab.base.files import StrPath, files_signature, read_json, safe_name, to_json, write_json, write_text
from foldlab.base.folders import FolderFormat
from foldlab.base.progress import log, progress
from foldlab.base.workers import batches, map_threads
from foldlab.structure.writing import write_structure
from foldlab.tokenizers.foldtoken_lines import structure_line, vqid_line
from foldlab.tokenizers.interface import DEFAULT_CODES, DEFAULT_TOKENIZER, load_tokenizer, require_size
from foldlab.tokenizers.records import TokenRecord
from foldlab.tokenizers.regions import Region, region_sizes
from foldlab.tokenizers.sources import Item, Sources
from foldlab.tokenizers.token_files import read_records, require_token_path, to_line, tokenizer_of, write_lines

STRUCTURES_PER_PART = 256
_PARTS = FolderFormat("token file", 1, "never.json", ("parts",))

Job = Callable[[], tuple[TokenRecord, dict[str, Any]]]
"""Gives a record and the line to write for it. A `UserError` costs that structure alone."""


def encode_files(
    sources: Sequence[StrPath],
    out: StrPath,
    tokenizer: StrPath = DEFAULT_TOKENIZER,
    codes: int = DEFAULT_CODES,
    search: bool = True,
    shard: str = "0/1",
    vqid: bool = False,
    force: bool = False,
    regions: Sequence[str] = (),
) -> dict[str, Any]:
    """Write a record for each structure, and return totals with the `failures`. `shard` `i/n` takes every n-th.

    `regions`, such as `A:10-40=4096`, have sizes of their own.
    """
    out, model, (index, count) = Path(out), load_tokenizer(tokenizer), _parse_shard(shard)
    parsed = [*map(Region.parse, regions)]
    for size in (codes, *(region.size for region in parsed)):
        require_size(model, size)
    if parsed and vqid:
        raise UserError("vqid lines have no room for sizes. Leave out --vqid or --region.")
    found = Sources.find(sources, ignore=out)
    _require_other_file(out, found.files)

    def encode(item: Item) -> tuple[TokenRecord, dict[str, Any]]:
        backbone = item()
        return _with_line(model.encode(backbone, region_sizes(backbone.layout, codes, parsed), search), vqid)

    jobs = (partial(encode, item) for item in islice(found.items(), index, None, count))
    plan = {
        "sources": found.signature(),
        "weights": model.weights,
        "codes": codes,
        "search": search,
        "regions": list(regions),
        "shard": [index, count],
    }
    total = None if (known := found.count()) is None else len(range(index, known, count))
    return _write_all(out, jobs, total, plan | {"vqid": vqid}, vqid, force)


def convert_file(
    source: StrPath,
    out: StrPath,
    codes: int | None = None,
    tokenizer: StrPath | None = None,
    shard: str = "0/1",
    vqid: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """To a coarser size; or, without `codes`, only to another kind of file."""
    source, out = Path(source), Path(out)
    model, (index, count) = tokenizer_of(source, tokenizer), _parse_shard(shard)
    _require_other_file(out, [source])
    if codes is not None:
        require_size(model, codes)

    def jobs() -> Iterator[Job]:
        for record in islice(read_records(source, model), index, None, count):
            if codes and codes > record.codes:
                raise UserError(
                    f"{source} has {record.codes} codes, which cannot give finer tokens. Encode the structures."
                )
            yield partial(lambda record: _with_line(model.convert(record, codes or record.codes), vqid), record)

    plan = {"source": files_signature([source]), "codes": codes, "shard": [index, count], "vqid": vqid}
    return _write_all(out, jobs(), None, plan, vqid, force)


def decode_file(
    source: StrPath,
    out: StrPath,
    tokenizer: StrPath | None = None,
    codes: int | None = None,
    format: str = "cif",
    shard: str = "0/1",
    force: bool = False,
    mend: bool = False,
) -> dict[str, Any]:
    """To FoldToken's JSON Lines if `out` ends in `.jsonl`, and otherwise to a folder of structure files.

    `codes` is the size of a bare list of integers. With `mend`, foldtoken4 replaces doubtful tokens also in records
    that do not list their `unusual` ones. The whole file is checked before anything is written.
    """
    source, out = Path(source), Path(out)
    model, (index, count) = tokenizer_of(source, tokenizer), _parse_shard(shard)
    _require_other_file(out, [source])
    if format.lower() not in ("cif", "pdb"):
        raise UserError(f"The format {format!r} is neither cif nor pdb.")

    def read(warn: bool) -> Iterator[TokenRecord]:
        stored = read_records(source, model, codes, warn)
        return map(model.open_to_doubt, stored) if mend else stored

    names = [record.layout.name for record in read(warn=True)]
    if not names:
        raise UserError(f"{source} holds no tokens.")
    records = islice(read(warn=False), index, None, count)
    plan = {
        "source": files_signature([source]),
        "weights": model.weights,
        "codes": codes,
        "shard": [index, count],
        "mend": mend,
    }
    if out.suffix.lower() == ".jsonl":
        jobs = (partial(lambda record: (record, structure_line(model.decode(record))), record) for record in records)
        return _write_all(out, jobs, len(range(index, len(names), count)), plan, True, force)

    def write(job: tuple[TokenRecord, Path]) -> str | None:
        record, path = job
        try:
            if not path.exists():
                write_structure(model.decode(record).to_structure(), path)
        except UserError as error:
            log.warning(str(error))
            return str(error)
        return None

    paths = _file_names(names, out, format.lower())[index::count]
    with _own_files(out, paths, plan | {"format": format.lower()}, force):
        failures = list(
            filter(None, progress(map_threads(write, zip(records, paths, strict=True)), "Decoding", len(paths)))
        )
    return {"out": str(out), "structures": len(paths) - len(failures), "failures": failures}


@contextmanager
def _own_files(folder: Path, paths: Sequence[Path], plan: dict[str, Any], force: bool) -> Iterator[None]:
    """A marker says that the files which exist are this job's unfinished work. Shards share the folder."""
    marker = folder / f".decoding-{hashlib.sha256(to_json(plan).encode()).hexdigest()[:16]}"
    if not (force or marker.exists()) and (existing := next(filter(Path.exists, paths), None)):
        raise AlreadyFinished(f"{existing} exists. Choose another folder, or pass --force.")
    for path in paths if force else ():
        path.unlink(missing_ok=True)
    write_text(marker, "")
    yield
    marker.unlink(missing_ok=True)


def _file_names(names: list[str], folder: Path, extension: str) -> list[Path]:
    """A name that repeats, in any letter case, gets `~2`, `~3` and so on."""
    seen: Counter[str] = Counter()
    paths = []
    for stem in (safe_name(name) or "structure" for name in names):
        seen[stem.casefold()] += 1
        repeat = seen[stem.casefold()]
        paths.append(folder / f"{stem}{f'~{repeat}' if repeat > 1 else ''}.{extension}")
    return paths


def _parse_shard(text: str) -> tuple[int, int]:
    """Shard n is shard 0, so that job arrays may count from 0 or from 1."""
    match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not match or not max(1, int(match[1])) <= int(match[2]):
        raise UserError(f"--shard {text}: write i/n, with i from 0 to n - 1 or from 1 to n.")
    return int(match[1]) % int(match[2]), int(match[2])


def _require_other_file(out: Path, inputs: Iterable[Path]) -> None:
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise UserError(f"{out} is also the input. Choose another file.")


def _with_line(record: TokenRecord, vqid: bool) -> tuple[TokenRecord, dict[str, Any]]:
    return record, vqid_line(record) if vqid else record.to_stored()


def _write_all(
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
            log.warning(str(error))
            return str(error)
        return record, to_line(line)

    outcomes = list(map_threads(attempt, jobs))
    made = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    totals = {
        "structures": len(made),
        "residues": sum(len(record.tokens) for record, _ in made),
        "uncoded_residues": sum(len(record.layout.uncoded) for record, _ in made),
        "bits": sum(record.bits for record, _ in made),
    }
    done = {
        "lines": [line for _, line in made],
        "totals": totals,
        "failures": [text for text in outcomes if isinstance(text, str)],
    }
    write_json(path, done)
    return done
