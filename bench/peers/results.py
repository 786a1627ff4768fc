"""Scored records as the step's `Results`, from which `storage.rows` makes the rows of each table."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

import numpy as np
import pyarrow as pa

from bench.peers.join import CODES, Joined
from records.codes import Kind
from records.public import JobEvent, MachineEvent, TaskEvent, Usage
from records.results import DERIVED, FORECASTS, MEETINGS, Results
from records.schema import RECORD

KINDS = {TaskEvent: Kind.TASK, JobEvent: Kind.JOB, Usage: Kind.USAGE, MachineEvent: Kind.MACHINE}
FORECAST_NAMES = [*(field.name for field in FORECASTS), "memory_bound"]

_TYPES = {field.name: field.type for field in (*RECORD, *DERIVED)}


def results(batch: list[Joined], forecasts: np.ndarray) -> Iterator[Results]:
    """Yields one for each kind of record."""
    by_type = defaultdict(list)
    for joined in batch:
        by_type[type(joined.record)].append(joined)
    for record_type, some in by_type.items():
        columns = {"kind": np.full(len(some), KINDS[record_type], np.int8)}
        columns |= _columns(some) | _columns([joined.record for joined in some])
        meetings = MEETINGS.empty_table()
        if record_type is Usage:
            for name, values in zip(FORECAST_NAMES, forecasts.T, strict=True):
                columns[name] = pa.array(values, mask=~np.isfinite(values))
            if "memory_ratio" in columns:
                ratio = columns["memory_ratio"].to_numpy(zero_copy_only=False)
                columns["memory_class"] = pa.array(memory_class(ratio), pa.int16(), from_pandas=True)
            if met := [row for joined in some if joined.met for row in meetings_of(joined)]:
                meetings = pa.table([*map(list, zip(*met, strict=True))], MEETINGS)
        yield Results(pa.table(columns), meetings)


def memory_class(ratio: np.ndarray) -> np.ndarray:
    return np.floor(np.minimum(ratio, 0.95) * 10) + 1


def meetings_of(window: Joined) -> list[tuple]:
    return [(window.record.job, window.record.task, window.time_us, event, window.seq) for event in window.met]


def _columns(structs: list) -> dict[str, pa.Array]:
    """Returns the fields that are stored, less those that are all null."""
    columns = {}
    for name in structs[0].__struct_fields__:
        if name in _TYPES:
            values = [*map(attrgetter(name), structs)]
            if values[0] is not None or values.count(None) < len(values):
                columns[name] = pa.array([*map(CODES[name].get, values)] if name in CODES else values, _TYPES[name])
    return columns
