"""Multiple sequence alignments: a3m, aligned FASTA, Stockholm, Clustal and PSICOV's bare rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from foldlab.base.errors import UserError, plural
from foldlab.base.files import StrPath, read_text, split_name
from foldlab.structure.residues import GAP, TOKEN_OF_BYTE, to_letters, to_tokens

FASTA_EXTENSIONS = (".fasta", ".fa", ".faa", ".fas")
EXTENSIONS = (".a3m", ".a2m", ".sto", ".stk", ".stockholm", ".aln", ".afa", *FASTA_EXTENSIONS)
MAX_ROWS = 2048
"""How many of a file's rows are taken, as in the official data."""
MAX_CANDIDATES = 16_384
"""How many rows are read for a prediction, evenly from the whole file."""
MAX_LETTERS, MAX_QUERIES = 1 << 27, 100_000

Record = tuple[str, str]
_ANNOTATION = re.compile(r"(ss|sa|aa)_(dssp|pred|conf)$", re.IGNORECASE)
_COLABFOLD_COMPLEX = re.compile(r"#\d+(,\d+)+\s")
_LETTERS_AND_GAPS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-."


@dataclass(frozen=True, eq=False)
class Alignment:
    """N distinct rows over the L residues of the query, which is row 0."""

    msa: np.ndarray
    """(N, L) uint8 tokens."""
    deletions: np.ndarray
    """(N, L) int32: the residues that a row has between the column before and this one."""

    @classmethod
    def of_sequence(cls, tokens: np.ndarray) -> Self:
        return cls(tokens.astype(np.uint8)[None], np.zeros((1, len(tokens)), np.int32))

    @property
    def query(self) -> str:
        """The sequence that the other rows are aligned to."""
        return to_letters(self.msa[0])

    def __repr__(self) -> str:
        return f"<Alignment of {plural(len(self.msa), 'row')} over {plural(self.msa.shape[1], 'residue')}>"


def is_alignment_file(path: Path) -> bool:
    return split_name(path)[1] in EXTENSIONS


def is_nucleic_acid(sequence: str) -> bool:
    """No protein is nearly all A, C, G and T with the bases mixed. U is read as X, and N is an unknown base."""
    counts = sorted(map(sequence.count, "ACGTX"))
    return len(sequence) >= 8 and sum(counts) + sequence.count("N") >= 0.95 * len(sequence) and counts[-3] > 0


def read_alignment(path: StrPath, max_rows: int = MAX_ROWS) -> Alignment:
    """Read a multiple sequence alignment in a3m, FASTA, Stockholm or Clustal form, compressed or not.

    The first `max_rows` rows are taken. Columns where the query has a gap are dropped, and equal rows are merged.
    """
    return _parse_alignment(_alignment_text(Path(path)), Path(path), max_rows)


def _alignment_text(path: Path) -> str:
    if not is_alignment_file(path):
        raise UserError(f"{path} is not an alignment: its name must end in {', '.join(EXTENSIONS)}, or those and .gz.")
    return read_text(path)


