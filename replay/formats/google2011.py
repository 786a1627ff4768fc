"""Google's cluster trace of May 2011 (clusterdata-2011-2)."""

from datetime import UTC, datetime
from functools import partial

from records.codes import EventType, Kind, Tier
from records.schema import SECOND_US
from replay.formats import cells, google
from replay.formats.cells import AMOUNT, FLAG, NAME, RATIO
from replay.formats.layout import Column, Format, Table

ZERO_US = int(datetime(2011, 5, 1, 23, tzinfo=UTC).timestamp()) * SECOND_US - google.LEAD_US

_event = partial(google.event, zero_us=ZERO_US, tiers={0: Tier.FREE, 2: Tier.BATCH, 9: Tier.PRODUCTION})
_TYPES = ("SUBMIT", "SCHEDULE", "EVICT", "FAIL", "FINISH", "KILL", "LOST", "UPDATE_PENDING", "UPDATE_RUNNING")

_TYPE = Column(
    "event type", "type", cells.coded({name: EventType[name] for name in _TYPES}), ("type", "event"), required=True
)
_MISSING = Column(
    "missing info",
    "missing_type",
    cells.numbered("SNAPSHOT_BUT_NO_TRANSITION", "NO_SNAPSHOT_OR_TRANSITION", "EXISTS_BUT_NO_CREATION"),
    ("missing", "missing type"),
)
_JOB = Column("job ID", "job", cells.numeric_id(), ("job",), required=True)
_TASK = Column("task index", "task", cells.numeric_id(), ("task", "task ID", "task idx"), required=True)
_ATTRIBUTE = Column("attribute name", "attribute", NAME, ("attribute",), required=True)
_VALUE = Column("attribute value", "value", NAME)

_JOB_EVENTS = (
    *(google.TIME, _MISSING, _JOB, _TYPE, google.USER, google.SCHEDULING_CLASS),
    Column("job name", "job_name", NAME),
    Column("logical job name", "program", NAME, ("logical name",)),
)
_TASK_EVENTS = (
    *(google.TIME, _MISSING, _JOB, _TASK, google.MACHINE, _TYPE, google.USER, google.SCHEDULING_CLASS),
    google.PRIORITY,
    Column("CPU request", "cpu_request", AMOUNT, ("cpu", "cpu req", "resource request for CPU cores")),
    Column("memory request", "memory_request", AMOUNT, ("memory", "mem request", "resource request for RAM")),
    Column(
        "disk space request", "disk_request", AMOUNT, ("disk", "disk request", "resource request for local disk space")
    ),
    Column(
        "different machines restriction",
        "different_machines",
        FLAG,
        ("different machines", "different machine", "different machine constraint"),
    ),
)
_TASK_USAGE = (
    *(google.START_TIME, google.END_TIME, _JOB, _TASK, google.MACHINE),
    Column("CPU rate", "cpu_avg", AMOUNT, ("mean CPU usage rate", "mean CPU usage", "CPU usage")),
    Column("canonical memory usage", "memory_avg", AMOUNT, ("canonical memory", "memory usage")),
    Column("assigned memory usage", "memory_assigned", AMOUNT, ("assigned memory",)),
    Column("unmapped page cache", "unmapped_page_cache", AMOUNT, ("unmapped page cache memory usage",)),
    Column("total page cache", "page_cache", AMOUNT, ("total page cache memory usage", "page cache")),
    Column("maximum memory usage", "memory_peak", AMOUNT, ("max memory", "max memory usage")),
    Column("disk I/O time", "disk_io_avg", AMOUNT, ("mean disk I/O time",)),
    Column("local disk space usage", "disk_used", AMOUNT, ("local disk space", "mean local disk space used")),
    Column("maximum CPU rate", "cpu_peak", AMOUNT, ("max CPU rate", "maximum CPU usage", "max CPU usage", "max CPU")),
    Column("maximum disk IO time", "disk_io_peak", AMOUNT, ("max disk IO time",)),
    Column("cycles per instruction", "cpi", RATIO),
    Column("memory accesses per instruction", "mai", RATIO),
    Column("sample portion", "sample_rate", AMOUNT),
    Column("aggregation type", "peaks_summed", FLAG),
    Column("sampled CPU usage", "cpu_sample", AMOUNT),
)
_MACHINE_TYPES = cells.coded({name: EventType[name] for name in ("ADD", "REMOVE", "UPDATE")})
_MACHINE_EVENTS = (
    *(google.TIME, google.OWN_MACHINE),
    Column("event type", "type", _MACHINE_TYPES, ("type", "event")),
    Column("platform ID", "platform", NAME),
    Column("CPUs", "cpu_capacity", AMOUNT, ("cpu", "capacity CPU")),
    Column("memory", "memory_capacity", AMOUNT, ("capacity memory",)),
)
_MACHINE_ATTRIBUTES = (
    google.TIME,
    google.OWN_MACHINE,
    _ATTRIBUTE,
    _VALUE,
    Column("attribute deleted", "deleted", FLAG),
)
_OPERATORS = cells.numbered("EQUAL", "NOT_EQUAL", "LESS_THAN", "GREATER_THAN")
_TASK_CONSTRAINTS = (
    google.TIME,
    _JOB,
    _TASK,
    Column("comparison operator", "operator", _OPERATORS),
    _ATTRIBUTE,
    _VALUE,
)

FORMAT = Format(
    name="google-2011",
    tables=(
        Table("job_events", _JOB_EVENTS, {Kind.JOB: _event}, widths=(8,)),
        Table("task_events", _TASK_EVENTS, {Kind.TASK: _event}, widths=(13,)),
        Table(
            "task_usage",
            _TASK_USAGE,
            {Kind.USAGE: partial(google.window, zero_us=ZERO_US)},
            google.WINDOW_CHECKS,
            widths=(19, 20),
        ),
        Table("machine_events", _MACHINE_EVENTS, {Kind.MACHINE: _event}, widths=(6,)),
        Table("machine_attributes", _MACHINE_ATTRIBUTES, {Kind.ATTRIBUTE: _event}, widths=(5,)),
        Table("task_constraints", _TASK_CONSTRAINTS, {}, widths=(6,)),
    ),
    zero_us=ZERO_US,
    timezone="America/New_York",
    file_pattern=r"part-\d{5}-of-\d{5}",
    in_order=True,
)
