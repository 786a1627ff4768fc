"""Google's cluster traces of May 2019 (clusterdata_2019_a to _h). A collection is a job, an instance a task."""

from datetime import UTC, datetime

from records.codes import EventType, Kind, Tier
from records.schema import SECOND_US
from replay.formats import cells, google
from replay.formats.cells import AMOUNT, AMOUNTS, NAME, RATIO
from replay.formats.layout import Column, Format, Table, Values

ZERO_US = int(datetime(2019, 5, 1, 7, tzinfo=UTC).timestamp()) * SECOND_US - google.LEAD_US

_TIERS = {0: Tier.FREE, 100: Tier.BATCH, 116: Tier.MID, 120: Tier.PRODUCTION, 360: Tier.MONITORING}


def event(values: Values) -> Values:
    return google.event(_hosted(values), ZERO_US, _TIERS)


def window(values: Values) -> Values:
    return google.window(_hosted(values), ZERO_US)


def _hosted(values: Values) -> Values:
    """Outside an alloc set, the index of the alloc instance means nothing."""
    if "alloc_task" not in values:
        return values
    return values | {"alloc_task": cells.only(values["alloc_task"], values["alloc_job"].is_valid())}


_TYPES = cells.coded({member.name: member for member in EventType if member < EventType.ADD})
_MISSING_TYPES = cells.numbered(
    *("MISSING_TYPE_NONE", "SNAPSHOT_BUT_NO_TRANSITION", "NO_SNAPSHOT_OR_TRANSITION", "EXISTS_BUT_NO_CREATION"),
    *("TRANSITION_MISSING_STEP", "TOO_MANY_EVENTS"),
)
_SCALINGS = cells.numbered(
    *(f"VERTICAL_SCALING_{name}" for name in ("SETTING_UNKNOWN", "OFF", "CONSTRAINED", "FULLY_AUTOMATED"))
)
_COUNT = cells.whole(0, 2**31 - 1)

_JOB = Column("collection_id", "job", cells.numeric_id(), required=True)
_TASK = Column("instance_index", "task", cells.numeric_id(), required=True)
_ALLOC_SET = Column("collection_type", "alloc_set", cells.coded({"JOB": False, "ALLOC_SET": True}))
_ALLOC_JOB = Column("alloc_collection_id", "alloc_job", cells.numeric_id(none=0))
_ALLOC_TASK = Column("alloc_instance_index", "alloc_task", cells.numeric_id(lowest=-1, none=-1))
_EVENT = (
    google.TIME,
    Column("type", "type", _TYPES, ("event type",), required=True),
    *(_JOB, google.SCHEDULING_CLASS, Column("missing_type", "missing_type", _MISSING_TYPES)),
    *(_ALLOC_SET, google.PRIORITY, _ALLOC_JOB),
)

COLLECTION_EVENTS = (
    *(*_EVENT, google.USER),
    Column("collection_name", "job_name", NAME),
    Column("collection_logical_name", "program", NAME),
    Column("parent_collection_id", "parent_job", cells.numeric_id(none=0)),
    Column("start_after_collection_ids", "start_after", cells.ID_LIST),
    Column("max_per_machine", "max_per_machine", _COUNT),
    Column("max_per_switch", "max_per_switch", _COUNT),
    Column("vertical_scaling", "vertical_scaling", _SCALINGS),
    Column("scheduler", "scheduler", cells.numbered("SCHEDULER_DEFAULT", "SCHEDULER_BATCH")),
)
INSTANCE_EVENTS = (
    *(*_EVENT, _TASK, google.MACHINE, _ALLOC_TASK),
    Column("resource_request.cpus", "cpu_request", AMOUNT, ("cpus", "cpu", "requested cpu")),
    Column("resource_request.memory", "memory_request", AMOUNT, ("memory", "requested memory")),
    Column("constraint", "constraints", cells.LISTING),
)
INSTANCE_USAGE = (
    *(google.START_TIME, google.END_TIME, _JOB, _TASK, google.MACHINE, _ALLOC_JOB, _ALLOC_TASK, _ALLOC_SET),
    Column("average_usage.cpus", "cpu_avg", AMOUNT, ("avg cpu", "average cpu")),
    Column("average_usage.memory", "memory_avg", AMOUNT, ("avg memory", "average memory")),
    Column("maximum_usage.cpus", "cpu_peak", AMOUNT, ("max cpu", "maximum cpu")),
    Column("maximum_usage.memory", "memory_peak", AMOUNT, ("max memory", "maximum memory")),
    Column("random_sample_usage.cpus", "cpu_sample", AMOUNT),
    Column("random_sample_usage.memory", "memory_sample", AMOUNT),
    Column("assigned_memory", "memory_assigned", AMOUNT),
    Column("page_cache_memory", "page_cache", AMOUNT),
    Column("cycles_per_instruction", "cpi", RATIO),
    Column("memory_accesses_per_instruction", "mai", RATIO),
    Column("sample_rate", "sample_rate", AMOUNT),
    Column("cpu_usage_distribution", "cpu_distribution", AMOUNTS),
    Column("tail_cpu_usage_distribution", "cpu_tail_distribution", AMOUNTS),
)
_MACHINE_TYPES = cells.coded(
    {"EVENT_TYPE_UNKNOWN": None, "ADD": EventType.ADD, "REMOVE": EventType.REMOVE, "UPDATE": EventType.UPDATE}
)
_MISSING_REASONS = cells.numbered("MISSING_DATA_REASON_NONE", "SNAPSHOT_BUT_NO_TRANSITION")
_MACHINE_EVENTS = (
    *(google.TIME, google.OWN_MACHINE),
    Column("type", "type", _MACHINE_TYPES),
    Column("switch_id", "switch", NAME),
    Column("capacity.cpus", "cpu_capacity", AMOUNT, ("cpus",)),
    Column("capacity.memory", "memory_capacity", AMOUNT, ("memory",)),
    Column("platform_id", "platform", NAME),
    Column("missing_data_reason", "missing_type", _MISSING_REASONS),
)
_MACHINE_ATTRIBUTES = (
    *(google.TIME, google.OWN_MACHINE),
    Column("name", "attribute", NAME, required=True),
    Column("value", "value", NAME),
    Column("deleted", "deleted", cells.FLAG),
)

# CSV cannot hold lists, so exports often leave out the last columns.
FORMAT = Format(
    name="google-2019",
    tables=(
        Table("collection_events", COLLECTION_EVENTS, {Kind.JOB: event}, widths=(17,)),
        Table("instance_events", INSTANCE_EVENTS, {Kind.TASK: event}, widths=(13, 14)),
        Table("instance_usage", INSTANCE_USAGE, {Kind.USAGE: window}, google.WINDOW_CHECKS, widths=(19, 21)),
        Table("machine_events", _MACHINE_EVENTS, {Kind.MACHINE: event}, widths=(8,)),
        Table("machine_attributes", _MACHINE_ATTRIBUTES, {Kind.ATTRIBUTE: event}, widths=(5,)),
    ),
    zero_us=ZERO_US,
    timezone="America/Los_Angeles",
    file_pattern=r"-\d{12}\.",
)
