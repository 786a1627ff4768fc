"""Views of tasks that fail again and again, against the rest. Alloc instances are left out of all of them."""

from records.codes import EventType
from storage.aggregate_tables import (
    AVERAGED,
    BINS_PER_DECADE,
    JOB_RUNS,
    KILLER_USAGE,
    LAST_WAIT_DECADE,
    RESTART_ENDS,
    RESTARTS,
    TASK_FAILURES,
)
from storage.views.definition import Column
from storage.views.job_profiles import FINISH
from storage.views.sums import (
    FAILED,
    distribution,
    entries,
    pick,
    proportion,
    ranked,
    side_by_side,
    total,
    type_name,
    view,
)

_KILLER = "has failed as often as the policy's killer_failures, 10 by default"
KILLER = Column("killer", "killer = 1", f"True for a task that {_KILLER}.")

FAILURES_PER_TASK = view(
    "failures_per_task",
    "One row per number of failures: how many tasks have failed, or been lost, exactly so often.",
    f"{entries(TASK_FAILURES)} t GROUP BY cluster, t.failures, t.killer HAVING sum(tasks) > 0",
    Column("failures", "failures::int", "How often, from 0 up."),
    KILLER,
    total("tasks", "tasks", "How many tasks."),
)


def _mean(name: str) -> str:
    """Less than a microsecond is what rounding leaves of usage that has moved to the killers."""
    return f"CASE WHEN sum({name}_s) > 5e-7 THEN sum({name}) / sum({name}_s) END"


_HOURS = {"hours": "seconds", "cpu_hours": "cpu_s", "memory_hours": "memory_s"}
_GROUPS = side_by_side(
    "killer",
    (
        f"{entries(TASK_FAILURES)} e GROUP BY cluster, killer",
        {"tasks": ("bigint", "sum(tasks)"), "failures": ("bigint", "sum(tasks * failures)")},
    ),
    (
        f"{entries(JOB_RUNS, 'killer', *JOB_RUNS.sums)} e GROUP BY cluster, killer",
        {"runs": ("bigint", "sum(runs)")} | {name: ("float8", f"sum({sql}) / 3600") for name, sql in _HOURS.items()},
    ),
    (
        f"{entries(KILLER_USAGE)} e GROUP BY cluster, killer",
        {"measured_hours": ("float8", "round(sum(seconds) * 1e6) / 3.6e9")}
        | {name: ("float8", _mean(name)) for name in AVERAGED},
    ),
)

KILLER_USAGE_VIEW = view(
    "killer_usage",
    "One row for killer tasks and one for the rest: how often they failed, and what they held and used.",
    f"{_GROUPS} t WHERE tasks > 0",
    KILLER,
    Column("tasks", "tasks", "How many tasks."),
    Column("failures", "failures", "How often they failed or were lost."),
    Column("runs", "coalesce(runs, 0)", "Their ended runs. Those up to the one that made a killer count for the rest."),
    Column("hours", "coalesce(hours, 0)", "How long those runs lasted, as far as they could be timed."),
    Column("cpu_hours", "coalesce(cpu_hours, 0)", "Requested CPU times hours, over those runs."),
    Column("memory_hours", "coalesce(memory_hours, 0)", "Requested memory times hours, over those runs."),
    Column("measured_hours", "coalesce(measured_hours, 0)", "The length of all their usage windows, from first sight."),
    *(Column(name, name, f"The mean of {name} over those windows, weighed by their length.") for name in AVERAGED),
)

_WAY = "cause, killer, same_machine"
_WAY_COLUMNS = (
    Column("cause", type_name("cause"), "How the run before ended: fail, lost or evict."),
    Column("killer", KILLER.sql, f"True if, at the restart, the task {_KILLER}."),
    Column("same_machine", "same_machine = 1", "True if it restarted on the same machine; null if one is unknown."),
)
_DECADE = f"greatest(0, least({LAST_WAIT_DECADE}, floor(bin / {BINS_PER_DECADE}) - 5))"
_WAITS = ("under 1 s", "1-10 s", "10-100 s", "100-1,000 s", "1,000 s or more")
_ENDED = "coalesce(sum(count) FILTER (WHERE outcome IS NOT NULL), 0)"
_RESTARTS = total("restarts", "count", "How many runs began this way.", "outcome IS NULL")
_FAILED = total("failed", "count", "How many of them failed or were lost.", f"outcome IN {FAILED}")
_FINISHED = total("finished", "count", "How many of them finished.", f"outcome = {FINISH}")

RESCHEDULING = view(
    "rescheduling",
    "One row per way of restarting a task after a failure or an eviction: how often it was tried, and how that ended.",
    f"""(
        SELECT cluster, {_WAY}, {_DECADE} AS decade, NULL::float8 AS outcome, count FROM {entries(RESTARTS)} e
        UNION ALL
        SELECT cluster, {_WAY}, decade, outcome, count FROM {entries(RESTART_ENDS)} e
    ) t GROUP BY cluster, t.cause, t.killer, t.same_machine, decade""",
    *_WAY_COLUMNS,
    Column("wait", pick("decade", _WAITS), "The time from the end to the restart, in five bands."),
    Column("wait_from_s", "CASE WHEN decade = 0 THEN 0 ELSE 10 ^ (decade - 1) END", "Where the band begins."),
    _RESTARTS,
    _FINISHED,
    _FAILED,
    total("evicted", "count", "How many of them were evicted.", f"outcome = {int(EventType.EVICT)}"),
    total("killed", "count", "How many of them were killed.", f"outcome = {int(EventType.KILL)}"),
    Column("unfinished", f"({_RESTARTS.sql} - {_ENDED})::bigint", "How many of them have no end yet."),
    *proportion("success_ratio", _FINISHED.sql, _ENDED, "The share of those that ended which finished."),
    *proportion("failure_ratio", _FAILED.sql, _ENDED, "The share of those that ended which failed or were lost."),
)

RESCHEDULING_WAITS = view(
    "rescheduling_waits",
    "One row per way of restarting a task after a failure or an eviction: the time from the end to the restart.",
    ranked(f"{entries(RESTARTS)} e", _WAY),
    *_WAY_COLUMNS,
    *distribution(),
)

VIEWS = [FAILURES_PER_TASK, KILLER_USAGE_VIEW, RESCHEDULING, RESCHEDULING_WAITS]
