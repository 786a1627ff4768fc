"""What the step makes of a frame, and storage writes in one transaction."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

import pyarrow as pa

from records.schema import MEASURES, RECORD, concat, described

RISK = described("risk", pa.float32(), "The probability that the run ends in fail or lost.")
KNN_OUTCOME = described("knn_outcome", pa.int8(), "How most similar past runs ended: fail, finish or other.")
RUN = described("run", pa.int64(), "The `seq` of the start of the run that the record belongs to, if it was seen.")
FORECASTS = [described(f"next_{name}", pa.float32(), f"Forecast of the next window's {name}.") for name in MEASURES]

DERIVED = pa.schema(
    [
        RUN,
        described("last_window", pa.int64(), "For an end event, the `seq` of its run's latest window so far."),
        described(
            "memory_ratio", pa.float32(), "Average over assigned memory (over the request, if none is assigned)."
        ),
        described("memory_class", pa.int16(), "The decile of memory_ratio: 1 is below 0.1, 10 is 0.9 and above."),
        RISK,
        KNN_OUTCOME,
        *FORECASTS,
        described("memory_bound", pa.float32(), "95% upper bound on peak memory over the next 6 windows."),
    ]
)
"""Columns that the step adds to records. Starts of tasks and jobs, and windows, have a risk."""

MEETINGS = pa.schema(
    [
        *(RECORD.field(name) for name in ("job", "task", "time_us")),
        described("event", pa.int64(), "The `seq` of a task event; `time_us` is the window's end."),
        described("usage", pa.int64(), "The `seq` of the window that contains it, which overrides `last_window`."),
    ]
)
"""Events that have met their window. An event is listed at most once."""

RESCORES = pa.schema([*(RECORD.field(name) for name in ("job", "task", "time_us")), RUN, RISK, KNN_OUTCOME])
"""Running tasks scored again because their siblings failed."""

KILLERS = pa.schema(
    [
        *(RECORD.field(name) for name in ("job", "task", "time_us")),
        described("failures", pa.int32(), "How often the task had failed when it was flagged."),
    ]
)
"""Tasks recognised as crash-looping. Storage keeps a task's first flag."""

TIE = described("tie", pa.int64(), "A hash of the ids. Among equal risks, the lowest comes first.")
RISKIEST = pa.schema([*(RECORD.field(name) for name in ("job", "task", "time_us")), RISK, TIE])
"""Running tasks with their latest risk and its time."""

EXAMPLES = pa.schema(
    [
        described("head", pa.int16(), "Which model learns from the example."),
        described("subject", pa.int64(), "Hash of the ids of what will be labelled: a run, a job or a task."),
        *(RECORD.field(name) for name in ("time_us", "job", "task")),
        described("weight", pa.float32(), "One over the chance that the example had of being sampled."),
        described("inputs", pa.binary(), "What the model saw, as little-endian float32."),
    ]
)
"""A sample of what was scored, to learn from."""

LABELS = pa.schema(
    [
        EXAMPLES.field("subject"),
        described("labelled_us", pa.int64(), "When the label became known."),
        described("label", pa.int16(), "How the subject turned out."),
    ]
)
"""How the subjects of examples turned out. A subject is listed at most once."""

MACHINE_WINDOW = pa.schema(
    [
        RECORD.field("machine"),
        described("time_us", pa.int64(), "The end of the 5-minute window."),
        described("tasks", pa.int32(), "How many tasks ran on the machine during the window."),
        described("online_tasks", pa.int32(), "How many of them are online."),
        described("measured_tasks", pa.int32(), "How many of them reported usage. The sums cover only these."),
        described("online_cpu", pa.float32(), "CPU that online tasks used, averaged over the window."),
        described("offline_cpu", pa.float32(), "CPU that offline tasks used, averaged over the window."),
        described("online_memory", pa.float32(), "Memory that online tasks used, averaged over the window."),
        described("offline_memory", pa.float32(), "Memory that offline tasks used, averaged over the window."),
        described("cpu_capacity", pa.float32(), "The machine's CPU."),
        described("memory_capacity", pa.float32(), "The machine's memory."),
        RECORD.field("platform"),
        described("judged_tasks", pa.int32(), "How many tasks had both a CPI and a norm to hold it against."),
        described("victims", pa.int32(), "How many of those had a CPI well above their norm."),
        described("slowdown", pa.float32(), "The geometric mean of CPI over norm, among the judged tasks."),
    ]
)
TENANT = pa.schema(
    [
        *(RECORD.field(name) for name in ("job", "task")),
        described("online", pa.bool_(), "True if its scheduling class is 2 or more, or its tier production or above."),
        described("share", pa.float32(), "The part of the window for which it ran, from 0 to 1."),
        described("cpu", pa.float32(), "Its average CPU while it ran; null if it reported no usage."),
        described("memory", pa.float32(), "Its average memory while it ran."),
        described("cpi", pa.float32(), "Its cycles per instruction, leaving out readings below 0.1 or above 50."),
        described("mai", pa.float32(), "Its memory accesses per instruction."),
        described("cpi_norm", pa.float32(), "Its job's usual CPI on this platform, or else its own on this machine."),
        described("cpi_threshold", pa.float32(), "The CPI above which it counts as interfered with."),
        described("last_cpi", pa.float32(), "Its latest CPI before this window."),
        described("predicted_cpi", pa.float32(), "The CPI that was predicted, knowing no CPI of this window."),
        described("interference_score", pa.float32(), "From 0 to 1, knowing no CPI. From 0.5 it says interfered with."),
    ]
)
MACHINE_WINDOWS = pa.schema([*MACHINE_WINDOW, *((f"tenant_{each.name}", pa.list_(each.type)) for each in TENANT)])
"""Who ran on a machine in a window. The lists have an element for each task, and NaN for what is unknown."""


SubjectType = Literal["job", "owner", "machine", "cluster"]


@dataclass(frozen=True)
class AlertChange:
    """One step in an alert's life. `id` is derived from the kind, the subject and the opening, and never changes."""

    id: str
    kind: str
    change: Literal["opened", "worsened", "resolved"]
    time_us: int
    opened_us: int
    subject_type: SubjectType
    subject: str
    job: str | None
    owner: str | None
    severity: Literal["warning", "critical"]
    tasks: int
    summary: str
    evidence: dict[str, Any]
    labels: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Results:
    """`records` is the step's input, row for row, with the columns of `DERIVED` added."""

    records: pa.Table
    meetings: pa.Table = field(default_factory=MEETINGS.empty_table)
    rescores: pa.Table = field(default_factory=RESCORES.empty_table)
    killers: pa.Table = field(default_factory=KILLERS.empty_table)
    examples: pa.Table = field(default_factory=EXAMPLES.empty_table)
    labels: pa.Table = field(default_factory=LABELS.empty_table)
    alerts: list[AlertChange] = field(default_factory=list)
    machine_windows: pa.Table = field(default_factory=MACHINE_WINDOWS.empty_table)


def joined(steps: list[Results]) -> Results:
    """Returns the results of steps that followed one another, as if of one."""
    names = [each.name for each in fields(Results) if each.name != "alerts"]
    tables = {name: concat([getattr(step, name) for step in steps]) for name in names}
    return Results(**tables, alerts=[change for step in steps for change in step.alerts])
