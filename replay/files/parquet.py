"""Parquet files, with the fields of structs as columns of their own."""

import gzip
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from replay.files.packing import open_bytes
from replay.files.rows import Key, Rows

_TYPICAL_ROW_BYTES = 64


@dataclass(frozen=True)
class ParquetSheet:
    path: Path
    names: dict[Key, str]

    @property
    def sequences(self) -> list[list[Key]]:
        return [list(self.names)]

    def unlisted(self, name: str) -> list[Key]:
        return []

    def rows(self, keys: Sequence[Key], block_bytes: int, texts: Sequence[Key]) -> Iterator[Rows]:
        number = 1
        with _opened(self.path) as file:
            for batch in file.iter_batches(block_bytes // _TYPICAL_ROW_BYTES, use_threads=False):
                table = pa.table(batch).flatten()
                table.validate(full=True)  # Parquet's reader does not check that text is UTF-8.
                positions = pa.array(np.arange(number, number + len(table)))
                number += len(table)
                yield Rows({key: _plain(table.column(key)) for key in keys}, positions, partial(_as_text, table))


def open_parquet(path: Path) -> ParquetSheet:
    with _opened(path) as file:
        return ParquetSheet(path, dict(enumerate(file.schema_arrow.empty_table().flatten().column_names)))


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with ExitStack() as stack:
        file = stack.enter_context(open_bytes(path))
        if isinstance(file, gzip.GzipFile):  # Parquet is read from its end, and gzip cannot seek.
            unzipped = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, unzipped)
            yield pq.ParquetFile(unzipped)
        else:
            yield pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)


def _plain(column: pa.ChunkedArray) -> pa.Array:
    """Undoes a writer's choices of encoding. A timestamp becomes text, so that it is not taken for a trace's time."""
    cells = column.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_large_list(cells.type):
        return cells.cast(pa.list_(cells.type.value_type))
    kept = (pa.types.is_integer, pa.types.is_floating, pa.types.is_nested)
    return cells if any(is_kept(cells.type) for is_kept in kept) else cells.cast(pa.string())


def _as_text(table: pa.Table, indices: pa.Array) -> pa.Array:
    return pa.array([json.dumps(row, default=str) for row in table.take(indices).to_pylist()], pa.string())
