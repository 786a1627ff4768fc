"""Alibaba's containers, as the tasks of online jobs."""

from records.codes import EventType, Kind, Tier
from replay.formats.alibaba import Queries, Timeline
from replay.formats.layout import Table
from replay.formats.staging import Stage

ASSUMED_CORES = 4
ASSUMED_MEMORY = 0.0156
ASSUMED = "no row describes the container yet, so its request is assumed"
NOTE = (
    "Container usage is a share of the request. A container that no row describes is a job of its own, and is taken "
    f"to request {ASSUMED_CORES} cores and {ASSUMED_MEMORY:.2%} of a machine's memory."
)

_ONLINE = f"{Tier.PRODUCTION:d} AS tier, 3 AS scheduling_class"


def containers(stage: Stage, timeline: Timeline, described: str, usage: Table, name: str, machine: str) -> Queries:
    """Yields an event for each row of the query `described`, the jobs' starts, and the windows of `usage`.

    `described` has `container`, `at_us`, `ordinal`, `job`, `machine`, `stopped` and the requests. `name` and `machine`
    are the SQL for a sample's container and machine. A container keeps the job under which it was first seen.
    """
    stage.duck.execute(f"""
        CREATE TABLE containers AS
        WITH described AS ({described}),
        sampled AS (
            SELECT {name} AS container, min(at_us) AS at_us, arg_min({machine}, (at_us, ordinal)) AS machine
            FROM {usage.name} GROUP BY ALL),
        seen AS (
            FROM described UNION ALL BY NAME
            SELECT s.*, -1 AS ordinal, false AS stopped, '{ASSUMED}' AS reason,
                {ASSUMED_CORES}::DOUBLE AS cpu_request, {ASSUMED_MEMORY}::DOUBLE AS memory_request
            FROM sampled s ANTI JOIN described d ON d.container = s.container AND d.at_us <= greatest(s.at_us, 0))
        SELECT * EXCLUDE (job), container AS task, {_ONLINE},
            {timeline.zero_us} + greatest(at_us, 0) AS time_us, at_us <= 0 OR ordinal < 0 AS before_trace,
            coalesce(first_value(job) OVER life, if(container[1] BETWEEN '0' AND '9', 'c_' || container, container))
                AS job,
            coalesce(last_value(nullif(cpu_request, 0) IGNORE NULLS) OVER life, {ASSUMED_CORES}) AS cpu_held,
            coalesce(last_value(nullif(memory_request, 0) IGNORE NULLS) OVER life, {ASSUMED_MEMORY}) AS memory_held,
            last_value(machine IGNORE NULLS) OVER life AS host,
            lead(at_us) OVER life IS NULL OR lead(at_us) OVER life > greatest(at_us, 0) AS settles,
            CASE
                WHEN stopped AND NOT lag(stopped) OVER life THEN {EventType.KILL:d}
                WHEN stopped THEN {EventType.UPDATE_PENDING:d}
                WHEN lag(stopped, 1, true) OVER life OR machine <> lag(machine IGNORE NULLS) OVER life
                    OR (machine IS NOT NULL AND lag(machine IGNORE NULLS) OVER life IS NULL) THEN {EventType.SCHEDULE:d}
                ELSE {EventType.UPDATE_RUNNING:d}
            END AS type
        FROM seen WINDOW life AS (PARTITION BY container ORDER BY at_us, ordinal)""")
    # Containers stay at 100% of their memory for days and live on, so the request is not a limit that kills.
    yield Kind.TASK, "SELECT *, 0 AS memory_limit FROM containers"
    yield (
        Kind.JOB,
        f"""SELECT job, min(time_us) AS time_us, arg_min(before_trace, (time_us, before_trace)) AS before_trace,
            {EventType.SCHEDULE:d} AS type, {_ONLINE}
        FROM containers WHERE type = {EventType.SCHEDULE:d} GROUP BY job""",
    )
    # Strictly before the window's end, because a window goes ahead of the events of its instant. A window from before
    # the trace, which no row precedes, takes the first.
    windows = f"""
        SELECT w.* REPLACE (
                coalesce(w.machine, c.host) AS machine,
                w.cpu_peak * cpu_held AS cpu_peak, w.memory_peak * memory_held AS memory_peak),
            c.job, c.task, w.cpu * cpu_held AS cpu_avg, w.memory * memory_held AS memory_avg,
            memory_held AS memory_assigned
        FROM ({timeline.windows(usage, f"{name} AS container, {machine} AS machine")}) w
        ASOF JOIN (FROM containers WHERE settles) c
            ON c.container = w.container AND greatest(w.time_us, {timeline.zero_us + 1}) > c.time_us"""
    for _ in stage.in_shares(name, usage.name):
        yield Kind.USAGE, windows
