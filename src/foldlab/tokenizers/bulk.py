"""`foldlab tokens encode`, `convert` and `decode`: any number of structures, in bounded memory, and resumable."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from foldlab.base.code import package_hash
from foldlab.base.errors import UserError
from foldlab.base.files import StrPath, StrPaths, as_list, distinct_paths, files_signature
from foldlab.base.output.stamped import claim_stamped, make_key
from foldlab.base.progress import log, progress
from foldlab.base.workers import map_processes
from foldlab.structure.record import MADE_BY_FOLDLAB
from foldlab.structure.writing import structure_bytes, structure_extension
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.files.foldtoken_lines import structure_line, vqid_line
from foldlab.tokenizers.files.line_output import Written, write_all
from foldlab.tokenizers.files.sources import Item, Sources
from foldlab.tokenizers.files.token_files import read_records
from foldlab.tokenizers.interface import DEFAULT_TOKENIZER, load_tokenizer, tokenizer_of
from foldlab.tokenizers.records import Line, TokenRecord, require_size
from foldlab.tokenizers.regions import Region, region_sizes
from foldlab.tokenizers.tokenizer import DEFAULT_CODES


def encode_files(
    sources: StrPaths,
    out: StrPath,
    tokenizer: StrPath = DEFAULT_TOKENIZER,
    codes: int = DEFAULT_CODES,
    search: bool = True,
    shard: str = "0/1",
    vqid: bool = False,
    force: bool = False,
    regions: Sequence[str] = (),
) -> Written:
    """Write a record for each structure, and return totals with the `failures`. `shard` `i/n` takes every n-th.

    `regions`, such as `A:10-40=4096`, have sizes of their own.
    """
    out, model, (index, count) = Path(out), load_tokenizer(tokenizer), _parse_shard(shard)
    parsed = [*map(Region.parse, as_list(regions))]
    for size in (codes, *(region.size for region in parsed)):
        require_size(size, model.sizes)
    if parsed and vqid:
        raise UserError("vqid lines have no room for sizes. Leave out --vqid or --region.")
    found = Sources.find(sources, ignore=out)
    _require_other_file(out, found.files)

    def encode(item: Item) -> tuple[TokenRecord, Line]:
        backbone = item()
        return _with_line(model.encode(backbone, region_sizes(backbone.layout, codes, parsed), search), vqid)

    plan = {
        "sources": found.signature(),
        "weights": model.weights,
        "codes": codes,
        "search": search,
        "regions": as_list(regions),
        "shard": [index, count],
    }
    total = None if (known := found.count()) is None else len(range(index, known, count))
    return write_all(out, encode, islice(found.items(), index, None, count), total, plan | {"vqid": vqid}, vqid, force)


def convert_file(
    source: StrPath,
    out: StrPath,
    codes: int | None = None,
    tokenizer: StrPath | None = None,
    shard: str = "0/1",
    vqid: bool = False,
    force: bool = False,
    to: StrPath | None = None,
) -> Written:
    """To a coarser size, to the tokenizer `to`, or without either only to another kind of file."""
    source, out = Path(source), Path(out)
    model, (index, count) = tokenizer_of(source, tokenizer), _parse_shard(shard)
    _require_other_file(out, [source])
    target = model if to is None else load_tokenizer(to)
    if codes is not None:
        require_size(codes, target.sizes)

    def records() -> Iterator[TokenRecord]:
        for record in islice(read_records(source, model, is_named=tokenizer is not None), index, None, count):
            if codes and codes > record.codes:
                raise UserError(
                    f"{source} has {record.codes} codes, which cannot give finer tokens. Encode the structures."
                )
            yield record

    def convert(record: TokenRecord) -> tuple[TokenRecord, Line]:
        size = codes or record.codes
        if target.weights == model.weights:
            return _with_line(model.convert(record, size), vqid)
        sizes = np.minimum(record.residue_sizes, size)
        return _with_line(target.encode(model.decode(record), sizes if np.ptp(sizes) else size), vqid)

    plan = {
        "source": files_signature([source]),
        "weights": [model.weights, target.weights],
        "codes": codes,
        "shard": [index, count],
        "vqid": vqid,
    }
    return write_all(out, convert, records(), None, plan, vqid, force)


def decode_file(
    source: StrPath,
    out: StrPath,
    tokenizer: StrPath | None = None,
    codes: int | None = None,
    format: str = "cif",
    shard: str = "0/1",
    force: bool = False,
    mend: bool = False,
) -> Written:
    """To FoldToken's JSON Lines if `out` ends in `.jsonl`, and otherwise to a folder of structure files.

    A bare list of integers needs `tokenizer` and `codes`. With `mend`, foldtoken4-1 replaces doubtful tokens also
    in records that do not list their `unusual` ones. The whole file is checked before anything is written.
    """
    source, out = Path(source), Path(out)
    model, (index, count) = tokenizer_of(source, tokenizer, codes), _parse_shard(shard)
    _require_other_file(out, [source])
    extension = structure_extension(format)

    read = partial(read_records, source, model, codes, is_named=tokenizer is not None)
    listed = [(record.layout.name, record.digest()) for record in read()]
    if not listed:
        raise UserError(f"{source} holds no tokens.")
    records, total = islice(read(), index, None, count), len(listed[index::count])

    def decode(record: TokenRecord) -> Backbone:
        return model.decode(model.with_error_correction(record) if mend else record)

    if mend:
        model.with_error_correction(next(read()))  # A tokenizer that cannot mend says so before anything is written.
    if out.suffix.lower() == ".jsonl":
        plan = {"source": make_key(listed), "shard": [index, count], "mend": mend}
        return write_all(out, lambda one: (one, structure_line(decode(one))), records, total, plan, True, force)

    def content(job: tuple[str, TokenRecord]) -> tuple[str, bytes | UserError]:
        name, record = job
        try:
            return name, structure_bytes(replace(decode(record).to_structure(), predicted=MADE_BY_FOLDLAB), out / name)
        except UserError as error:
            return name, error

    names, failures = [f"{name}.{extension}" for name in distinct_paths(name for name, _ in listed)], []
    keys = [(name, make_key(digest, mend, package_hash())) for name, (_, digest) in zip(names, listed, strict=True)]
    with claim_stamped(out, dict(keys[index::count]), force, reuse=False, shard=(index, count)) as files:
        jobs = (job for job in zip(names[index::count], records, strict=True) if not files.is_made(job[0]))
        for name, made in progress(map_processes(content, jobs), "Decoding", total):
            if isinstance(made, UserError):
                failures.append(str(made))
            else:
                files.write(name, made)
    for failure in failures:
        log.warning(failure)
    return {"out": str(out), "structures": total - len(failures), "failures": failures}


def _parse_shard(text: str) -> tuple[int, int]:
    """Shard n is shard 0, so that job arrays may count from 0 or from 1."""
    match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not match or not max(1, int(match[1])) <= int(match[2]):
        raise UserError(f"--shard {text}: write i/n, with i from 0 to n - 1 or from 1 to n.")
    return int(match[1]) % int(match[2]), int(match[2])


def _require_other_file(out: Path, inputs: Iterable[Path]) -> None:
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise UserError(f"{out} is also the input. Choose another file.")


def _with_line(record: TokenRecord, vqid: bool) -> tuple[TokenRecord, Line]:
    return record, vqid_line(record) if vqid else record.to_stored()
