"""Views of what failed work has in common, against work that finished. Alloc sets are left out of all of them."""

from storage.aggregate_tables import FACTORS, FEATURES, LAST_MEMORY, LAST_USAGE, MOMENTS, POPULATIONS, VERDICTS
from storage.views.definition import Column
from storage.views.job_profiles import FINISH, PROFILES
from storage.views.sums import (
    FAILED,
    correlation,
    entries,
    pick,
    power_of_two,
    proportion,
    ratio,
    total,
    type_name,
    view,
)

SCOPE = Column("scope", "scope", "job; task, by its first fail or finish; or run, by every fail and finish.")
FACTOR = Column("factor", "factor", "cpu_request, memory_request, disk_request, priority or scheduling_class.")

_JOB_FACTORS = f"""(
    SELECT cluster, factor, value, (outcome IN {FAILED})::int AS failed
    FROM {PROFILES} p, LATERAL (VALUES {", ".join(f"('{name}', {name}::float8)" for name in FACTORS)}) f(factor, value)
    WHERE alloc_set IS NOT TRUE AND (outcome IN {FAILED} OR outcome = {FINISH})
) j"""
_IS_REQUEST = "factor NOT IN ('priority', 'scheduling_class')"


def _against_finished(failed: Column, finished: Column) -> list[Column]:
    meaning = "The failed, as a share of the failed and the finished."
    return [failed, finished, *proportion("failure_ratio", failed.sql, f"{failed.sql} + {finished.sql}", meaning)]


FAILURE_FACTORS = view(
    "failure_factors",
    "One row per scope, factor and bin of its values: how many failed and how many finished.",
    f"""(
        SELECT cluster, 'job' AS scope, factor, CASE WHEN {_IS_REQUEST} THEN {power_of_two("value")} ELSE value END
            AS value, failed, 1 - failed AS finished
        FROM {_JOB_FACTORS}
        UNION ALL
        SELECT cluster, scope, {pick("factor", FACTORS)}, value, failed, finished
        FROM {entries(VERDICTS)} e, (VALUES ('run'), ('task')) s(scope) WHERE scope = 'run' OR first = 1
    ) t GROUP BY cluster, scope, factor, value""",
    SCOPE,
    FACTOR,
    Column("value_from", "value", "The priority or class. For a request, 0 or a power of two; null if unknown."),
    Column("value_to", f"CASE WHEN {_IS_REQUEST} THEN 2 * value ELSE value END", "A request's next bin's start."),
    *_against_finished(
        total("failed", "failed", "How many failed or were lost."), total("finished", "finished", "How many finished.")
    ),
)

_CONSTANT = 1e-10
"""A variance under this share of the mean square is what rounding leaves of none."""
_EMPTY = 1e-12


def _pearson(spread_x: str, spread_y: str, covariance: str, square_x: str, square_y: str) -> str:
    varies = f"{spread_x} > {_CONSTANT} * abs({square_x}) AND {spread_y} > {_CONSTANT} * abs({square_y})"
    return f"CASE WHEN {varies} THEN greatest(-1, least(1, {covariance} / sqrt({spread_x}) / sqrt({spread_y}))) END"


_R = _pearson("(sxx - sx * sx / n)", "(syy - sy * sy / n)", "(sxy - sx * sy / n)", "sxx", "syy")
_PAIRS = f"""(
    SELECT cluster, {pick("population", POPULATIONS)} AS population, {pick("x", FEATURES)} AS x,
        {pick("y", FEATURES)} AS y, n, CASE WHEN population = {POPULATIONS.index("window")} OR n > 1 THEN {_R} END AS r
    FROM (
        SELECT cluster, population, x, y, {", ".join(f"sum({name}) AS {name}" for name in MOMENTS.sums)}
        FROM {entries(MOMENTS)} e GROUP BY cluster, population, x, y HAVING sum(n) > {_EMPTY}
    ) sums
) t"""
_JOB_R = _pearson("var_pop(value)", "var_pop(failed::float8)", "covar_pop(value, failed)", "avg(value * value)", "0")

