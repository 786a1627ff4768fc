"""Tasks that fail again and again, against the rest, and how tasks are restarted."""

import pandas as pd

from foreshock.report import figures as f
from foreshock.report.chart import Chart, Missing, Parts, chart
from foreshock.report.sections.durations import spread
from foreshock.report.subject import Units
from foreshock.report.wording import RESOURCES, amount, capital, difference, percent
from records.wording import counted

GROUPS = {"killers": f.RED, "other tasks": f.BLUE}
WAYS = {
    "killers, same machine": f.RED,
    "killers, another machine": f.ORANGE,
    "others, same machine": f.BLUE,
    "others, another machine": f.SKY,
}
CAUSES = {"fail": "a failure", "evict": "an eviction", "lost": "a loss"}
_TWO_ROWS_OF_LEGEND = {"height": 360, "margin": {"l": 10, "r": 24, "t": 80, "b": 10}}


def _grouped(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(group=rows["killer"].map({True: "killers", False: "other tasks"}))


def _ways(rows: pd.DataFrame) -> pd.Series:
    where = rows["same_machine"].map({True: "same machine", False: "another machine"})
    return rows["killer"].map({True: "killers, ", False: "others, "}) + where


@chart(
    "Failures per task",
    """
    SELECT killer, min(failures) AS fewest, max(failures) AS most, sum(tasks) AS tasks,
        sum(tasks * failures) AS failures
    FROM failures_per_task WHERE cluster = {cluster} AND failures > 0
    GROUP BY killer, floor(log(2, failures)) ORDER BY fewest, killer
    """,
    "No task event tells of a failure.",
    "Tasks that failed or were lost at least once. A killer is one that has done so 10 times or more, by default.",
)
def failures(rows: pd.DataFrame, units: Units) -> Parts:
    bins = [f"{row.fewest:,}" + (f"-{row.most:,}" if row.most > row.fewest else "") for row in rows.itertuples()]
    rows = _grouped(rows).assign(bin=bins)
    for column in ("tasks", "failures"):
        traces = [
            f.labelled(f.columns(name, own["bin"], own[column], colour), own[column].map("{:,.0f}".format))
            for name, own, colour in f.present(rows, "group", GROUPS)
        ]
        x, y = f.category_axis("Failures of the task", bins), f.axis(f"Number of {column}")
        yield f.figure(capital(column), traces, x, y, barmode="stack")
    killers, most = rows[rows["killer"]], counted(rows["most"].max(), "time")
    if killers.empty:
        yield f"No task failed often enough to be a killer: none more than {most}."
    else:
        tasks = killers["tasks"].sum()
        yield (
            f"{counted(tasks, 'killer task')} ({percent(tasks / rows['tasks'].sum())} "
            f"of those that failed) had {percent(killers['failures'].sum() / rows['failures'].sum())} of all "
            f"{counted(rows['failures'].sum(), 'failure')}. The worst failed {most}."
        )


@chart(
    "Usage of killers against the rest",
    """
    SELECT killer, tasks, measured_hours, cpu_request, cpu_avg, cpu_peak, memory_request, memory_avg, memory_peak
    FROM killer_usage WHERE cluster = {cluster} AND measured_hours > 0 ORDER BY killer
    """,
    "There are no usage records of tasks.",
    "Means per task over all usage windows, weighed by their length. The legend says how many hours were measured.",
)
def usage(rows: pd.DataFrame, units: Units) -> Parts:
    if not rows["killer"].any():
        yield Missing("No killer task has a usage record, so there is nothing to compare.")
        return
    measures = {"request": "request", "avg": "average", "peak": "peak"}
    for resource, word in RESOURCES.items():
        traces = []
        for name, own, colour in f.present(_grouped(rows), "group", GROUPS):
            means = own[[f"{resource}_{part}" for part in measures]].iloc[0]
            trace = f.columns(f"{name} ({amount(own['measured_hours'].item())} h)", measures.values(), means, colour)
            traces.append(f.labelled(trace, means.map(amount, na_action="ignore")))
        y = f.axis(f"{capital(word)} per task ({units.of(resource)})")
        yield f.figure(capital(word), traces, f.category_axis("Measure", measures.values()), y)


def _restarts(cause: str) -> Chart:
    @chart(
        f"Restarts after {CAUSES[cause]}",
        f"""
        SELECT killer, same_machine, wait, restarts, restarts - unfinished AS ended, finished, failed,
            success_ratio, success_ratio_low, success_ratio_high
        FROM rescheduling WHERE cluster = {{cluster}} AND cause = '{cause}' AND same_machine IS NOT NULL
        ORDER BY wait_from_s, killer, same_machine
        """,
        f"No task was restarted after {CAUSES[cause]}, with both machines known.",
        "Success is the share of ended restarts that finished, with 95% intervals that take restarts as independent. "
        "The scheduler did not choose at random, so a difference need not be due to the way.",
    )
    def restarts(rows: pd.DataFrame, units: Units) -> Parts:
        ways = f.present(rows.assign(way=_ways(rows)), "way", WAYS)
        x = f.category_axis("Wait before the restart", rows["wait"])
        counts = [f.columns(way, own["wait"], own["restarts"], colour) for way, own, colour in ways]
        yield f.figure("How often", counts, x, f.axis("Number of restarts"), **_TWO_ROWS_OF_LEGEND)
        if rows["ended"].any():
            successes = [
                f.with_interval(f.dots(way, own["wait"], own["success_ratio"], colour), own, "success_ratio")
                for way, own, colour in ways
            ]
            y = f.share_axis("Success ratio")
            yield f.figure("How well", successes, x, y, scattermode="group", scattergap=0.4, **_TWO_ROWS_OF_LEGEND)
        if cause == "fail":
            yield _same_or_another(rows)

    return restarts


def _same_or_another(rows: pd.DataFrame) -> str:
    """Killers are left out of the comparison: a few of them make most restarts, which are then not independent."""
    restarts, kept = rows["restarts"].sum(), rows["restarts"][rows["same_machine"]].sum()
    said = f"Of {counted(restarts, 'restart')} after a failure, {percent(kept / restarts)} were on the same machine."
    others = rows[~rows["killer"]]
    same, another = (others[others["same_machine"] == side].sum(numeric_only=True) for side in (True, False))
    if not (same.ended and another.ended):
        return said
    return (
        f"{said} Killers aside, {percent(same.finished / same.ended)} of those that ended there finished, against "
        f"{percent(another.finished / another.ended)} elsewhere "
        f"({difference(same.finished, same.ended, another.finished, another.ended)})."
    )


@chart(
    "Wait before a restart",
    """
    SELECT cause, killer, same_machine, count, mean_s, p50_s, p90_s, p99_s
    FROM rescheduling_waits WHERE cluster = {cluster} AND same_machine IS NOT NULL
    ORDER BY cause DESC, killer DESC, same_machine DESC
    """,
    "No task was restarted after a failure or an eviction, with both machines known.",
)
def waits(rows: pd.DataFrame, units: Units) -> Parts:
    names = "after " + rows["cause"].map(CAUSES) + ", " + _ways(rows)
    yield spread("", names, rows, "Way", "Time from the end to the restart")


CHARTS = [failures, usage, _restarts("fail"), _restarts("evict"), waits]
