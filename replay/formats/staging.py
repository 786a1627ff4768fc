"""A trace's parsed rows as DuckDB tables, for formats whose records take more than one row, or a row gives several."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from records.codes import Kind
from records.schema import FIELDS, RECORD, column
from replay.duck import connect

SHARE_ROWS = 2_000_000
_FAN_OUT = 32
_BATCH_ROWS = 65_536


class Stage:
    """Each table is a view of its name in `duck`, with a column for each `Column.field`. One with no file is empty.

    The rows stay on disk. They also have `ordinal`, which counts a table's rows in the order of its files.
    """

    def __init__(self, folder: Path, schemas: Mapping[str, pa.Schema]) -> None:
        folder.mkdir()
        self._folder = folder
        self._schemas = {name: schema.append(pa.field("ordinal", pa.int64())) for name, schema in schemas.items()}
        self._closing = ExitStack()
        self._writers = {
            name: self._closing.enter_context(pq.ParquetWriter(folder / name, schema, compression="lz4"))
            for name, schema in self._schemas.items()
        }
        self.rows = dict.fromkeys(schemas, 0)
        self.duck = self._closing.enter_context(connect(folder / "spill"))
        self.duck.execute("SET threads = 1")  # With more, a sum's last digits differ from run to run.

    def add(self, table: str, rows: pa.Table) -> None:
        ordinals = pa.arange(self.rows[table], self.rows[table] + len(rows))
        self._writers[table].write_table(rows.append_column("ordinal", ordinals).cast(self._schemas[table]))
        self.rows[table] += len(rows)

    def open(self) -> None:
        """Ends the adding, and makes the views."""
        for name, writer in self._writers.items():
            writer.close()
            self._show(name, [self._folder / name])

    def close(self) -> None:
        self._closing.close()
        shutil.rmtree(self._folder)

    def in_shares(self, key: str, *tables: str, weight: int = 1) -> Iterator[None]:
        """Narrows these views to one share of their rows after another, so that a query's memory stays bounded.

        Rows that agree in the SQL expression `key` are in one share. Nothing is yielded if there are no rows.
        Wide rows take a higher `weight`, which makes the shares so many times smaller.
        """
        yield from self._shares(key, {name: [self._folder / name] for name in tables}, weight, 0)
        for name in tables:
            self._show(name, [self._folder / name])

    def records(self, kind: Kind, query: str) -> Iterator[pa.Table]:
        """Yields the query's rows that have a `time_us`, as records, in an order that depends on their values alone."""
        given = self.duck.sql(query).columns
        names = ", ".join(f'"{name}"' for name in FIELDS[kind] if name in given)
        rows = self.duck.sql(f"SELECT {names} FROM ({query}) WHERE time_us IS NOT NULL ORDER BY ALL")
        schema = pa.schema(RECORD.field(name) for name in FIELDS[kind])
        for found in map(pa.table, rows.to_arrow_reader(_BATCH_ROWS)):
            yield pa.table([column(found, field.name).cast(field.type) for field in schema], schema)

    def _shares(self, key: str, files: dict[str, list[Path]], weight: int, depth: int) -> Iterator[None]:
        for name, paths in files.items():
            self._show(name, paths)
        rows = weight * sum(pq.read_metadata(path).num_rows for paths in files.values() for path in paths)
        keys = " UNION ALL ".join(f"SELECT concat({key}) AS key FROM {name}" for name in files)
        if rows <= SHARE_ROWS or self.duck.sql(f"SELECT min(key) = max(key) FROM ({keys})").fetchall() == [(True,)]:
            yield from [None] if rows else []
            return
        folder, count = self._folder / f"shares-{depth}", min(_FAN_OUT, 2 * rows // SHARE_ROWS)
        folder.mkdir()
        for name in files:
            shared = self.duck.sql(f"SELECT *, hash(concat({key}, ' {depth}')) % {count} AS share FROM {name}")
            shared.to_parquet(str(folder / name), partition_by=["share"], row_group_size=_BATCH_ROWS)
        for share in range(count):
            parts = {name: sorted((folder / name).glob(f"share={share}/*")) for name in files}
            yield from self._shares(key, parts, weight, depth + 1)
        shutil.rmtree(folder)

    def _show(self, name: str, paths: list[Path]) -> None:
        rows = self.duck.read_parquet(list(map(str, paths or [self._folder / name])), hive_partitioning=False)
        (rows if paths else rows.limit(0)).create_view(name)
