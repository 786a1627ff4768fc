"""The one Arrow schema of all records, whatever their source.

A table of records holds `kind`, `time_us` and any of the other fields. A column that is left out is all null.
Ids are never empty strings and numbers are never NaN: what is unknown is null.
"""

from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from records.codes import CLOCK_KINDS, Kind

SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US

AFTER_TRACE_US = 253_402_214_400 * SECOND_US
"""9999-12-31 UTC, the time of what happened after a trace's end. Unlike infinity, every SQL client can read it."""

MEASURES = ("cpu_avg", "cpu_peak", "memory_avg", "memory_peak", "memory_assigned", "page_cache", "cpi", "mai")
"""The usage measures that the LSTM reads and forecasts, in the order of its arrays."""

_DRIVES = np.isin(np.arange(len(Kind)), CLOCK_KINDS)


def described(name: str, arrow_type: pa.DataType, meaning: str) -> pa.Field:
    """Returns a field that carries its meaning, from which SQL comments and the docs are made."""
    return pa.field(name, arrow_type, metadata={"meaning": meaning})


def meaning(field: pa.Field) -> str:
    return field.metadata[b"meaning"].decode()


RECORD = pa.schema(
    [
        described("kind", pa.int8(), "What the record is."),
        described("time_us", pa.int64(), "When it happened. For a usage window, its end."),
        described("before_trace", pa.bool_(), "True if it happened at an unknown time before the trace began."),
        described("seq", pa.int64(), "The record's number in its cluster's stream, given by the producer."),
        described("family", pa.int64(), "Hash of the owner, or else the job, under which the job was first seen."),
        described("late", pa.bool_(), "True if it arrived after the allowance for lateness."),
        described("type", pa.int8(), "What happened."),
        described("job", pa.string(), "The job's id in the source."),
        described("task", pa.string(), "The task's id within its job."),
        described("machine", pa.string(), "The machine's id in the source."),
        described("owner", pa.string(), "The user or namespace that the job belongs to."),
        described("job_name", pa.string(), "The job's name."),
        described("program", pa.string(), "A name that all runs of the same program share."),
        described("priority", pa.int32(), "Priority on the source's own scale; higher is more important."),
        described("tier", pa.int8(), "Band of priority: free, batch, mid, production or monitoring."),
        described("scheduling_class", pa.int16(), "Sensitivity to latency, from 0 (none) to 3."),
        described("missing_type", pa.int16(), "The source's code for why it had to make this record up."),
        described("alloc_set", pa.bool_(), "True for an alloc set, which reserves room that other jobs' tasks use."),
        described("alloc_job", pa.string(), "The alloc set that hosts this job."),
        described("alloc_task", pa.string(), "The instance of the alloc set that hosts this task."),
        described("parent_job", pa.string(), "The job whose end also ends this one."),
        described("start_after", pa.string(), "Ids of the jobs that must finish first, separated by commas."),
        described("max_per_machine", pa.int32(), "The most tasks of this job that one machine should run."),
        described("max_per_switch", pa.int32(), "The most tasks of this job that one switch should serve."),
        described("vertical_scaling", pa.int16(), "0 unknown, 1 off, 2 constrained, 3 automated."),
        described("scheduler", pa.int16(), "0 the default scheduler, 1 the batch scheduler."),
        described("cpu_request", pa.float64(), "CPU asked for, in the source's unit."),
        described("memory_request", pa.float64(), "Memory asked for, in the source's unit."),
        described("disk_request", pa.float64(), "Local disk asked for, in the source's unit."),
        described("cpu_limit", pa.float64(), "CPU above which the task is throttled, if the source tells it apart."),
        described("memory_limit", pa.float64(), "Memory above which the task is killed, if the source tells it apart."),
        described("different_machines", pa.bool_(), "True if the task must not share a machine with a sibling."),
        described("constraints", pa.string(), "The task's placement constraints, as the source wrote them."),
        described("reason", pa.string(), "Why it happened."),
        described("exit_code", pa.int32(), "The process's exit code."),
        described("start_us", pa.int64(), "The start of the usage window."),
        described("cut_short", pa.bool_(), "True if the window ended early, which gives away that its run ended."),
        described("cpu_avg", pa.float64(), "Average CPU in the window."),
        described("cpu_peak", pa.float64(), "Peak CPU in the window."),
        described("memory_avg", pa.float64(), "Average memory in the window."),
        described("memory_peak", pa.float64(), "Peak memory in the window."),
        described("memory_assigned", pa.float64(), "Memory assigned to the task; 0 inside an alloc set."),
        described("page_cache", pa.float64(), "Average memory used for the page cache."),
        described("cpi", pa.float64(), "Cycles per instruction."),
        described("mai", pa.float64(), "Memory accesses per instruction."),
        described("unmapped_page_cache", pa.float64(), "Page cache that no process has mapped."),
        described("disk_io_avg", pa.float64(), "Average disk time, in disk-seconds per second."),
        described("disk_io_peak", pa.float64(), "Peak disk time, in disk-seconds per second."),
        described("disk_used", pa.float64(), "Average local disk space used."),
        described("cpu_sample", pa.float64(), "CPU during one second of the window, picked at random."),
        described("sample_rate", pa.float64(), "The source's measure of how densely the window was sampled."),
        described("peaks_summed", pa.bool_(), "True if the peaks are sums of the peaks of subcontainers."),
        described("cpu_distribution", pa.list_(pa.float32()), "CPU at percentiles 0, 10, ... 100."),
        described("cpu_tail_distribution", pa.list_(pa.float32()), "CPU at percentiles 91 to 99."),
        described("platform", pa.string(), "The machine's microarchitecture and chipset."),
        described("switch", pa.string(), "The network switch that the machine is attached to."),
        described("cpu_capacity", pa.float64(), "The machine's CPU."),
        described("memory_capacity", pa.float64(), "The machine's memory."),
        described("attribute", pa.string(), "The name of the machine's attribute."),
        described("value", pa.string(), "The attribute's value."),
        described("deleted", pa.bool_(), "True if the attribute was removed."),
        described("source", pa.string(), "The file, or the topic and partition, that held the record."),
        described("position", pa.int64(), "Its line in the file (row, for Parquet), or its offset in the partition."),
        described("raw", pa.string(), "The start of the record as it was found."),
        # The views list fields in this order, so a new one goes last.
        described("elsewhere", pa.bool_(), "In the stream by machine, true if the machine is another partition's."),
        described("replaces", pa.string(), "The task of the same job whose place this one takes, and whose history."),
        described("labels", pa.string(), "A JSON object of names and values, which the job's alerts carry."),
        described("samples", pa.int32(), "How many of the source's rows the window was made of, if it gives samples."),
        described("cpu_share", pa.float64(), "The average share of the machine's CPU in use, from 0 to 1."),
        described("cpu_share_peak", pa.float64(), "The highest share of the machine's CPU in use."),
        described("memory_share", pa.float64(), "The average share of the machine's memory in use, from 0 to 1."),
        described("memory_share_peak", pa.float64(), "The highest share of the machine's memory in use."),
        described("disk_share", pa.float64(), "The share in use of the machine's disk space, or the task's request."),
        described("memory_bandwidth", pa.float64(), "Average memory traffic, from 0 to 1 on the source's scale."),
        described("network_in", pa.float64(), "Average traffic received, from 0 to 1 on the source's scale."),
        described("network_out", pa.float64(), "Average traffic sent, from 0 to 1 on the source's scale."),
        described("load_1", pa.float64(), "The Linux load average over 1 minute."),
        described("load_5", pa.float64(), "The Linux load average over 5 minutes."),
        described("load_15", pa.float64(), "The Linux load average over 15 minutes."),
        described("cpi_peak", pa.float64(), "The highest cycles per instruction in the window."),
        described("mai_peak", pa.float64(), "The highest memory accesses per instruction in the window."),
        described("disk_capacity", pa.float64(), "The machine's local disk."),
        described("failure_domain", pa.string(), "The machine's failure domains, with a slash between levels."),
        described("instances", pa.int32(), "How many instances the source's task has, each of which has the request."),
        described("try_number", pa.int32(), "Which try of the task this run is, from 1, if the source counts them."),
        described("task_type", pa.string(), "The source's own class of task."),
        described("cpu_set", pa.string(), "The processors that the task is bound to, as the source wrote them."),
        described("arrived_us", pa.int64(), "In the stream by machine, the cluster's clock if it is not `time_us`."),
        described("machines", pa.string(), "All machines of the run, separated by commas. `machine` is the first."),
    ]
)

