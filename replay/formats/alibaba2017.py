"""Alibaba's cluster trace of August 2017 (cluster-trace-v2017)."""

from datetime import datetime

from records.codes import EventType, Kind
from replay.formats import alibaba, alibaba_batch, alibaba_online, cells
from replay.formats.alibaba import COUNT, CPI, PER_THOUSAND, PERCENT, PERCENT_OF_REQUEST, PLAIN, TIME, Queries, Timeline
from replay.formats.clock import Clock
from replay.formats.layout import Column, Format, Table
from replay.formats.staging import Stage

_ID = cells.numeric_id()
_SHARE = alibaba.measure(1, invalid=(-1, 101))
_SERVER_EVENTS = {"add": EventType.ADD, "softerror": EventType.UPDATE, "harderror": EventType.REMOVE}
_CONTAINER_EVENTS = {"Create": EventType.SCHEDULE, "Remove": EventType.KILL}

_TIME = Column("timestamp", "at_us", TIME, ("ts", "time"), required=True)
_MACHINE = Column("machineID", "machine", _ID, required=True)
_HOST = Column("machineID", "machine", _ID)
_CONTAINER = Column("instance_id", "container", _ID, ("container id", "online instance id"), required=True)
_STATUS = Column("status", "status", alibaba_batch.STATUS, required=True)
_LOADS = tuple(Column(f"load{minutes}", f"load_{minutes}", PLAIN) for minutes in (1, 5, 15))

_SERVER_EVENT = (
    *(_TIME, _MACHINE),
    Column("event type", "type", alibaba.worded(_SERVER_EVENTS), required=True),
    Column("event detail", "detail", cells.NAME),
    Column("capacity:CPU", "cpus", PLAIN, ("number of cpus",)),
    Column("capacity:memory", "memory", _SHARE, ("normalized memory",)),
    Column("capacity:disk", "disk", _SHARE, ("normalized disk space",)),
)
_SERVER_USAGE = (
    *(_TIME, _MACHINE),
    Column("util:CPU", "cpu", PERCENT, ("cpu util",)),
    Column("util:memory", "memory", PERCENT, ("mem util",)),
    Column("util:disk", "disk_share", PERCENT, ("disk util",)),
    *_LOADS,
)
_CONTAINER_EVENT = (
    _TIME,
    Column("event", "type", alibaba.worded(_CONTAINER_EVENTS), ("event type",), required=True),
    *(_CONTAINER, _HOST),
    Column("plan_cpu", "cpu_request", PLAIN),
    Column("plan_mem", "memory_request", _SHARE),
    Column("plan_disk", "disk_request", _SHARE),
    Column("cpuset", "cpu_set", cells.LISTING),
)
_CONTAINER_USAGE = (
    *(_TIME, _CONTAINER),
    Column("cpu_util", "cpu", PERCENT_OF_REQUEST),
    Column("mem_util", "memory", PERCENT_OF_REQUEST),
    Column("disk_util", "disk_share", PERCENT_OF_REQUEST),
    *_LOADS,
    Column("avg_cpi", "cpi", CPI),
    Column("avg_mpki", "mai", PER_THOUSAND),
    Column("max_cpi", "cpi_peak", CPI),
    Column("max_mpki", "mai_peak", PER_THOUSAND),
)
_BATCH_TASK = (
    Column("create_timestamp", "at_us", TIME, ("task create time",), required=True),
    Column("modify_timestamp", "end_us", TIME, ("task end time",)),
    Column("job_id", "job", _ID, required=True),
    Column("task_id", "task", _ID, required=True),
    Column("instance_num", "instances", COUNT, ("number of instances",)),
    _STATUS,
    Column("plan_cpu", "cpu_request", alibaba.HUNDREDTHS, ("number of cpus requested per instance in the task",)),
    Column("plan_mem", "memory_request", _SHARE, ("normalized memory requested per instance in the task",)),
)
_BATCH_INSTANCE = (
    Column("start_timestamp", "at_us", TIME, required=True),
    Column("end_timestamp", "end_us", TIME),
    Column("job_id", "job", _ID),
    Column("task_id", "task", _ID),
    *(_HOST, _STATUS),
    Column("seq_no", "try_number", COUNT, ("sequence number",)),
    Column("total_seq_no", "tries", COUNT, ("total sequence number",)),
    Column("real_cpu_max", "cpu_peak", PLAIN, ("maximum real cpu number",)),
    Column("real_cpu_avg", "cpu_avg", PLAIN, ("average real cpu number",)),
    Column("real_mem_max", "memory_peak", _SHARE, ("maximum normalized memory usage",)),
    Column("real_mem_avg", "memory_avg", _SHARE, ("average normalized memory usage",)),
)

_MACHINE_SAMPLES = Table("server_usage", _SERVER_USAGE, {}, widths=(8,), staged=True)
_CONTAINER_SAMPLES = Table("container_usage", _CONTAINER_USAGE, {}, widths=(12,), staged=True, note=alibaba_online.NOTE)


def _combine(stage: Stage, clock: Clock) -> Queries:
    # A sample is the average of the five minutes that begin at its time.
    timeline = Timeline(clock.zero_us, sample_us=alibaba.WINDOW_US)
    # An error's row gives 0 for each capacity, although the machine's work goes on.
    capacities = ", ".join(
        f"last_value(nullif({given}, 0) IGNORE NULLS) OVER life AS {resource}_capacity"
        for resource, given in (("cpu", "cpus"), ("memory", "memory"), ("disk", "disk"))
    )
    errors = " ".join(f"WHEN {code:d} THEN '{name}'" for name, code in _SERVER_EVENTS.items() if name != "add")
    yield (
        Kind.MACHINE,
        f"""SELECT machine, type, {timeline.event("at_us")}, {capacities},
            nullif(concat_ws(': ', CASE type {errors} END, detail), '') AS reason
        FROM server_event WINDOW life AS (PARTITION BY machine ORDER BY at_us, ordinal)""",
    )
    yield from alibaba.machine_usage(stage, timeline, _MACHINE_SAMPLES)
    described = f"SELECT * EXCLUDE (type), type = {EventType.KILL:d} AS stopped, NULL::TEXT AS job FROM container_event"
    yield from alibaba_online.containers(stage, timeline, described, _CONTAINER_SAMPLES, "container", "NULL::TEXT")
    yield from alibaba_batch.batch(stage, timeline, "NULL::TEXT", "NULL")


FORMAT = Format(
    name="alibaba-2017",
    tables=(
        Table("server_event", _SERVER_EVENT, {}, widths=(7,), staged=True),
        _MACHINE_SAMPLES,
        Table("container_event", _CONTAINER_EVENT, {}, widths=(8,), staged=True),
        _CONTAINER_SAMPLES,
        Table("batch_task", _BATCH_TASK, {}, alibaba_batch.CHECKS, widths=(8,), staged=True),
        Table("batch_instance", _BATCH_INSTANCE, {}, alibaba_batch.INSTANCE_CHECKS, widths=(12,), staged=True),
    ),
    timezone=alibaba.TIMEZONE,
    file_pattern=r"^(server_|container_event)",
    assumed_start=datetime(2017, 8, 1),
    combine=_combine,
)
