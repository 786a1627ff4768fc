"""How past predictions turned out, by day. A condition on `day` limits which days of task events are read."""

from storage.views.definition import Column, Select, View, cluster
from storage.views.outcomes import END, START
from storage.views.sums import FAILED, ratio

THRESHOLD = 0.5

_STARTS_AND_ENDS = f"(type = {START} OR type IN {END})"
_SCORED = f"type = {START} AND risk IS NOT NULL AND before_trace IS NOT TRUE AND alloc_set IS NOT TRUE"
_FAILED = f"outcome IN {FAILED}"
_FLAGGED = f"risk >= {THRESHOLD}"
_ENDED = "outcome IS NOT NULL"

_COUNTS = {
    "scored": "true",
    "ended": _ENDED,
    "failed": _FAILED,
    "flagged": f"{_FLAGGED} AND {_ENDED}",
    "hits": f"{_FLAGGED} AND {_FAILED}",
    "rule_flagged": f"rule AND {_ENDED}",
    "rule_hits": f"rule AND {_FAILED}",
}
_SUMS = ", ".join(
    [
        *(f"count(*) FILTER (WHERE {where}) AS {name}" for name, where in _COUNTS.items()),
        f"avg(risk::float8) FILTER (WHERE {_ENDED}) AS mean_risk",
        f"avg((risk::float8 - ({_FAILED})::int) ^ 2) AS brier",
    ]
)

# A list of days, each with a lateral subquery, lets the planner drop the days that the reader leaves out. Nearly all
# runs end on the day that they start, so one sort pairs them, and only the rest look their ends up in later days.
_TASKS = f"""(
    SELECT c.name AS cluster, d.day, sums.*
    FROM clusters c
    CROSS JOIN LATERAL (
        SELECT date '1970-01-01' + number AS day,
            to_timestamp(number * 86400::bigint) AS opens, to_timestamp((number + 1) * 86400::bigint) AS closes
        FROM generate_series(
            (c.first_us / 86400000000)::int,
            (SELECT max(clock_us) / 86400000000 FROM progress WHERE cluster = c.name)::int
        ) number
    ) d
    CROSS JOIN LATERAL (
        SELECT model_id, {_SUMS}
        FROM (
            SELECT model_id, risk, rule, CASE WHEN next_run = s.seq THEN next_type ELSE (
                SELECT e.type FROM task_events e
                WHERE (e.cluster, e.job, e.task, e.run) = (c.name, s.job, s.task, s.seq)
                    AND e.type IN {END} AND e.time >= s.time
                ORDER BY e.time LIMIT 1
            ) END AS outcome
            FROM (
                SELECT job, task, seq, time, type, risk, model_id, before_trace, alloc_set,
                    lead(type) OVER life AS next_type, lead(run) OVER life AS next_run,
                    lag(type) OVER life IN {FAILED} AS rule
                FROM task_events
                WHERE cluster = c.name AND time >= d.opens AND time < d.closes AND {_STARTS_AND_ENDS}
                WINDOW life AS (PARTITION BY job, task ORDER BY time, seq)
            ) s
            WHERE {_SCORED} OFFSET 0
        ) runs GROUP BY model_id
    ) sums
) t"""

_LATEST_END = f"max(seq) FILTER (WHERE type IN {END}) OVER history"
_LATEST_FAILURE = f"max(seq) FILTER (WHERE type IN {FAILED}) OVER history"

_JOBS = f"""(
    SELECT cluster, (time AT TIME ZONE 'UTC')::date AS day, model_id, {_SUMS}
    FROM (
        SELECT cluster, time, type, risk, model_id, before_trace, alloc_set,
            nullif(lead(type) OVER (PARTITION BY cluster, job ORDER BY time, seq), {START}) AS outcome,
            program IS NOT NULL AND {_LATEST_END} = {_LATEST_FAILURE} AS rule
        FROM job_events WHERE {_STARTS_AND_ENDS}
        WINDOW history AS (PARTITION BY cluster, program ORDER BY seq)
    ) runs
    WHERE {_SCORED} GROUP BY 1, 2, 3
) t"""


def _select(scope: str, source: str) -> Select:
    rule = "the task's previous run failed that day, or the last job of the same program to end failed"
    columns = [
        cluster("t"),
        Column("day", "day", "The UTC day on which they started. Its figures change until all have ended."),
        Column("scope", f"'{scope}'::text", "task for runs of tasks, or job."),
        Column("model", "(SELECT name FROM models WHERE id = t.model_id)", "The model that scored them."),
        Column("scored", "scored", "How many were given a risk at their start."),
        Column("ended", "ended", "How many of those have ended. All that follows is about these."),
        Column("failed", "failed", "How many ended in fail or lost."),
        Column("flagged", "flagged", f"How many had a risk of {THRESHOLD} or more."),
        Column("hits", "hits", "How many were flagged and failed."),
        Column("precision", ratio("hits", "flagged"), "The share of the flagged that failed."),
        Column("recall", ratio("hits", "failed"), "The share of the failed that were flagged."),
        Column("mean_risk", "mean_risk", "Their mean risk, which should be near failure_rate."),
        Column("failure_rate", ratio("failed", "ended"), "The share that failed."),
        Column("brier", "brier", "The mean squared error of the risk. Lower is better."),
        Column("rule_flagged", "rule_flagged", f"How many a plain rule flags: {rule}."),
        Column("rule_hits", "rule_hits", "How many of those failed."),
        Column("rule_precision", ratio("rule_hits", "rule_flagged"), "The rule's precision."),
        Column("rule_recall", ratio("rule_hits", "failed"), "The rule's recall."),
    ]
    return Select(columns, source)


PREDICTION_QUALITY = View(
    "prediction_quality",
    "One row per day, scope and model: how the risks given at starts turned out, beside a plain rule. Alloc sets, and "
    "starts before the trace, are left out. Give a condition on day: the task events of each day asked for are read.",
    [_select("task", _TASKS), _select("job", _JOBS)],
)

VIEWS = [PREDICTION_QUALITY]