_SAMPLED = ("samples", "disk_share", "memory_bandwidth", "network_in", "network_out", "load_1", "load_5", "load_15")
_EVENT = ("time_us", "before_trace", "late", "type", "missing_type")
_WORK = ("job", "owner", "priority", "tier", "scheduling_class", "alloc_set", "alloc_job", "reason", "exit_code")

FIELDS: dict[Kind, tuple[str, ...]] = {
    Kind.TASK: (
        *_EVENT,
        *_WORK,
        *("task", "machine", "program", "alloc_task", "cpu_request", "memory_request", "disk_request"),
        *("cpu_limit", "memory_limit", "different_machines", "constraints", "replaces"),
        *("instances", "try_number", "task_type", "cpu_set", "machines"),
    ),
    Kind.JOB: (
        *_EVENT,
        *_WORK,
        *("job_name", "program", "parent_job", "start_after", "max_per_machine", "max_per_switch"),
        *("vertical_scaling", "scheduler", "labels"),
    ),
    Kind.USAGE: (
        *("time_us", "start_us", "late", "cut_short", "job", "task", "machine", "owner"),
        *("alloc_set", "alloc_job", "alloc_task", *MEASURES, "unmapped_page_cache", "disk_io_avg", "disk_io_peak"),
        *("disk_used", "cpu_sample", "sample_rate", "peaks_summed", "cpu_distribution", "cpu_tail_distribution"),
        *(*_SAMPLED, "cpi_peak", "mai_peak"),
    ),
    Kind.MACHINE_USAGE: (
        *("time_us", "start_us", "late", "machine", "cpu_share", "cpu_share_peak", "memory_share"),
        *("memory_share_peak", "mai", "disk_io_avg", "disk_io_peak", *_SAMPLED),
    ),
    Kind.MACHINE: (
        *(*_EVENT, "machine", "platform", "switch", "cpu_capacity", "memory_capacity"),
        *("reason", "disk_capacity", "failure_domain"),
    ),
    Kind.ATTRIBUTE: ("time_us", "before_trace", "late", "machine", "attribute", "value", "deleted"),
    Kind.REJECT: ("source", "position", "reason", "raw"),
}
"""The fields that each kind of record can hold, besides `kind`, `seq` and `family`. A reject's `time_us` is 0."""

