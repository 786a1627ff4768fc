"""Requested against used CPU and memory, beside the machines' capacity."""

import pandas as pd

from foreshock.report import figures as f
from foreshock.report.chart import Missing, Parts, chart
from foreshock.report.sections.events import MOST_DAYS
from foreshock.report.subject import Units
from foreshock.report.wording import RESOURCES, capital, listing, percent

MOST_POINTS = 1000
LEVELS = {"capacity": f.GREY, "requested": f.BLUE, "used": f.ORANGE}
NO_LEVELS = "No 5-minute window has passed with a running task, a usage record or a machine."
LACKS = {
    "capacity": "Capacity is not shown: there are no machine events with a capacity.",
    "requested": "Requests are not shown: no task with a request was seen to run.",
    "used": "Usage is not shown: there are no usage records.",
}


def _thin_cover(rows: pd.DataFrame) -> str:
    """Says so if there is usage, but for under half of the time that tasks ran."""
    running, measured = (rows[name] @ rows["windows"] for name in ("tasks_running", "tasks_measured"))
    return (
        f"Usage records cover {percent(measured / running)} of the time that tasks ran"
        if 0 < measured < running / 2
        else ""
    )


def _levels(rows: pd.DataFrame, units: Units, time: str, x: f.Axis, mark: f.Mark) -> Parts:
    for resource, word in RESOURCES.items():
        known = {level: colour for level, colour in LEVELS.items() if rows[f"{resource}_{level}"].any()}
        if traces := [mark(level, rows[time], rows[f"{resource}_{level}"], hue) for level, hue in known.items()]:
            yield f.figure(capital(word), traces, x, f.axis(f"{capital(word)} ({units.of(resource)})"))
    yield from (Missing(why) for level, why in LACKS.items() if not rows.filter(like=level).any(axis=None))
    if thin := _thin_cover(rows):
        yield Missing(f"{thin}, so “used” is not the whole cluster's.")


@chart(
    "Resources per 5-minute window",
    f"""
    SELECT min(window_start) AS window_start, avg(tasks_running) AS tasks_running,
        avg(tasks_measured) AS tasks_measured, count(*) AS windows,
        avg(cpu_capacity) AS cpu_capacity, avg(cpu_requested) AS cpu_requested, avg(cpu_used) AS cpu_used,
        avg(memory_capacity) AS memory_capacity, avg(memory_requested) AS memory_requested,
        avg(memory_used) AS memory_used
    FROM (
        SELECT *, ntile({MOST_POINTS}) OVER (ORDER BY window_start) AS point
        FROM resource_windows WHERE cluster = {{cluster}}
    ) windows
    GROUP BY point ORDER BY point
    """,
    NO_LEVELS,
    f"Used is the sum over the tasks that report usage. Past {MOST_POINTS:,} windows, neighbours are averaged.",
)
def windows(rows: pd.DataFrame, units: Units) -> Parts:
    yield from _levels(rows, units, "window_start", f.date_axis("Time"), f.line)


@chart(
    "Resources per day",
    f"""
    SELECT day, windows, tasks_running, tasks_measured,
        cpu_capacity, cpu_requested, cpu_used, cpu_use_ratio,
        memory_capacity, memory_requested, memory_used, memory_use_ratio
    FROM resource_days WHERE cluster = {{cluster}} ORDER BY day DESC LIMIT {MOST_DAYS}
    """,
    NO_LEVELS,
    f"Means over up to the latest {MOST_DAYS} days. Used is the mean of the windows that have usage.",
)
def days(rows: pd.DataFrame, units: Units) -> Parts:
    yield from _levels(rows, units, "day", f.day_axis(rows["day"]), f.columns)
    period = f" over the latest {MOST_DAYS} days" if len(rows) == MOST_DAYS else ""
    taken, used = [], []
    for resource, word in RESOURCES.items():
        both = rows[rows[f"{resource}_capacity"] > 0]
        requested, capacity = (both[f"{resource}_{level}"] @ both["windows"] for level in ("requested", "capacity"))
        if requested:
            taken.append(f"{percent(requested / capacity)} of the machines' {word}")
        if len(ratios := rows[f"{resource}_use_ratio"].dropna()):
            low, high = percent(ratios.min()), percent(ratios.max())
            used.append(f"{low if low == high else f'{low} to {high}'} of the {word}")
    if taken:
        yield f"Running tasks requested {listing(taken)} on average{period}."
    if used:
        cover = f" {thin}." if (thin := _thin_cover(rows)) else ""
        daily = ", day by day" if rows["cpu_use_ratio"].count() > 1 else ""
        yield f"Tasks that report usage used {listing(used)} they requested{daily}{period}.{cover}"


CHARTS = [windows, days]
