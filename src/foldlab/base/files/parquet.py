"""Parquet files with checksums, which PyArrow neither writes nor checks by default."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ERRORS = (OSError, UnicodeError, pa.ArrowException)


def open_parquet(path: Path) -> pq.ParquetFile:
    source = pa.OSFile(os.fsencode(path))
    return pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)


@contextmanager
def parquet_writer(path: Path, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    with (
        path.open("wb") as file,
        pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer,
    ):
        yield writer