FAILURE_CORRELATIONS = view(
    "failure_correlations",
    "One row per scope and factor: how the factor goes with failing (1) rather than finishing (0).",
    f"""(
        SELECT cluster, 'job' AS scope, factor, count(*) AS n, {_JOB_R} AS r
        FROM {_JOB_FACTORS} WHERE value IS NOT NULL GROUP BY cluster, factor
        UNION ALL
        SELECT cluster, population, x, n, r FROM {_PAIRS}
        WHERE population IN ('run', 'task') AND y = 'failed' AND x <> y
    ) t""",
    SCOPE,
    FACTOR,
    Column("observations", "n::bigint", "How many failed or finished with the factor known."),
    *correlation("r", "n"),
)

FEATURE_CORRELATIONS = view(
    "feature_correlations",
    "One row per population and ordered pair of features: the correlation matrix, each pair over the rows with both.",
    f"{_PAIRS}, LATERAL (SELECT x, y UNION SELECT y, x) pair(feature, other)",
    Column(
        "population",
        "population",
        "run or task, as in failure_factors; last_window, of runs that failed or finished; or window, all usage.",
    ),
    Column("feature", "feature", "A request, priority, scheduling_class, a usage measure, memory_ratio, or failed."),
    Column("other", "other", "The feature that it is compared with."),
    Column("observations", "n", "How many rows have both. A usage window counts by its length, with 5 minutes as 1."),
    *correlation("r", "n"),
)

_BY_OUTCOME = [
    total("runs", "runs", "How many runs ended so, with any outcome."),
    *_against_finished(
        total("failed", "runs", "How many of them failed or were lost.", f"outcome IN {FAILED}"),
        total("finished", "runs", "How many of them finished.", f"outcome = {FINISH}"),
    ),
]

FAILURE_BY_MEMORY = view(
    "failure_by_memory",
    "One row per decile of average over assigned memory in a run's last window: how such runs ended.",
    f"{entries(LAST_MEMORY)} t WHERE memory_class IS NOT NULL GROUP BY cluster, t.memory_class HAVING sum(runs) > 0",
    Column("memory_class", "memory_class::int", "1 is below 0.1, 10 is 0.9 and above."),
    *_BY_OUTCOME,
)

MEMORY_OVERRUNS = view(
    "memory_overruns",
    "One row per measure and side: how runs ended whose last window was over, or within, the assigned memory.",
    f"""{entries(LAST_MEMORY)} t, LATERAL (VALUES ('average', average_over), ('peak', peak_over)) m(measure, exceeded)
    WHERE exceeded IS NOT NULL GROUP BY cluster, measure, m.exceeded HAVING sum(runs) > 0""",
    Column("measure", "measure", "average or peak memory."),
    Column("exceeded", "exceeded = 1", "True if it was above the assigned memory (the request, if none is assigned)."),
    *_BY_OUTCOME,
)

USAGE_BY_OUTCOME = view(
    "usage_by_outcome",
    "One row per outcome and cell of average CPU against peak memory: how many runs had their last window there.",
    f"""{entries(LAST_USAGE)} t WHERE cpu_from IS NOT NULL AND memory_from IS NOT NULL
    GROUP BY cluster, t.outcome, cpu_from, memory_from HAVING sum(runs) > 0""",
    Column("outcome", type_name("outcome"), "finish, fail, evict, kill or lost."),
    Column("cpu_from", "cpu_from", "The cell holds average CPU from this, 0 or a power of two, to twice this."),
    Column("memory_from", "memory_from", "The same for peak memory."),
    total("runs", "runs", "How many runs."),
    Column("cpu_avg", ratio("sum(cpu_avg)", "sum(runs)"), "The mean of their average CPU."),
    Column("memory_peak", ratio("sum(memory_peak)", "sum(runs)"), "The mean of their peak memory."),
)

VIEWS = [
    FAILURE_FACTORS,
    FAILURE_CORRELATIONS,
    FEATURE_CORRELATIONS,
    FAILURE_BY_MEMORY,
    MEMORY_OVERRUNS,
    USAGE_BY_OUTCOME,
]