REQUIRED: dict[Kind, tuple[str, ...]] = {
    Kind.TASK: ("time_us", "type", "job", "task"),
    Kind.JOB: ("time_us", "type", "job"),
    Kind.USAGE: ("time_us", "start_us", "job", "task"),
    Kind.MACHINE_USAGE: ("time_us", "start_us", "machine"),
    Kind.MACHINE: ("time_us", "machine"),
    Kind.ATTRIBUTE: ("time_us", "machine", "attribute"),
    Kind.REJECT: ("source", "position", "reason"),
}


def column(records: pa.Table, name: str) -> pa.Array:
    """Returns one field of `records` as a contiguous array, all null if the column is left out."""
    if (index := records.schema.get_field_index(name)) >= 0:
        return contiguous(records.column(index))
    return pa.nulls(records.num_rows, RECORD.field(name).type)


def contiguous(values: pa.ChunkedArray) -> pa.Array:
    """Unlike `combine_chunks`, copies nothing if there is one chunk."""
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def conformed(records: pa.Table, schema: pa.Schema) -> pa.Table:
    """Returns the records with exactly the schema's columns, each of them contiguous."""
    return pa.table([column(records, name) for name in schema.names], schema)


def without_empty(records: pa.Table) -> pa.Table:
    """Leaves out the columns that are all null, which cost as much to copy as any. An empty table keeps all."""
    kept = [index for index, values in enumerate(records.columns) if values.null_count < max(len(values), 1)]
    return records.select(kept)


def taken(records: pa.Table, rows: np.ndarray) -> pa.Table:
    """Like `Table.take`, which checks the rows again for each column. They must be within the table."""
    return pc.take(records, rows, boundscheck=False)


def concat(tables: list[pa.Table]) -> pa.Table:
    """Joins tables of records end to end, whichever columns each of them has."""
    return pa.concat_tables(tables, promote_options="default")


def distinct_kinds(kinds: np.ndarray) -> list[Kind]:
    return [*map(Kind, np.flatnonzero(np.bincount(kinds)).tolist())]


def moves_clock(records: pa.Table) -> np.ndarray:
    """Marks the records whose time moves the cluster's clock."""
    return _DRIVES.take(records["kind"].to_numpy()) & (records["time_us"].to_numpy() < AFTER_TRACE_US)


def running_clock(records: pa.Table, earlier_us: int = 0) -> np.ndarray:
    """Returns the cluster's clock after each record, given what it was before them."""
    return np.maximum.accumulate(np.maximum(records["time_us"].to_numpy() * moves_clock(records), earlier_us))


def clock_after(records: pa.Table, earlier_us: int = 0) -> int:
    return int(records["time_us"].to_numpy().max(initial=earlier_us, where=moves_clock(records)))


def to_datetime(time_us: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time_us)


def unix_us(moment: datetime) -> int:
    return (moment - to_datetime(0)) // timedelta(microseconds=1)
