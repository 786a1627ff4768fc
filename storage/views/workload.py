"""Views of what a cluster is asked to run: its jobs, their tasks, and their events."""

from records.codes import ENDS, Kind
from storage.aggregate_tables import EVENTS, JOB_TASKS, RESOURCES
from storage.views.definition import Column, named
from storage.views.job_profiles import JOB_PROFILES, PROFILES, SCOPE, SETTINGS, TIER
from storage.views.sums import FAILED, entries, pick, proportion, ratio, tier_name, total, type_name, view

_EVENT_COLUMNS = (
    Column("scope", named("kind::int", Kind), "job or task."),
    Column("type", type_name("type"), "What happened."),
    Column("tier", tier_name("tier"), "The event's band of priority; null if it has none."),
    total("count", "count", "How many events."),
)

EVENT_COUNTS = view(
    "event_counts",
    "One row per day, scope, type and tier: how many events there were.",
    f"{entries(EVENTS)} t GROUP BY cluster, t.day, kind, t.type, t.tier",
    Column("day", "'epoch'::date + day::int", "The UTC day; null for events from before or after the trace."),
    *_EVENT_COLUMNS,
)

EVENT_TOTALS = view(
    "event_totals",
    "One row per scope, type and tier: how many events there were in all.",
    f"{entries(EVENTS)} t GROUP BY cluster, kind, t.type, t.tier",
    *_EVENT_COLUMNS,
)


def _share(name: str, part: str, whole: str, meaning: str) -> list[Column]:
    count = total(name, part, f"How many {meaning}.")
    return [count, Column(f"{name}_share", ratio(count.sql, whole), f"The share of {meaning}.")]


WORKLOAD = view(
    "workload",
    "One row for jobs and one for alloc sets: how many collections and instances there are, and of what sort.",
    f"{PROFILES} t GROUP BY 1, 2",
    SCOPE,
    Column("collections", "count(*)", "How many jobs, or alloc sets."),
    total("instances", "tasks", "How many tasks, or alloc instances, they have. Each counts once."),
    *_share("with_parent", "has_parent::int", "count(*)", "collections that name a parent"),
    *_share("hosted", "hosted::int", "count(*)", "collections that live in an alloc set"),
    *_share("scheduled", "scheduled::int", "count(*)", "collections that have been on a machine"),
    *_share("instances_hosted", "tasks_hosted", "sum(tasks)", "instances that live in an alloc set"),
    *_share("instances_scheduled", "tasks_scheduled", "sum(tasks)", "instances that have been on a machine"),
)

_SCALING = pick("vertical_scaling", ("unknown", "off", "constrained", "automated"))
_SETTINGS = ", ".join(f"('{name}', {_SCALING if name == 'vertical_scaling' else name}::text)" for name in SETTINGS)

JOB_SETTINGS = view(
    "job_settings",
    "One row per placement or scaling setting and value: how many collections have it.",
    f"{PROFILES} t, LATERAL (VALUES {_SETTINGS}) s(setting, value) GROUP BY cluster, setting, value",
    Column("setting", "setting", "max_per_machine, max_per_switch or vertical_scaling."),
    Column("value", "value", "A number, or unknown, off, constrained or automated; null where it is not set."),
    Column("collections", "count(*)", "How many jobs and alloc sets have this value."),
    Column("share", ratio("count(*)", "sum(count(*)) OVER (PARTITION BY cluster, setting)"), "Their share of all."),
)

_SIZES = {1: "1", 2: "2-10", 11: "11-100", 101: "101-1,000", 1001: "1,001-10,000", 10001: "over 10,000"}
_SIZE = f"width_bucket(tasks, ARRAY{[*_SIZES]}::bigint[])"

JOB_SIZES = view(
    "job_sizes",
    "One row per scope and bin of size: how many collections have that many tasks. Those with none are left out.",
    f"""(SELECT *, {SCOPE.sql} AS scope, {_SIZE} AS bin FROM {PROFILES} p WHERE tasks > 0) t
    GROUP BY cluster, scope, bin""",
    Column("scope", "scope", SCOPE.meaning),
    Column("size", pick("bin - 1", (*_SIZES.values(),)), "The bin: 1, 2-10, 11-100, and so on to over 10,000."),
    Column("min_tasks", f"(ARRAY{[*_SIZES]})[bin]", "The bin's smallest size, to sort by."),
    Column("collections", "count(*)", "How many jobs, or alloc sets."),
    total("instances", "tasks", "How many tasks, or alloc instances, they have together."),
    Column("share", ratio("count(*)", "sum(count(*)) OVER (PARTITION BY cluster, scope)"), "Their share of the scope."),
)

JOB_OUTCOMES = view(
    "job_outcomes",
    "One row per scope and tier: how its collections have ended.",
    f"{PROFILES} t GROUP BY 1, 2, 3",
    SCOPE,
    TIER,
    Column("collections", "count(*)", "How many jobs, or alloc sets."),
    total("instances", "tasks", "How many tasks, or alloc instances, they have together."),
    *(
        total(f"ended_{end.name.lower()}", "1", f"How many ended in {end.name.lower()}.", f"outcome = {int(end)}")
        for end in ENDS
    ),
    total("unfinished", "1", "How many have no end yet.", "outcome IS NULL"),
    *proportion(
        "failure_ratio",
        f"count(*) FILTER (WHERE outcome IN {FAILED})",
        "count(outcome)",
        "The share of those that ended which failed or were lost.",
    ),
)

_PARTS = [f"{resource}_{part}" for resource in RESOURCES for part in ("known", "zero")]

ZERO_REQUESTS = view(
    "zero_requests",
    "One row per resource: how many tasks asked for none of it in their first event. Alloc instances are left out.",
    f"""(
        SELECT cluster, {", ".join(f"sum({name}) AS {name}" for name in ("tasks", *_PARTS))}
        FROM {entries(JOB_TASKS, "alloc_set", "tasks", *_PARTS)} e WHERE alloc_set = 0 GROUP BY cluster
    ) t, LATERAL (VALUES {", ".join(f"('{r}', {r}_known, {r}_zero)" for r in RESOURCES)}) r(resource, known, zero)""",
    Column("resource", "resource", "cpu, memory or disk."),
    Column("tasks", "tasks::bigint", "How many tasks there are."),
    Column("missing", "(tasks - known)::bigint", "How many have no request on record."),
    Column("zero", "zero::bigint", "How many asked for 0."),
    Column("zero_share", ratio("zero", "known"), "The share of the known requests that are 0."),
)

VIEWS = [EVENT_COUNTS, EVENT_TOTALS, JOB_PROFILES, WORKLOAD, JOB_SETTINGS, JOB_SIZES, JOB_OUTCOMES, ZERO_REQUESTS]
