"""Alibaba's cluster trace of 2018 (cluster-trace-v2018)."""

from dataclasses import replace
from datetime import datetime

import pyarrow.compute as pc

from records.codes import EventType, Kind
from replay.formats import alibaba, alibaba_batch, alibaba_online
from replay.formats.alibaba import COUNT, HUNDREDTHS, PERCENT, PERCENT_OF_REQUEST, PLAIN, TIME, WORD, Queries, Timeline
from replay.formats.cells import NAME
from replay.formats.clock import Clock
from replay.formats.layout import Column, Format, Table
from replay.formats.staging import Stage

_MACHINE = Column("machine_id", "machine", NAME, required=True)
_CONTAINER = Column("container_id", "container", NAME)
_TIME = Column("time_stamp", "at_us", TIME, ("time",), required=True)
_STATUS = Column("status", "status", WORD)
_DOMAIN = replace(NAME, tidy=lambda names: pc.replace_substring_regex(names, r"^(\d+)[.,]0$", r"\1"))
"""In a column with gaps, pandas writes 17 as 17.0."""
_BANDWIDTH = Column("mem_gps", "memory_bandwidth", PERCENT)
_TRAFFIC = (
    Column("mpki", "mai", alibaba.PER_THOUSAND, ("mkpi",)),
    Column("net_in", "network_in", PERCENT),
    Column("net_out", "network_out", PERCENT),
    Column("disk_io_percent", "disk_io_avg", PERCENT, ("disk usage percent",)),
)
_RUN = (
    Column("task_type", "task_type", NAME),
    Column("status", "status", alibaba_batch.STATUS, required=True),
    Column("start_time", "at_us", TIME, ("start",), required=True),
    Column("end_time", "end_us", TIME, ("end",)),
)

_MACHINE_META = (
    *(_MACHINE, _TIME),
    Column("failure_domain_1", "domain_1", _DOMAIN, ("disaster level 1",)),
    Column("failure_domain_2", "domain_2", _DOMAIN, ("disaster level 2",)),
    Column("cpu_num", "cpu_capacity", PLAIN),
    Column("mem_size", "memory_capacity", PERCENT),
    _STATUS,
)
_MACHINE_USAGE = (
    *(_MACHINE, _TIME),
    Column("cpu_util_percent", "cpu", PERCENT),
    Column("mem_util_percent", "memory", PERCENT),
    *(_BANDWIDTH, *_TRAFFIC),
)
_CONTAINER_META = (
    *(_CONTAINER, _MACHINE, _TIME),
    Column("app_du", "job", NAME, ("app", "deploy unit")),
    _STATUS,
    Column("cpu_request", "cpu_request", HUNDREDTHS),
    Column("cpu_limit", "cpu_limit", HUNDREDTHS),
    Column("mem_size", "memory_request", PERCENT),
)
_CONTAINER_USAGE = (
    *(_CONTAINER, _MACHINE, _TIME),
    Column("cpu_util_percent", "cpu", PERCENT_OF_REQUEST),
    Column("mem_util_percent", "memory", PERCENT_OF_REQUEST),
    Column("cpi", "cpi", alibaba.CPI),
    *(_BANDWIDTH, *_TRAFFIC),
)
_BATCH_TASK = (
    Column("task_name", "task", NAME, required=True),
    Column("instance_num", "instances", COUNT, ("inst num",)),
    Column("job_name", "job", NAME, required=True),
    *_RUN,
    Column("plan_cpu", "cpu_request", HUNDREDTHS),
    Column("plan_mem", "memory_request", PERCENT),
)
_BATCH_INSTANCE = (
    Column("instance_name", "instance", NAME, ("inst name",)),
    Column("task_name", "task", NAME),
    Column("job_name", "job", NAME),
    *_RUN,
    Column("machine_id", "machine", NAME),
    Column("seq_no", "try_number", COUNT),
    Column("total_seq_no", "tries", COUNT),
    Column("cpu_avg", "cpu_avg", HUNDREDTHS),
    Column("cpu_max", "cpu_peak", HUNDREDTHS),
    Column("mem_avg", "memory_avg", PERCENT),
    Column("mem_max", "memory_peak", PERCENT),
)

_MACHINE_SAMPLES = Table("machine_usage", _MACHINE_USAGE, {}, widths=(9,), staged=True)
_CONTAINER_SAMPLES = Table("container_usage", _CONTAINER_USAGE, {}, widths=(11,), staged=True, note=alibaba_online.NOTE)

_NAMED = "coalesce(container, 'unnamed@' || machine)"
"""Rows without a container's id form one steady series on each machine, and hold much of the CPI."""


def _combine(stage: Stage, clock: Clock) -> Queries:
    timeline = Timeline(clock.zero_us, sample_us=1)
    yield (
        Kind.MACHINE,
        f"""SELECT *, {timeline.event("at_us")}, status AS reason,
            nullif(concat_ws('/', domain_1, domain_2), '') AS failure_domain,
            if(row_number() OVER (PARTITION BY machine ORDER BY at_us, ordinal) = 1,
                {EventType.ADD:d}, {EventType.UPDATE:d}) AS type
        FROM machine_meta""",
    )
    yield from alibaba.machine_usage(stage, timeline, _MACHINE_SAMPLES)
    described = f"""
        SELECT * REPLACE ({_NAMED} AS container), coalesce(lower(status) = 'stopped', false) AS stopped,
            nullif(lower(status), 'started') AS reason
        FROM container_meta"""
    yield from alibaba_online.containers(stage, timeline, described, _CONTAINER_SAMPLES, _NAMED, "machine")
    yield from alibaba_batch.batch(stage, timeline, "task_type", "instance")


FORMAT = Format(
    name="alibaba-2018",
    tables=(
        Table("machine_meta", _MACHINE_META, {}, widths=(7,), staged=True),
        _MACHINE_SAMPLES,
        Table("container_meta", _CONTAINER_META, {}, widths=(8,), staged=True),
        _CONTAINER_SAMPLES,
        Table("batch_task", _BATCH_TASK, {}, alibaba_batch.CHECKS, widths=(9,), staged=True),
        Table("batch_instance", _BATCH_INSTANCE, {}, alibaba_batch.INSTANCE_CHECKS, widths=(14,), staged=True),
    ),
    timezone=alibaba.TIMEZONE,
    file_pattern=r"^(machine_(meta|usage)|container_meta)",
    assumed_start=datetime(2018, 1, 1),
    combine=_combine,
)
