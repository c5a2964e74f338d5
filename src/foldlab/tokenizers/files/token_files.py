"""Token files: JSON Lines or Parquet by their extension, and bare lists of integers."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from itertools import batched, islice
from pathlib import Path
from typing import Any

from foldlab.base.errors import UserError, one_line
from foldlab.base.files import atomic, parse_json, read_json, read_lines, read_text, split_name
from foldlab.tokenizers.records import Line, TokenRecord, require_size
from foldlab.tokenizers.tokenizer import Tokenizer

_RECORDS_PER_GROUP = 1024
_ROWS_HASH = b"foldlab_rows_sha256"
"""Parquet's own checksums leave out its headers. This is outside the schema, so a table saved again lacks it."""


def require_token_path(path: Path, allowed: tuple[str, ...] = (".jsonl", ".parquet")) -> None:
    if path.suffix.lower() not in allowed or path.is_dir():
        raise UserError(f"{path} must be a file whose name ends in {' or '.join(allowed)}.")


def first_lines(path: Path, count: int) -> list[Line]:
    return [values for _, values in islice(_stored_values(path), count) if isinstance(values, dict)]


def read_records(
    path: Path, tokenizer: Tokenizer, codes: int | None = None, is_named: bool = True
) -> Iterator[TokenRecord]:
    """Tokens that do not say what made them are the tokenizer's if the user has named it, and of size `codes`."""
    assumed, stem = {"tokenizer": tokenizer.name, "weights": tokenizer.weights, "codes": codes}, split_name(path)[0]
    for number, (place, values) in enumerate(_stored_values(path), 1):
        if not isinstance(values, dict) or "tokens" not in values:
            raise UserError(
                f"{place} has no `tokens`. FoldToken's `vqid` lines and structure lines are not token files."
            )
        has_maker = is_named or "weights" in values or values.get("tokenizer") == tokenizer.name
        if not (has_maker and (codes or "codes" in values)):
            raise UserError(
                f"{place} does not say which tokenizer and size made its tokens, and a wrong guess gives a wrong "
                "structure. Give `decode` both --tokenizer and --codes, or add `tokenizer` and `codes` to each record."
            )
        record = TokenRecord.from_stored(assumed | {"name": f"{stem}-{number}"} | values, place)
        if record.weights != tokenizer.weights:
            raise UserError(
                f"{place} was made by the weights {record.weights}, not {tokenizer.weights}. Give their --tokenizer."
            )
        if record.tokenizer != tokenizer.name:
            raise UserError(f"{place} was made by {record.tokenizer}, not {tokenizer.name}. Give that --tokenizer.")
        if codes not in (None, record.codes):
            raise UserError(f"{place} has {record.codes} codes, not {codes}. Leave out --codes.")
        require_size(record.codes if record.sizes is None else record.sizes, tokenizer.sizes)
        yield record


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Lines of JSON, as they are or as the rows of a Parquet file."""
    with atomic(path) as temporary:
        if path.suffix.lower() == ".parquet":
            _write_parquet(temporary, map(json.loads, lines))
        else:
            with temporary.open("w", encoding="utf-8", newline="\n") as stream:
                stream.writelines(f"{line}\n" for line in lines)


def to_line(values: Line) -> str:
    return json.dumps(values, separators=(",", ":"), allow_nan=False)


def _stored_values(path: Path) -> Iterator[tuple[str, Any]]:
    if path.suffix.lower() == ".parquet":
        yield from _read_parquet(path)
        return
    first = next((line for _, line in read_lines(path)), "")
    if first.startswith("{") and first.endswith("}"):
        for number, line in read_lines(path):
            yield f"{path}, line {number}", parse_json(line, f"{path}, line {number}")
    elif first.startswith("{"):
        yield str(path), read_json(path)
    elif first:
        lists = _bare_lists(path)
        named = {"name": split_name(path)[0]} if len(lists) == 1 else {}
        yield from ((f"{path}, list {number}", named | {"tokens": tokens}) for number, tokens in enumerate(lists, 1))


def _bare_lists(path: Path) -> list[list[int]]:
    """Each pair of brackets is a list; without brackets each line is, unless they all hold one number."""
    text = re.sub(r"(?m)^\s*```\w*\s*$", "", read_text(path))
    if stray := re.search(r"[^\d\s,\[\]-]+|-(?!\d)|(?<=\d)-|\d{10,}", text):
        raise UserError(
            f"{path} is neither a token file, with one JSON object to a line, nor a list of integers: "
            f"it holds {stray[0][:20]!r}."
        )
    if "[" in text and re.search(r"\d", re.sub(r"\[[^\[\]]*\]", "", text)):
        raise UserError(f"{path} has numbers outside a pair of brackets. It may have been cut short.")
    if text.count("[") != text.count("]"):
        raise UserError(f"{path} has a bracket without its partner. It may have been cut short.")
    parts = re.findall(r"\[([^\[\]]*)\]", text) if "[" in text else filter(str.strip, text.split("\n"))
    lists = [[int(word) for word in part.replace(",", " ").split()] for part in parts]
    return (
        [[token for single in lists for token in single]]
        if "[" not in text and max(map(len, lists), default=0) == 1
        else lists
    )


def _read_parquet(path: Path) -> Iterator[tuple[str, Any]]:
    from foldlab.base.files.parquet import ERRORS, open_parquet

    try:
        file, digest, number = open_parquet(path), hashlib.sha256(), 0
        for number, row in enumerate((row for batch in file.iter_batches(256) for row in batch.to_pylist()), 1):
            digest.update(ascii(row).encode())
            yield f"{path}, row {number}", row
        stated = (file.metadata.metadata or {}).get(_ROWS_HASH)
        if number != file.metadata.num_rows or stated not in (None, digest.hexdigest().encode()):
            raise OSError("its rows do not match their count or checksum")
    except ERRORS as error:
        raise UserError(f"{path} is damaged, or is not a Parquet file: {one_line(error)}") from error


def _write_parquet(path: Path, rows: Iterable[Line]) -> None:
    import pyarrow as pa

    from foldlab.base.files.parquet import parquet_writer

    text, counts = pa.string(), pa.list_(pa.int32())
    columns = {"name": text, "tokenizer": text, "weights": text, "codes": pa.int32(), "tokens": counts}
    columns |= {
        "placements": pa.list_(pa.list_(pa.float32())),
        "searched": pa.bool_(),
        "sizes": counts,
        "unusual": counts,
        "scales": pa.list_(pa.float32()),
    }
    columns |= {"sequence": text, "chain_names": pa.list_(text)}
    columns |= {"chain_lengths": counts, "segment_lengths": counts, "numbers": counts, "insertion_codes": text}
    schema = pa.schema(columns | {"uncoded": pa.list_(text), "format_version": pa.int32()})
    digest = hashlib.sha256()
    with parquet_writer(path, schema) as writer:
        for group in batched(rows, _RECORDS_PER_GROUP, strict=False):
            writer.write_table(table := pa.Table.from_pylist(group, schema))
            digest.update("".join(map(ascii, table.to_pylist())).encode())
        writer.add_key_value_metadata({_ROWS_HASH: digest.hexdigest()})
