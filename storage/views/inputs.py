"""Views of the input: events, usage, the two joined, and what was rejected."""

from dataclasses import replace

from records.codes import Kind
from records.schema import AFTER_TRACE_US, FIELDS, MEASURES, RECORD, to_datetime
from storage.tables import RECORD_TABLES
from storage.views.definition import Column, Select, View, cluster, fields

AFTER_TRACE = f"'{to_datetime(AFTER_TRACE_US)}'"
EVENT_KINDS = (Kind.TASK, Kind.JOB, Kind.MACHINE, Kind.ATTRIBUTE)
EVENT_FIELDS = [name for name in RECORD.names if any(name in FIELDS[kind] for kind in EVENT_KINDS)]
USAGE_FIELDS = [name for name in RECORD.names if name in FIELDS[Kind.USAGE]]
MEMORY_FIELDS = ("memory_ratio", "memory_class")


def _events(kind: Kind) -> Select:
    scope = Column("scope", f"'{kind.name.lower()}'::text", "What the event is about: task, job, machine or attribute.")
    after = Column(
        "after_trace", f"e.time = {AFTER_TRACE}", "True if it happened after the trace; time is then 9999-12-31."
    )
    own = [column for name in EVENT_FIELDS for column in fields("e" if name in FIELDS[kind] else None, [name])]
    return Select([cluster("e"), scope, *_inserted(own, "deleted", [after])], f"{RECORD_TABLES[kind].name} e")


def _inserted(columns: list[Column], after: str, others: list[Column]) -> list[Column]:
    """Keeps `others` in their place when records gain fields: a view gains columns only at its end."""
    place = [column.name for column in columns].index(after) + 1
    return [*columns[:place], *others, *columns[place:]]


EVENTS = View("events", "One row per event, as it was read.", [_events(kind) for kind in EVENT_KINDS])

USAGE = View(
    "usage",
    "One row per usage window, as it was read.",
    [
        Select(
            [cluster("u"), *_inserted(fields("u", USAGE_FIELDS), "cpu_tail_distribution", fields("u", MEMORY_FIELDS))],
            "usage u",
        )
    ],
)

MACHINE_USAGE = View(
    "machine_usage",
    "One row per window of a whole machine's usage, as it was read.",
    [Select([cluster("u"), *fields("u", FIELDS[Kind.MACHINE_USAGE])], "machine_usage u")],
)

EVENT_USAGE = View(
    "event_usage",
    "One row per task event, with the usage window that contains it, if any. An end takes its run's last window.",
    [
        Select(
            [
                cluster("e"),
                *fields("e", ["job", "task", "machine", "time_us", "type", "before_trace", "owner", "priority"]),
                *fields("e", ["tier", "scheduling_class", "cpu_request", "memory_request", "disk_request"]),
                replace(fields("u", ["start_us"])[0], name="window_start"),
                Column("window_end", "u.time", "The end of the usage window."),
                *fields("u", [*MEASURES, *MEMORY_FIELDS]),
            ],
            """task_events e
            LEFT JOIN meetings m ON m.cluster = e.cluster AND m.event = e.seq
            LEFT JOIN usage u ON (u.cluster, u.job, u.task) = (e.cluster, e.job, e.task)
                AND u.seq = coalesce(m.usage, e.last_window)""",
        )
    ],
)

REJECTS = View(
    "rejects",
    "One row per record that could not be used.",
    [Select([cluster("r"), *fields("r", FIELDS[Kind.REJECT])], "rejects r")],
)

VIEWS = [EVENTS, USAGE, MACHINE_USAGE, EVENT_USAGE, REJECTS]
