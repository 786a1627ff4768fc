"""How long jobs and runs last, and the time in each state."""

import pandas as pd

from foreshock.report import figures as f
from foreshock.report.chart import Chart, Parts, chart, split
from foreshock.report.subject import Units
from foreshock.report.wording import capital, span

UNTIMED = {
    "job": "No job has both its start and its end in the records.",
    "task": "No run of a task has both its start and its end in the records.",
}
STATELESS = {scope: f"No {scope} has two events in a row within the trace." for scope in UNTIMED}
NO_STATES = "No job or task has two events in a row within the trace."


def spread(title: str, names: pd.Series, rows: pd.DataFrame, what: str, x_title: str) -> f.Figure:
    """Draws a view's quantiles and mean. A time of 0 has no place on the scale, so the names carry the medians."""
    labels = [f"{name} ({span(median_s)})" for name, median_s in zip(names, rows["p50_s"], strict=True)]
    marks = {"p50_s": ("median", f.BLUE), "p90_s": ("p90", f.SKY), "p99_s": ("p99", f.GREY)}
    traces = [f.dots(name, rows[column], labels, colour, size=10) for column, (name, colour) in marks.items()]
    traces.append(f.dots("mean", rows["mean_s"], labels, f.ORANGE, symbol="diamond"))
    y = f.list_axis(f"{what} (median)", labels, longest=60) | {"showgrid": True, "zeroline": False}
    return f.figure(title, traces, f.seconds_axis(x_title), y)


def _histogram(title: str, view: str, key: str, colours: dict[str, str], lacks: dict[str, str], note: str) -> Chart:
    @chart(
        title,
        f"""
        SELECT scope, coalesce({key}, 'unknown') AS {key}, band_s, sum(count) AS count
        FROM {view} WHERE cluster = {{cluster}} AND scope IN ('job', 'task')
        GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
        """,
        " ".join(lacks.values()),
        f"{note} A decade has four bins. Times under 10 ms are drawn at 10 ms.",
    )
    def histogram(rows: pd.DataFrame, units: Units) -> Parts:
        def draw(scope: str, own: pd.DataFrame) -> f.Figure:
            own = own.assign(band_s=own["band_s"].clip(lower=0.01))
            traces = []
            for name, group, colour in f.present(own, key, colours):
                counts = group.groupby("band_s")["count"].sum()
                widths_s = counts.index * (10**0.25 - 1)
                traces.append(f.columns(name, counts.index, counts, colour, offset=0, width=[*widths_s]))
            y = f.axis("Number in the bin")
            return f.figure(f"{capital(scope)}s", traces, f.seconds_axis("Time"), y, barmode="stack")

        yield from split(rows, "scope", lacks, draw)

    return histogram


@chart(
    "Mean time in each state",
    """
    SELECT scope, state, count, mean_s, p50_s, p90_s, p99_s
    FROM state_times WHERE cluster = {cluster} AND scope IN ('job', 'task') AND tier = 'all' ORDER BY 1, 2
    """,
    NO_STATES,
    "A state is named by the event that begins it, and lasts until the next event. 90% of times are within p90.",
)
def state_means(rows: pd.DataFrame, units: Units) -> Parts:
    def draw(scope: str, own: pd.DataFrame) -> f.Figure:
        own = pd.concat(state for _, state, _ in f.present(own, "state", f.TYPES))
        return spread(f"{capital(scope)}s", own["state"].str.replace("_", " "), own, "State", "Time in the state")

    yield from split(rows, "scope", STATELESS, draw)


_BY_TIER = "Jobs, and runs of tasks, with a start and an end in the trace, so the longest are under-represented."
_BY_STATE = "From the event that names the state to the next event."
CHARTS = [
    _histogram("Durations by tier", "duration_histogram", "tier", f.TIERS, UNTIMED, _BY_TIER),
    state_means,
    _histogram("Distribution of time in each state", "state_time_histogram", "state", f.TYPES, STATELESS, _BY_STATE),
]
