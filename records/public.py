"""The JSON records that any producer may send. Validation, the JSON Schema and the docs all come from these types."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from records.codes import EventType, Tier
from records.frames import MAX_ID_BYTES

DEFAULT_CLUSTER = "default"
MAX_RECORD_BYTES = 64 << 10
MAX_CLUSTER_LENGTH = 100
MOST_LABELS = 32
EARLIEST_S = int(datetime(2000, 1, 1, tzinfo=UTC).timestamp())
LATEST_S = int(datetime(2200, 1, 1, tzinfo=UTC).timestamp())


def _text(**limits: Any) -> Any:
    """Intake looks for NUL in whole columns, which is far quicker than matching the pattern once a field."""
    return Annotated[str, Meta(**limits, extra_json_schema={"pattern": r"^[^\u0000]*$"})]


def _about(description: str) -> Meta:
    return Meta(description=description)


def _names(codes: Any) -> Any:
    return Literal[tuple(code.name.lower() for code in codes)]


Text: Any = _text()
Name: Any = _text(max_length=MAX_ID_BYTES)
Id: Any = _text(min_length=1, max_length=MAX_ID_BYTES) | int
ClusterName: Any = _text(min_length=1, max_length=MAX_CLUSTER_LENGTH)
Labels = Annotated[dict[str, str], Meta(max_length=MOST_LABELS)]
Time = Annotated[datetime, Meta(tz=True)] | Annotated[float, Meta(ge=EARLIEST_S, le=LATEST_S)]
Amount = Annotated[float, Meta(ge=0, le=1e18)]
Share = Annotated[float, Meta(ge=0, le=1)]
Int32 = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
SchedulingClass = Annotated[int, Meta(ge=0, le=3)]
WorkEventType: Any = _names(code for code in EventType if code < EventType.ADD)
MachineEventType: Any = _names(code for code in EventType if code >= EventType.ADD)
TierName: Any = _names(Tier)


class Record(Struct, tag_field="kind", kw_only=True, omit_defaults=True, gc=False):
    time: Annotated[Time, _about("When it happened: RFC 3339 with a zone, or Unix seconds. For usage, the end.")]
    cluster: Annotated[ClusterName, _about("The cluster's name. Its first record creates it.")] = DEFAULT_CLUSTER
    id: Annotated[Name | int | None, _about("Tells apart two records that are otherwise the same. Not stored.")] = None


class OfJob(Record, kw_only=True):
    job: Annotated[Id, _about("The job's id.")]
    owner: Annotated[Name | int | None, _about("Its user or namespace. Give it in the job's first record.")] = None


class WorkEvent(OfJob, kw_only=True):
    type: Annotated[WorkEventType, _about("`schedule` starts a run. `fail` and `lost` are failures.")]
    program: Annotated[Name | None, _about("A name that all runs of the same program share.")] = None
    priority: Annotated[Int32 | None, _about("On the source's own scale; higher is more important.")] = None
    tier: Annotated[TierName | None, _about("The band of priority.")] = None
    scheduling_class: Annotated[SchedulingClass | None, _about("Sensitivity to latency, from 0 (none) to 3.")] = None
    reason: Annotated[Text | None, _about("Why it happened, such as `OOMKilled`.")] = None
    exit_code: Annotated[Int32 | None, _about("The process's exit code.")] = None
    before_trace: Annotated[bool | None, _about("True if it really happened at some time before `time`.")] = None


class TaskEvent(WorkEvent, tag="task", kw_only=True):
    """Something happened to one task of a job."""

    task: Annotated[Id, _about("The task's id within its job. It stays the same when the task is restarted.")]
    machine: Annotated[Name | int | None, _about("The machine that it runs on.")] = None
    cpu_request: Annotated[Amount | None, _about("Cores asked for.")] = None
    memory_request: Annotated[Amount | None, _about("Bytes of memory asked for.")] = None
    disk_request: Annotated[Amount | None, _about("Bytes of local disk asked for.")] = None
    cpu_limit: Annotated[Amount | None, _about("Cores above which it is throttled.")] = None
    memory_limit: Annotated[Amount | None, _about("Bytes of memory above which it is killed. 0 is no limit.")] = None
    replaces: Annotated[Name | int | None, _about("An ended task of the job, whose history this one takes.")] = None
    machines: Annotated[Text | None, _about("All machines of a run that has several, separated by commas.")] = None


class JobEvent(WorkEvent, tag="job", kw_only=True):
    """Something happened to a job as a whole."""

    job_name: Annotated[Name | None, _about("The job's name.")] = None
    parent_job: Annotated[Name | int | None, _about("The job whose end also ends this one.")] = None
    labels: Annotated[Labels | None, _about("Names and values that the job's alerts carry, to route them by.")] = None


class Usage(OfJob, tag="usage", kw_only=True):
    """What one task used during a window of time."""

    task: Annotated[Id, _about("The task's id within its job.")]
    start: Annotated[Time, _about("The window's start: no later than `time`, and at most a year before it.")]
    machine: Annotated[Name | int | None, _about("The machine that it ran on.")] = None
    cut_short: Annotated[bool | None, _about("True if the window ended early because its run ended.")] = None
    cpu_avg: Annotated[Amount | None, _about("Average cores.")] = None
    cpu_peak: Annotated[Amount | None, _about("Peak cores.")] = None
    memory_avg: Annotated[Amount | None, _about("Average bytes of memory.")] = None
    memory_peak: Annotated[Amount | None, _about("Peak bytes of memory.")] = None
    memory_assigned: Annotated[Amount | None, _about("Bytes of memory assigned to the task.")] = None
    page_cache: Annotated[Amount | None, _about("Average bytes of page cache.")] = None
    disk_used: Annotated[Amount | None, _about("Average bytes of local disk.")] = None
    cpi: Annotated[Amount | None, _about("Cycles per instruction.")] = None
    mai: Annotated[Amount | None, _about("Memory accesses per instruction.")] = None


class MachineEvent(Record, tag="machine", kw_only=True):
    """A machine joined the cluster, left it or changed."""

    machine: Annotated[Id, _about("The machine's id.")]
    type: Annotated[MachineEventType, _about("What happened.")]
    platform: Annotated[Name | None, _about("Its microarchitecture or instance type.")] = None
    switch: Annotated[Name | int | None, _about("The network switch that it is attached to.")] = None
    cpu_capacity: Annotated[Amount | None, _about("Its cores.")] = None
    memory_capacity: Annotated[Amount | None, _about("Its bytes of memory.")] = None


class MachineUsage(Record, tag="machine_usage", kw_only=True):
    """What a whole machine used during a window of time, its own system included."""

    machine: Annotated[Id, _about("The machine's id.")]
    start: Annotated[Time, _about("The window's start: no later than `time`, and at most a year before it.")]
    cpu_share: Annotated[Share | None, _about("The average share of its CPU in use.")] = None
    cpu_share_peak: Annotated[Share | None, _about("The highest share of its CPU in use.")] = None
    memory_share: Annotated[Share | None, _about("The average share of its memory in use.")] = None
    memory_share_peak: Annotated[Share | None, _about("The highest share of its memory in use.")] = None
    disk_share: Annotated[Share | None, _about("The share of its disk space in use.")] = None
    memory_bandwidth: Annotated[Share | None, _about("The share of its memory bandwidth in use.")] = None
    network_in: Annotated[Share | None, _about("Traffic received, as a share of its link.")] = None
    network_out: Annotated[Share | None, _about("Traffic sent, as a share of its link.")] = None
    mai: Annotated[Amount | None, _about("Memory accesses per instruction.")] = None
    load_1: Annotated[Amount | None, _about("The Linux load average over 1 minute.")] = None


class Heartbeat(Record, tag="heartbeat", kw_only=True):
    """Moves the cluster's event time, so that alerts resolve while nothing else happens. It is not stored."""


PublicRecord = TaskEvent | JobEvent | Usage | MachineEvent | MachineUsage | Heartbeat
