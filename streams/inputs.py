"""Turns records into the numbers that compiled code reads, and finds the rows of state that they are about."""

import math
from functools import cache

import numpy as np
import pyarrow as pa

from records.codes import Kind
from records.schema import MEASURES, column
from streams.layout import f4, f8, flag, i1, i4, i8, layout
from streams.state import State
from streams.texts import hashes

_FLAGS = ("before_trace", "late", "cut_short", "alloc_set")
_AMOUNTS = ("cpu_request", "memory_request", "memory_limit")
_PLUS_ONE = ("seq", "tier", "scheduling_class")

INPUT = layout(
    kind=i1,
    type=i1,
    time_us=i8,
    start_us=i8,
    seq=i8,
    tier=i1,
    scheduling_class=i1,
    **dict.fromkeys(_FLAGS, flag),
    **dict.fromkeys(_AMOUNTS, f4),
    **dict.fromkeys(("task", "replaces", "series", "job", "family", "program", "namesakes"), i4),  # slots
    machine=i4,
    owner_name=i8,
    owner_hash=i8,
    reason=i8,
    exit_code=f8,
    measures=(f4, len(MEASURES)),
)


def numbers(records: pa.Table, name: str, missing: float = 0) -> np.ndarray:
    """Returns a column with `missing` in place of null."""
    index = records.schema.get_field_index(name)
    if index < 0 or (values := records.column(index)).null_count == records.num_rows:
        return np.broadcast_to(missing, records.num_rows)
    if values.null_count and not math.isnan(missing):  # NaN is what null becomes anyway
        values = values.fill_null(_scalar(missing, values.type))
    return values.to_numpy()


@cache
def _scalar(value: float, kind: pa.DataType) -> pa.Scalar:
    return pa.scalar(value).cast(kind)


def read_inputs(state: State, records: pa.Table) -> np.ndarray:
    """Returns an INPUT row for each record. Makes rows of state for the tasks, jobs and groups that have none."""
    rows = np.zeros(records.num_rows, INPUT)
    present = {name for name, values in zip(records.schema.names, records.columns, strict=True) if _any(values)}
    with np.errstate(over="ignore"):
        for name in present.intersection(("kind", "type", "time_us", "start_us", *_FLAGS, *_AMOUNTS)):
            rows[name] = numbers(records, name)
        if "memory_limit" in present:  # 0 is no limit, whereas an unknown one is taken to be the request
            rows["memory_limit"][numbers(records, "memory_limit", np.nan) == 0] = np.inf
        if (rows["kind"] == Kind.USAGE).any():
            measures = np.stack([numbers(records, name, np.nan) for name in MEASURES], axis=1).astype(np.float32)
            rows["measures"] = np.where(np.isinf(measures), np.nan, measures)
    for name in present.intersection(_PLUS_ONE):
        rows[name] = numbers(records, name, -1) + 1
    rows["exit_code"] = (
        column(records, "exit_code").to_numpy(zero_copy_only=False) if "exit_code" in present else np.nan
    )
    if "machine" in present:
        rows["machine"] = hashes(column(records, "machine")).astype(np.int32)
    if "owner" in present:
        owners = column(records, "owner")
        rows["owner_name"], rows["owner_hash"] = state.heap.intern(owners), hashes(owners)
    if "reason" in present:
        rows["reason"] = state.heap.intern(column(records, "reason"))
    if "job" in present:
        _locate(state, records, rows, present)
    return rows


def _any(values: pa.ChunkedArray) -> bool:
    return values.null_count < len(values)


def _locate(state: State, records: pa.Table, rows: np.ndarray, present: set[str]) -> None:
    family = numbers(records, "family")
    jobs, tasks = column(records, "job"), column(records, "task")
    job_keys = hashes(jobs, family)
    rows["job"], fresh = state.jobs.locate(job_keys)
    if len(fresh):
        names = jobs.take(fresh)
        state.jobs.rows["name"][rows["job"][fresh]] = state.heap.add(names)
        state.jobs.rows["name_hash"][rows["job"][fresh]] = hashes(names)
        rows["family"][fresh], _ = state.groups.locate(~family[fresh])  # a family may be 0, which no key can
    for name, field, scope in (("program", "program", family), ("job_name", "namesakes", ~family)):
        if name in present:
            rows[field], _ = state.groups.locate(hashes(column(records, name), scope))
    task_keys = hashes(tasks, job_keys)
    rows["task"], fresh = state.tasks.locate(task_keys)
    if len(fresh):
        state.tasks.rows["name"][rows["task"][fresh]] = state.heap.add(tasks.take(fresh))
    if "replaces" in present:
        rows["replaces"] = state.tasks.find(hashes(column(records, "replaces"), job_keys))
    if len(windows := np.flatnonzero(rows["kind"] == Kind.USAGE)):
        rows["series"][windows], _ = state.series.locate(task_keys[windows])
