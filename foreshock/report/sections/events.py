"""Events of jobs and tasks by type and by tier, in all and per day."""

import pandas as pd

from foreshock.report import figures as f
from foreshock.report.chart import Chart, Parts, chart, split
from foreshock.report.subject import Units
from foreshock.report.wording import capital

MOST_DAYS = 92
LACKS = {"job": "There are no job events.", "task": "There are no task events."}


@chart(
    "Events by type and tier",
    """
    SELECT scope, type, coalesce(tier, 'unknown') AS tier, count
    FROM event_totals WHERE cluster = {cluster} AND scope IN ('job', 'task') AND type IS NOT NULL ORDER BY 1, 2, 3
    """,
    "There are no job or task events.",
    "All events, with those from before and after the trace. One that carries no priority has no known tier.",
)
def totals(rows: pd.DataFrame, units: Units) -> Parts:
    def draw(scope: str, own: pd.DataFrame) -> f.Figure:
        traces = [
            f.bars(name, tier["type"].str.replace("_", " "), tier["count"], colour)
            for name, tier, colour in f.present(own, "tier", f.TIERS)
        ]
        y = f.list_axis("Type", (name for name, _, _ in f.present(rows, "type", f.TYPES)))
        return f.figure(f"{capital(scope)} events", traces, f.axis("Number of events"), y, barmode="stack")

    yield from split(rows, "scope", LACKS, draw)


def _per_day(column: str, colours: dict[str, str]) -> Chart:
    @chart(
        f"Events per day by {column}",
        f"""
        SELECT scope, day, coalesce({column}, 'unknown') AS {column}, sum(count) AS count
        FROM event_counts
        WHERE cluster = {{cluster}} AND scope IN ('job', 'task')
            AND day > (SELECT max(day) - {MOST_DAYS} FROM event_counts WHERE cluster = {{cluster}})
        GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
        """,
        "No job or task event has a time within the trace.",
        f"Up to the latest {MOST_DAYS} days. The first and the last day may be partial.",
    )
    def days(rows: pd.DataFrame, units: Units) -> Parts:
        def draw(scope: str, own: pd.DataFrame) -> f.Figure:
            traces = [f.columns(name, of["day"], of["count"], hue) for name, of, hue in f.present(own, column, colours)]
            x, y = f.day_axis(own["day"]), f.axis("Events per day")
            return f.figure(f"{capital(scope)} events", traces, x, y, barmode="stack")

        yield from split(
            rows, "scope", {scope: f"No {scope} event has a time within the trace." for scope in LACKS}, draw
        )

    return days


CHARTS = [totals, _per_day("type", f.TYPES), _per_day("tier", f.TIERS)]
