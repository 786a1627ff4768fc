"""The console's own figures, made with the report's, which keep names from being read as markup."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_high
from typing import Any

from foreshock.console import formats
from foreshock.console.reader import Row
from foreshock.report import figures as f
from foreshock.report.chart import Figure
from foreshock.report.wording import capital
from records.wording import cause

HEIGHT = 250
SHORTEST_AXIS = timedelta(minutes=1)
GAP_FACTOR = 6
"""A line breaks where its points are this many times further apart than usual."""
RUNNING, UNENDED = "Running", "No end seen"
RUN_COLOURS = {"Failed": f.RED, "Lost": f.BROWN, "Evicted": f.ORANGE, "Killed": f.PURPLE, "Finished": f.GREEN}
RUN_COLOURS |= {RUNNING: f.BLUE, UNENDED: f.GREY}

Points = list[tuple[datetime, float | None]]
Series = tuple[str, Points, str, dict[str, Any]]
"""A line's name, points, colour and style."""


def _over_time(traces: list[f.Trace], y: f.Axis, **layout: Any) -> Figure:
    x = f.date_axis("") | {"title": None, "tickangle": 0, "hoverformat": "%b %-d, %H:%M:%S"}
    times = [time for trace in traces for time in (*trace["x"], *trace.get("base", ())) if isinstance(time, datetime)]
    if max(times) - min(times) < SHORTEST_AXIS:  # around one instant, Plotly would count microseconds
        x["range"] = [min(times) - SHORTEST_AXIS / 2, max(times) + SHORTEST_AXIS / 2]
    figure = f.figure("", traces, x, y, **{"height": HEIGHT, "hovermode": "x unified", **layout})
    figure["layout"]["legend"] |= {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"}
    return figure


def _scaled(unit: str, values: Sequence[float | None]) -> tuple[f.Axis, float]:
    name, size = formats.scale(unit, max((value or 0 for value in values), default=0))
    return f.axis(capital(name), hoverformat=",.3~r", separatethousands=True), size


def lines(series: Sequence[Series], unit: str) -> Figure | None:
    """Leaves out lines with no value. `unit` is the source's, or `%` for shares."""
    if not (series := [each for each in series if any(value is not None for _, value in each[1])]):
        return None
    y, size = _scaled(unit, [value for _, points, _, _ in series for _, value in points])
    if unit == "%":
        y |= {"title": None, "tickformat": ".0%", "hoverformat": ".0%", "range": [-0.02, 1.03]}
    traces = [
        f.line(name, [time for time, _ in points], [value and value / size for _, value in points], colour, **style)
        for name, points, colour, style in series
    ]
    return _over_time(traces, y, showlegend=len(traces) > 1)


def stacks(rows: list[Row], parts: dict[str, tuple[str, str]], unit: str, now: datetime) -> Figure:
    """Each part is a column of the rows, with its name and colour. A row lasts for its `step` from its `time`."""
    y, size = _scaled(unit, [row[column] for row in rows for column in parts])
    times, step_ms = [row["time"] for row in rows], rows[0]["step"] / timedelta(milliseconds=1)
    traces = [
        f.columns(name, times, [row[column] / size for row in rows], colour, offset=0, width=0.85 * step_ms)
        for column, (name, colour) in parts.items()
    ]
    if unit == "runs" and max(sum(row[column] for column in parts) for row in rows) < 5:
        y |= {"dtick": 1, "range": [0, 5]}
    figure = _over_time(traces, y, barmode="stack")
    # Twelve steps at the least, or a young cluster's first bar would fill the figure.
    end = max(times[-1] + rows[0]["step"], now)
    figure["layout"]["xaxis"]["range"] = [min(times[0], end - 12 * rows[0]["step"]), end]
    return figure


def window_length(rows: list[Row]) -> timedelta:
    """Returns the usual one. A run's first and last windows are shorter."""
    return median_high([row["time"] - row["start_time"] for row in rows] or [timedelta()])


def points(rows: list[Row], column: str, ahead: bool = False) -> Points:
    """Rows are windows in order. `ahead` moves the line on by one window."""
    drawn: Points = []
    step = window_length(rows)
    spacing = median_high([later["time"] - row["time"] for row, later in pairwise(rows)] or [step])
    for before, row in zip([None, *rows], rows, strict=False):
        if before and row["time"] - before["time"] > GAP_FACTOR * spacing:
            drawn.append((row["start_time"], None))
        drawn.append((row["time"] + step * ahead, row[column]))
    return drawn


def timeline(runs: list[Row], lane: str | None, now: datetime) -> Figure | None:
    """Draws a bar for each run, in a lane for each value of the column `lane`. A task's runs come newest first."""
    spans: dict[str, list[tuple[str, datetime, datetime, str]]] = {name: [] for name in RUN_COLOURS}
    next_starts: dict[str, datetime] = {}
    lanes = [(run[lane] or "unknown") if lane else "Runs" for run in runs]
    for run, place in zip(runs, lanes, strict=True):
        start, next_start = run["started_at"], next_starts.get(run["task"])
        next_starts[run["task"]] = start
        state = formats.OUTCOMES.get(run["outcome"]) or (UNENDED if next_start else RUNNING)
        end = max(run["ended_at"] or next_start or now, start)
        said = [state, formats.span(end - start), cause(run["reason"], run["exit_code"])[:80]]
        spans[state].append((place, start, end, " · ".join([*filter(None, said), f"from {formats.when(start)}"])))
    traces = []
    for state, own in spans.items():
        if own:
            places, starts, ends, texts = zip(*own, strict=True)
            lengths_ms = [(end - start) / timedelta(milliseconds=1) for _, start, end, _ in own]
            bars = f.columns(state, lengths_ms, places, RUN_COLOURS[state], base=starts, orientation="h", opacity=0.5)
            # A mark at each end tells runs apart, and shows those too short for a bar.
            stroke = {"color": RUN_COLOURS[state], "width": 2}
            symbol = {"Failed": "x-thin", "Lost": "x-thin", RUNNING: "triangle-right"}.get(state, "line-ns")
            marks = f.dots(state, ends, places, RUN_COLOURS[state], symbol=symbol, line=stroke, size=9)
            shared = {"hoverinfo": "text", "legendgroup": state}
            traces += [f.hovering(bars, texts) | shared, f.hovering(marks, texts) | shared | {"showlegend": False}]
    if not traces:
        return None
    y = f.list_axis(formats.words(lane or ""), lanes, longest=18)
    figure = _over_time(traces, y, barmode="overlay", hovermode="closest", height=105 + 26 * len({*lanes}), bargap=0.4)
    figure["layout"]["margin"]["t"] = 34
    return figure
