"""One row per job, from its events and from the totals of its tasks. The views that count jobs are built on it."""

from records.codes import EventType
from storage.aggregate_tables import JOB_TASKS, RESOURCES
from storage.views.definition import Column, fields
from storage.views.inputs import AFTER_TRACE
from storage.views.outcomes import END, START
from storage.views.sums import entries, ratio, side_by_side, tier_name, type_name, view

SETTINGS = ("max_per_machine", "max_per_switch", "vertical_scaling")
SCOPE = Column("scope", "CASE WHEN alloc_set THEN 'alloc_set' ELSE 'job' END", "job or alloc_set.")
TIER = Column(
    "tier", tier_name("tier"), "Band of priority: the highest of its events and its tasks' first; null if unknown."
)

_LATEST = f"FILTER (WHERE type = {START} OR type IN {END})"
_SHARED = {name: ("int", f"max({name})") for name in ("priority", "tier", "scheduling_class")}
_FROM_EVENTS = {
    **_SHARED,
    **{name: ("int", f"max({name})") for name in SETTINGS},
    "owner": ("text", "max(owner)"),
    "alloc_set": ("bool", "bool_or(alloc_set)"),
    "has_parent": ("bool", "count(parent_job) > 0"),
    "hosted": ("bool", "count(alloc_job) > 0"),
    "scheduled": ("bool", f"bool_or(type = {START})"),
    "started_before": ("bool", f"bool_or(before_trace) FILTER (WHERE type = {START})"),
    "started_at": ("timestamptz", f"min(time) FILTER (WHERE type = {START})"),
    "latest_at": ("timestamptz", f"nullif(max(time) {_LATEST}, {AFTER_TRACE})"),
    "outcome": ("int", f"nullif((max(ARRAY[date_part('epoch', time), seq, type]) {_LATEST})[3], {START})"),
}
_FROM_TASKS = {
    **_SHARED,
    "alloc_set": ("bool", "max(alloc_set) = 1"),
    "hosted": ("bool", "sum(hosted) > 0"),
    "scheduled": ("bool", "sum(scheduled) > 0"),
    "tasks": ("bigint", "sum(tasks)"),
    "tasks_hosted": ("bigint", "sum(hosted)"),
    "tasks_scheduled": ("bigint", "sum(scheduled)"),
    **{f"{name}_request": ("float8", ratio(f"sum({name}_request)", f"sum({name}_known)")) for name in RESOURCES},
}
_TASK_COLUMNS = [name for name in JOB_TASKS.columns if not name.endswith("_zero")]

PROFILES = side_by_side(
    "job",
    ("job_events GROUP BY cluster, job", _FROM_EVENTS),
    (f"{entries(JOB_TASKS, *_TASK_COLUMNS)} e GROUP BY cluster, job", _FROM_TASKS),
)
_TIMED = "outcome IS NOT NULL AND started_before IS NOT TRUE"
DURATION_S = f"CASE WHEN {_TIMED} THEN date_part('epoch', latest_at - started_at) END"

FINISH = int(EventType.FINISH)

JOB_PROFILES = view(
    "job_profiles",
    "One row per job or alloc set: its size, what it asked for and how it ended.",
    f"{PROFILES} t",
    *fields("t", ["job"]),
    SCOPE,
    Column("owner", "owner", "The user or namespace that the job's own events name."),
    TIER,
    Column("priority", "priority", "The highest priority of its events and its tasks' first."),
    Column("scheduling_class", "scheduling_class", "The highest scheduling class of its events and its tasks' first."),
    Column("outcome", type_name("outcome"), "finish, fail, evict, kill or lost; null while no end has been seen."),
    Column("duration_s", DURATION_S, "Seconds from its first start to its end; null unless both are in the trace."),
    Column("tasks", "coalesce(tasks, 0)", "How many of its tasks have been seen."),
    *(
        Column(f"{name}_request", f"{name}_request", f"The mean of its tasks' first requests for {name}.")
        for name in RESOURCES
    ),
    Column("has_parent", "has_parent IS TRUE", "True if it names a parent job."),
    Column("hosted", "hosted IS TRUE", "True if it, or one of its tasks, lives in an alloc set."),
    Column("scheduled", "scheduled IS TRUE", "True if it, or one of its tasks, has been on a machine."),
    *fields("t", SETTINGS),
)
