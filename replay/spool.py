"""Records of one kind, kept on disk between reading and publishing."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from records.schema import AFTER_TRACE_US

_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Spool:
    """Is written once, in tables of one schema, then closed, then read any number of times."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.path = path
        self.rows = 0
        self.bytes = 0
        self.in_time_order = True
        self._schema = schema
        self._filled: set[str] = set()
        self._last_us = -AFTER_TRACE_US
        self._file = pa.OSFile(str(path), "wb")
        self._writer = pa.ipc.new_stream(self._file, schema, options=_OPTIONS)

    @property
    def schema(self) -> pa.Schema:
        """The columns that hold any value. The others are not read back."""
        return pa.schema([field for field in self._schema if field.name in self._filled])

    def write(self, records: pa.Table) -> None:
        """Appends at least one record."""
        times = records["time_us"]
        if times[0].as_py() < self._last_us or pc.any(pc.less(times[1:], times[:-1])).as_py():
            self.in_time_order = False
        self._last_us = times[-1].as_py()
        self._filled.update(name for name in records.column_names if records[name].null_count < len(records))
        self.rows += len(records)
        self.bytes += records.nbytes
        self._writer.write_table(records)

    def close(self) -> None:
        if not self._file.closed:
            self._writer.close()
            self._file.close()

    def tables(self, names: list[str] | None = None) -> Iterator[pa.Table]:
        """Yields the records as they were written, with all columns or those among `names`."""
        wanted = [name for name in self.schema.names if names is None or name in names]
        fields = [self._schema.get_field_index(name) for name in wanted]
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        with pa.OSFile(str(self.path)) as file:
            for batch in pa.ipc.open_stream(file, options=options):
                yield pa.table(batch)