def _parse_alignment(text: str, path: Path, max_rows: int | None) -> Alignment:
    """The first `max_rows`, or without that, rows from all of the text."""
    text = text.lstrip()
    if _COLABFOLD_COMPLEX.match(text):
        raise UserError(f"{path} is ColabFold's alignment of a complex. Give one alignment for each chain.")
    is_fasta = re.search(r"^[ \t]*>", text, re.MULTILINE) and not text.upper().startswith("# STOCKHOLM")
    records = list(islice(_fasta_records(text, path) if is_fasta else _line_records(text), max_rows))
    if not records or not records[0][1].strip("-."):
        raise UserError(f"{path} holds no query sequence.")
    stride = -(-len(records) // (max_rows or MAX_CANDIDATES))
    numbers, records = range(1, len(records) + 1, stride), records[::stride]
    if sum(len(row) for _, row in records) > MAX_LETTERS:
        raise UserError(f"{path} has more than {MAX_LETTERS:,} letters in the {len(records):,} rows read, the limit.")
    rows = [_checked_row(record, number, path) for number, record in zip(numbers, records, strict=True)]
    # Lower case marks insertions in a3m; other tools use it freely, in rows of one length.
    marks_insertions = split_name(path)[1] in (".a3m", ".a2m") or (is_fasta and len(set(map(len, rows))) > 1)
    if marks_insertions and not rows[0].islower():
        rows = [row.replace(b".", b"") for row in rows]
    else:
        rows = [row.upper() for row in rows]
    return _tabulate(rows, [f"{number} ({name})" for number, (name, _) in zip(numbers, records, strict=True)], path)


def parse_sequence(text: str) -> Alignment:
    """One-letter codes as people paste them: in either case, over several lines, or with a final `*`."""
    sequence = "".join(text.split()).removesuffix("*")
    if not (sequence.isalpha() and sequence.isascii()):
        raise UserError(f"{text[:40]!r} is neither a sequence of one-letter codes nor the name of an alignment file.")
    return Alignment.of_sequence(to_tokens(sequence))


def read_queries(path: Path) -> list[tuple[str, Alignment]]:
    """Each record of a FASTA file without gaps, by its own name; any other alignment whole, by the file's."""
    stem, extension = split_name(path)
    if extension not in FASTA_EXTENSIONS:
        return [(stem, _parse_alignment(_alignment_text(path), path, None))]
    text = read_text(path)
    records = list(islice(_fasta_records(text, path), MAX_QUERIES + 1))
    if not records or any("-" in sequence or "." in sequence for _, sequence in records):
        return [(stem, _parse_alignment(text, path, None))]
    if len(records) > MAX_QUERIES:
        raise UserError(f"{path} has more than {MAX_QUERIES:,} sequences, the limit. Split it up.")
    queries = []
    for number, (name, sequence) in enumerate(records, 1):
        if not _checked_row((name, sequence), number, path):
            raise UserError(f"{path}, record {number} ({name}) has no sequence.")
        queries.append((name, Alignment.of_sequence(to_tokens(sequence))))
    return queries


def _fasta_records(text: str, path: Path) -> Iterator[Record]:
    """Names and sequences, less comments and HH-suite's annotation records."""
    preamble, *entries = re.split(r"\n[ \t]*>", "\n" + text)
    if stray := [line for line in preamble.split("\n") if line.strip() and line.lstrip()[0] not in "#;"]:
        raise UserError(f"{path} has text before its first '>' line: {stray[0][:40]!r}. Remove it.")
    for index, entry in enumerate(entries):
        header, _, body = entry.partition("\n")
        name = next(iter(header.split(maxsplit=1)), "")
        if "#" in body or ";" in body:
            body = re.sub(r"(?m)^[ \t]*[#;].*", "", body)
        if not _ANNOTATION.match(name) and not (name.endswith("_consensus") and index < len(entries) - 1):
            yield name, "".join(body.split()).removesuffix("*")


def _line_records(text: str) -> Iterator[Record]:
    """Bare rows, or the `name row` lines of Stockholm and Clustal, whose rows go on in later blocks."""
    is_clustal = text.upper().startswith(("CLUSTAL", "MUSCLE"))
    parts: dict[str, list[str]] = {}
    for number, line in enumerate(text.split("\n")[is_clustal:], 1):
        words = line.split()
        if words == ["//"]:
            break
        if words and not words[0].startswith("#") and not (is_clustal and line[0].isspace()):
            name, row = words[:2] if len(words) > 1 else (f"line {number}", words[0])
            parts.setdefault(name, []).append(row)
    return ((name, "".join(rows)) for name, rows in parts.items())


def _checked_row(record: Record, number: int, path: Path) -> bytes:
    name, sequence = record
    row = sequence.encode()
    if stray := row.translate(None, _LETTERS_AND_GAPS):
        raise UserError(f"{path}, record {number} ({name}): {stray.decode()[0]!r} is neither a residue nor a gap.")
    return row


def _tabulate(rows: list[bytes], names: list[str], path: Path) -> Alignment:
    characters = np.frombuffer(b"".join(rows), np.uint8)
    starts = np.cumsum([0, *map(len, rows)])
    columns: np.ndarray = np.flatnonzero(characters < ord("a"))
    widths = np.diff(np.searchsorted(columns, starts))
    if len(uneven := np.flatnonzero(widths != widths[0])):
        row = uneven[0]
        raise UserError(
            f"{path}, record {names[row]} has {widths[row]} columns, but the query has {widths[0]}. "
            "The file is cut short, or its sequences are not aligned."
        )
    columns = columns.reshape(len(rows), -1)
    msa = TOKEN_OF_BYTE[characters[columns]]
    deletions = (np.diff(columns, axis=1, prepend=starts[:-1, None] - 1) - 1).astype(np.int32)
    if not (in_query := msa[0] != GAP).all():
        skipped = np.cumsum(deletions + (~in_query & (msa != GAP)), axis=1, dtype=np.int32)[:, in_query]
        msa, deletions = msa[:, in_query], np.diff(skipped, axis=1, prepend=np.int32(0))
    first_seen: dict[bytes, int] = {}
    for index in range(len(rows)):
        first_seen.setdefault(msa[index].tobytes() + deletions[index].tobytes(), index)
    kept = list(first_seen.values())
    return Alignment(np.ascontiguousarray(msa[kept]), np.ascontiguousarray(deletions[kept]))
