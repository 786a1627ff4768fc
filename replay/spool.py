"""Records of one kind, kept between reading and publishing."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from records.schema import AFTER_TRACE_US, without_empty

_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Spool:
    """Is written once, in tables of one schema, then closed, then read any number of times.

    The records stay in memory until `spill` is called. From then on all of them are in the file at `path`.
    """

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.path = path
        self.rows = 0
        self.bytes = 0
        self.in_time_order = True
        self._schema = schema
        self._filled: set[str] = set()
        self._last_us = -AFTER_TRACE_US
        self._held: list[pa.Table] = []
        self._writer: pa.ipc.RecordBatchStreamWriter | None = None
        self._closing = ExitStack()

    @property
    def schema(self) -> pa.Schema:
        """The columns that hold any value. The others are not read back."""
        return pa.schema([field for field in self._schema if field.name in self._filled])

    @property
    def spilled(self) -> bool:
        return self._writer is not None

    def write(self, records: pa.Table) -> None:
        """Appends at least one record."""
        times = records["time_us"].to_numpy()
        if times[0] < self._last_us or (times[1:] < times[:-1]).any():
            self.in_time_order = False
        self._last_us = times[-1]
        self._filled.update(without_empty(records).column_names)
        self.rows += len(records)
        self.bytes += records.nbytes
        if self._writer:
            self._writer.write_table(records)
        else:
            self._held.append(records)

    def spill(self) -> None:
        if self.spilled:
            return
        file = self._closing.enter_context(pa.OSFile(str(self.path), "wb"))
        self._writer = self._closing.enter_context(pa.ipc.new_stream(file, self._schema, options=_OPTIONS))
        for records in self._let_go():
            self._writer.write_table(records)

    def close(self) -> None:
        self._closing.close()

    def tables(self, names: list[str] | None = None) -> Iterator[pa.Table]:
        """Yields the records as they were written, with all columns or those among `names`."""
        wanted = [name for name in self.schema.names if names is None or name in names]
        if not self.spilled:
            yield from (records.select(wanted) for records in self._held)
            return
        fields = [self._schema.get_field_index(name) for name in wanted]
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        with pa.OSFile(str(self.path)) as file:
            for batch in pa.ipc.open_stream(file, options=options):
                yield pa.table(batch)

    def drain(self) -> Iterator[pa.Table]:
        """Yields the records for the last time, and frees the memory or the disk that they took."""
        if self.spilled:
            yield from self.tables()
            self.path.unlink()
        else:
            yield from (records.select(self.schema.names) for records in self._let_go())

    def _let_go(self) -> Iterator[pa.Table]:
        while self._held:
            yield self._held.pop(0)
