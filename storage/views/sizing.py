"""The view that recommends each job's requests. docs/models.md gives the rule and how it was tested.

The square root keeps rare bursts from setting the CPU request. Memory that swings gets more room than memory that is
flat, and a job with little history gets more of both. The CPU risk takes each hour's root of cpu_avg to be normal, and
the memory risk fits a Gumbel distribution to the hourly peaks.
"""

from storage.aggregate_tables import JOB_HOURS
from storage.views.definition import Column
from storage.views.sums import entries_to_pick, ratio, view

HISTORY_HOURS = 7 * 24
CPU_MARGIN = 1.2
MEMORY_MARGIN = 1.02
MEMORY_SWING_SHARE = 0.1
"""Of the gap between peak and mean: memory that swings widely is more likely to set a new peak."""

YOUTH_MARGIN = 0.5
"""Added to both margins, over (1 + days of history) squared: a new job may not have shown its needs yet."""


def _spread(mean: str, mean_root: str) -> str:
    """The standard deviation of the square root of CPU. The floor is above what rounding leaves of a constant."""
    return f"sqrt(greatest({mean} - {mean_root} ^ 2, 1e-12 * {mean}))"


def _exp(power: str) -> str:
    """PostgreSQL raises an error where exp() would overflow or underflow."""
    return f"exp(least(greatest({power}, -30), 30))"


def _cpu_risk(request: str) -> str:
    """Takes each hour's roots of CPU to be normal, by the logistic approximation, and weighs the hours by task time."""
    mean_root = ratio("cpu_roots", "cpu_s")
    score = f"(sqrt({request}) - {mean_root}) / nullif({_spread(ratio('cpu', 'cpu_s'), mean_root)}, 0)"
    share = ratio(f"sum(CASE WHEN cpu > 0 THEN cpu_s / (1 + {_exp(f'1.702 * {score}')}) ELSE 0 END)", "sum(cpu_s)")
    return f"CASE WHEN max({request}) IS NOT NULL THEN {share} END"


def _memory_risk(request: str) -> str:
    """Fits a Gumbel distribution to the hourly peaks, by their mean and standard deviation."""
    score = f"(max({request}) - avg(peak)) / greatest(stddev_samp(peak), 1e-6 * max(peak), 1e-40)"
    chance = f"1 - {_exp('-' + _exp(f'-1.2825 * {score} - 0.5772'))}"
    return f"CASE WHEN count(peak) > 1 AND max({request}) IS NOT NULL THEN sign(max(peak)) * ({chance}) END"


def _columns(name: str, title: str, risk_meaning: str) -> list[Column]:
    risk = _cpu_risk if name == "cpu" else _memory_risk
    freed = f"max({name}_now - {name}_recommended)"
    return [
        Column(f"{name}_request", f"max({name}_now)", f"{title} that a task asked for, on average in the latest hour."),
        Column(f"{name}_used", f"max({name}_used)", f"{title} that a task used, on average in the week."),
        Column(f"{name}_recommended", f"max({name}_recommended)", f"{title} to ask for, per task."),
        Column(f"{name}_freed", freed, "The request less the recommendation; negative if the job needs more."),
        Column(f"{name}_hours_freed", f"{freed} * sum(seconds) / 3600", "What is freed per task, times task_hours."),
        Column(f"{name}_overrun_risk", risk(f"{name}_recommended"), risk_meaning.format("the recommendation")),
        Column(f"{name}_overrun_risk_now", risk(f"{name}_now"), risk_meaning.format("the current request")),
    ]


_HOURS = f"""
    SELECT cluster, job, hour, max(peak) AS peak, {", ".join(f"sum({name}) AS {name}" for name in JOB_HOURS.sums)},
        max(hour) OVER (PARTITION BY cluster, job) AS latest
    FROM {entries_to_pick(JOB_HOURS)} e WHERE seconds > 0 GROUP BY cluster, job, hour"""

_WEEK = f"""
    SELECT *, max(peak) OVER week AS top, {YOUTH_MARGIN} / (1 + (count(*) OVER week)::float8 / 24) ^ 2 AS youth,
        {ratio("sum(cpu) OVER week", "sum(cpu_s) OVER week")} AS cpu_used,
        {ratio("sum(cpu_roots) OVER week", "sum(cpu_s) OVER week")} AS cpu_root,
        {ratio("sum(memory) OVER week", "sum(memory_s) OVER week")} AS memory_used,
        max({ratio("cpu_request", "cpu_request_s")}) FILTER (WHERE hour = latest) OVER week AS cpu_now,
        max({ratio("memory_request", "memory_request_s")}) FILTER (WHERE hour = latest) OVER week AS memory_now
    FROM ({_HOURS}) hours WHERE hour > latest - {HISTORY_HOURS} WINDOW week AS (PARTITION BY cluster, job)"""

RIGHT_SIZING = view(
    "right_sizing",
    "One row per job with usage: the requests that the week up to its latest window calls for.",
    f"""(
        SELECT *, (cpu_root + {_spread("cpu_used", "cpu_root")}) ^ 2 * ({CPU_MARGIN} + youth) AS cpu_recommended,
            top * ({MEMORY_MARGIN} + youth) + {MEMORY_SWING_SHARE} * greatest(top - memory_used, 0)
                AS memory_recommended
        FROM ({_WEEK}) weeks
    ) t GROUP BY cluster, job""",
    Column("job", "job", "The job's id in the source."),
    Column("latest_hour", "to_timestamp(max(hour) * 3600)", "The start of the latest hour in which it had usage."),
    Column("hours", "count(*)", "In how many hours of the week it had usage. Under 24, it may not have shown a peak."),
    Column("task_hours", "sum(seconds) / 3600", "How long its tasks were measured in the week, added up."),
    *_columns("cpu", "CPU", "Estimated share of task time in windows whose average CPU is above {}."),
    *_columns(
        "memory", "Memory", "Estimated chance, each hour, that some task's peak is above {}; null if hours is 1."
    ),
    Column("memory_peak", "max(peak)", "The highest memory of any task in the week, rounded up by under 0.8%."),
)

VIEWS = [RIGHT_SIZING]
