"""Turns the stream by machine into the numbers that compiled code reads, and finds the rows that they are about."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from records.codes import Kind
from records.placement import is_online
from records.schema import AFTER_TRACE_US, column
from streams.inputs import numbers
from streams.machines.layout import INPUT, WINDOW_US
from streams.pool import Pool
from streams.texts import Heap, hashes

MOST = 1e30
_AMOUNTS = [name for name in INPUT.names or () if INPUT[name] == np.float32]
_BLANK = np.zeros(1, INPUT)
_BLANK[_AMOUNTS] = np.nan


def read_inputs(records: pa.Table, tenants: Pool, machines: Pool, heap: Heap) -> np.ndarray:
    """Returns an INPUT row for each record of the partition's own machines, and one more that is about nothing."""
    own = ~numbers(records, "elsewhere", False) & (numbers(records, "time_us") < AFTER_TRACE_US)
    records = (records if own.all() else records.filter(own)).combine_chunks()
    inputs = np.tile(_BLANK.view(np.uint8), len(records) + 1).view(INPUT)
    if not len(records):
        return inputs
    rows = inputs[:-1]
    present = {name for name in records.column_names if records[name].null_count < len(records)}
    for name in present.intersection(("kind", "type", "time_us", "start_us", "alloc_set", "before_trace")):
        rows[name] = numbers(records, name)
    for name in present.intersection(_AMOUNTS):
        values = records[name].to_numpy()
        rows[name] = np.where((values >= 0) & (values < MOST), values, np.nan)
    rows["online"] = is_online(numbers(records, "tier"), numbers(records, "scheduling_class"))
    arrived_us = pc.coalesce(column(records, "arrived_us"), records["time_us"]).to_numpy()
    rows["window"] = -(-arrived_us // WINDOW_US)
    if (rows["kind"] == Kind.MACHINE).any():
        rows["platform"] = heap.intern(column(records, "platform"))
    _locate(records, rows, tenants, machines, heap)
    return inputs


def _locate(records: pa.Table, rows: np.ndarray, tenants: Pool, machines: Pool, heap: Heap) -> None:
    names, jobs, tasks = (column(records, name) for name in ("machine", "job", "task"))
    machine_keys = hashes(names)
    rows["machine"], fresh = machines.locate(machine_keys)
    if len(fresh):
        machines.rows["name"][rows["machine"][fresh]] = heap.add(names.take(fresh))
    rows["tenant"], fresh = tenants.locate(hashes(tasks, hashes(jobs, machine_keys)))
    if len(fresh):
        slots = rows["tenant"][fresh]
        tenants.rows["machine"][slots] = rows["machine"][fresh]
        tenants.rows["job"][slots] = heap.intern(jobs.take(fresh))
        tenants.rows["task"][slots] = heap.add(tasks.take(fresh))
