"""Failed against finished jobs and tasks, by what they asked for."""

import pandas as pd

from foreshock.report import figures as f
from foreshock.report.chart import Missing, Parts, chart
from foreshock.report.subject import Units
from foreshock.report.wording import capital, listing
from records.wording import counted

FACTORS = {
    "cpu_request": "requested CPU",
    "memory_request": "requested memory",
    "disk_request": "requested disk",
    "priority": "priority",
    "scheduling_class": "scheduling class",
}
SCOPES = {"job": f.BLUE, "task": f.ORANGE}
WEAK, STRONG = 0.3, 0.5


def _power_of_two(value: float) -> str:
    if 0 < value < 1:
        return f"1/{1 / value:.0f}"
    sizes = {2**40: " Ti", 2**30: " Gi", 2**20: " Mi", 2**10: " Ki"}
    return next((f"{value / size:.0f}{prefix}" for size, prefix in sizes.items() if value >= size), f"{value:.0f}")


@chart(
    "Failure ratio by request, priority and class",
    """
    SELECT scope, factor, value_from, failed, finished, failure_ratio, failure_ratio_low, failure_ratio_high
    FROM (
        SELECT *, row_number() OVER (PARTITION BY scope, factor ORDER BY failed + finished DESC, value_from) AS place
        FROM failure_factors WHERE cluster = {cluster} AND scope IN ('job', 'task') AND value_from IS NOT NULL
    ) ranked
    WHERE place <= 30 ORDER BY scope, factor, value_from
    """,
    "No job or task with a known request, priority or scheduling class has failed or finished.",
    "Failed over failed and finished, with 95% intervals, for up to the 30 commonest values. A task counts by its "
    "first fail or finish. A request's bin reaches to twice the value shown. Work that is not meant to finish, such "
    "as a service, is counted only when it fails.",
)
def ratios(rows: pd.DataFrame, units: Units) -> Parts:
    for factor, word in FACTORS.items():
        own = rows[rows["factor"] == factor].sort_values("value_from")
        if own.empty:
            continue
        resource, is_request = factor.removesuffix("_request"), factor.endswith("_request")
        own = own.assign(bin=own["value_from"].map(_power_of_two if is_request else "{:.0f}".format))
        traces = []
        for scope, of, colour in f.present(own, "scope", SCOPES):
            trace = f.with_interval(f.dots(f"{scope}s", of["bin"], of["failure_ratio"], colour), of, "failure_ratio")
            traces.append(f.hovering(trace, (f"{r.failed:,} failed, {r.finished:,} finished" for r in of.itertuples())))
        x = f.category_axis(capital(word) + (f" ({units.of(resource)})" if is_request else ""), own["bin"])
        yield f.figure(f"By {word}", traces, x, f.share_axis("Failure ratio"), scattermode="group", scattergap=0.6)
    if unknown := [word for factor, word in FACTORS.items() if factor not in {*rows["factor"]}]:
        yield Missing(f"No job or task that failed or finished has its {listing(unknown, 'or')} on record.")
    for scope in SCOPES:
        if scope not in {*rows["scope"]}:
            yield Missing(f"No {scope} has failed or finished with a request, priority or class on record.")


@chart(
    "Correlations with failing",
    """
    SELECT scope, factor, observations, correlation, correlation_low, correlation_high
    FROM failure_correlations
    WHERE cluster = {cluster} AND scope IN ('job', 'task') AND correlation_low IS NOT NULL ORDER BY scope, factor
    """,
    "A correlation needs at least four jobs or tasks, some failed and some finished, that differ in a request, "
    "priority or scheduling class.",
    "Above 0, higher values fail more. The 95% intervals take observations as independent. Tasks of one job are not, "
    "so the true intervals for tasks are wider. A correlation is no proof of a cause.",
)
def correlations(rows: pd.DataFrame, units: Units) -> Parts:
    rows = rows.assign(word=rows["factor"].map(FACTORS))
    traces = [
        f.with_interval(f.dots(f"{scope}s", own["correlation"], own["word"], colour), own, "correlation", along="x")
        | {"orientation": "h"}
        for scope, own, colour in f.present(rows, "scope", SCOPES)
    ]
    y = f.list_axis("Factor", (word for word in FACTORS.values() if word in {*rows["word"]}))
    x = f.axis("Pearson's r with failing (-1 to 1)")
    yield f.figure("", traces, x, y, scattermode="group", scattergap=0.5, height=320)
    yield _strongest(rows[rows["scope"] == rows["scope"].min()])  # jobs, if there are any


def _strongest(rows: pd.DataFrame) -> str:
    unclear = rows[(rows["correlation_low"] <= 0) & (rows["correlation_high"] >= 0)]
    top = rows.loc[rows["correlation"].abs().idxmax()]
    figures = (
        f"r = {top.correlation:+.2f} over {counted(top.observations, top.scope)}, "
        f"95% interval {top.correlation_low:+.2f} to {top.correlation_high:+.2f}"
    )
    if top.name in unclear.index:
        return f"The largest correlation with failing is that of {top.word} ({figures}, which includes no effect)."
    strength = "weak" if abs(top.correlation) < WEAK else "moderate" if abs(top.correlation) < STRONG else "strong"
    others = f" For {listing(unclear['word'])}, the interval includes no effect." if len(unclear) else ""
    return (
        f"{capital(top.scope)}s with higher {top.word} failed {'more' if top.correlation > 0 else 'less'} often: "
        f"a {strength} correlation, and the largest found ({figures}).{others}"
    )


CHARTS = [ratios, correlations]
