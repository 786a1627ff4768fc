"""Plotly figures as plain dicts, which are many times quicker to make than `graph_objects`.

They have no background and no colour of text, so they suit a light page and a dark one.
"""

import html
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd

from foreshock.report.chart import Figure
from records.codes import EventType, Tier

BLUE, ORANGE, GREEN, RED, PURPLE = "#3b7dd8", "#e8912d", "#2a9d8f", "#d6404e", "#8a63c9"
GREY, BROWN, SKY, PINK, OLIVE, SLATE = "#a3abb7", "#94614a", "#6cc0e5", "#df86b8", "#a9ad3c", "#5c6b80"
GRID = "rgba(128,138,155,0.2)"

_OF_TYPES = (BLUE, PINK, OLIVE, SKY, ORANGE, RED, GREEN, PURPLE, BROWN, SLATE, GREY)
TYPES = {code.name.lower(): colour for code, colour in zip(EventType, _OF_TYPES, strict=False)}
TIERS = {code.name.lower(): colour for code, colour in zip(Tier, (SKY, GREEN, ORANGE, BLUE, PURPLE), strict=True)}
TIERS["unknown"] = GREY

LONGEST_LABEL = 26
FEW_DAYS = 5
"""Up to so many days are each named. On an axis of dates, Plotly would tick hours between them."""

TIME_TICKS = {1e-6: "1 µs", 1e-4: "0.1 ms", 0.01: "10 ms", 0.1: "0.1 s", 1: "1 s", 10: "10 s", 60: "1 min"}
TIME_TICKS |= {600: "10 min", 3600: "1 h", 6 * 3600: "6 h", 86400: "1 d", 7 * 86400: "7 d", 30 * 86400: "30 d"}

Trace = dict[str, Any]
Axis = dict[str, Any]
Mark = Callable[[str, pd.Series, pd.Series, str], Trace]


def as_text(name: object) -> str:
    """Plotly reads tags and entities in every label."""
    return html.escape(str(name), quote=False)


def shorten(name: str, longest: int) -> str:
    """Keeps both ends, as names often differ only in their last characters."""
    tail = longest // 3
    return name if len(name) <= longest else f"{name[: longest - tail - 1]}…{name[-tail:]}"


def told_apart(names: Sequence[str], longest: int) -> list[str]:
    """Shortens names. Those that would read the same, as a job's pods do, keep the words in which they differ."""
    short = [shorten(name, longest) for name in names]
    for label in {label for label in short if short.count(label) > 1}:
        alike = {place: re.split(r"(?<=[\W_])", name) for place, name in enumerate(names) if short[place] == label}
        shared = [word for word in next(iter(alike.values())) if all(word in words for words in alike.values())]
        for place, words in alike.items():
            own = "".join("…" if word in shared else word for word in words)
            short[place] = shorten(re.sub(r"[\W_]?…+", "…", own), longest)
    return short


def axis(title: str, **options: Any) -> Axis:
    style = {"automargin": True, "gridcolor": GRID, "zerolinecolor": GREY, "hoverformat": ",.6~r"}
    style |= {"rangemode": "tozero", "ticklabelstandoff": 4, "exponentformat": "SI"}
    return {"title": {"text": title, "standoff": 10, "font": {"size": 12}}, **style, **options}


def share_axis(title: str, **options: Any) -> Axis:
    return axis(f"{title} (%)", tickformat=".4~%", hoverformat=".2%", **options)


def log_axis(title: str, values: pd.Series) -> Axis:
    """Has a tick at each power of ten, and more only if the values are too close for that."""
    wide = values.max() > 20 * values[values > 0].min()
    ticks = {"dtick": 1 if values.max() < 1e8 * values[values > 0].min() else 2} if wide else {"dtick": "D2"}
    return axis(f"{title}, log scale", type="log", minorloglabels="complete", **ticks)


def seconds_axis(title: str) -> Axis:
    return axis(f"{title}, log scale", type="log", tickvals=[*TIME_TICKS], ticktext=[*TIME_TICKS.values()])


def date_axis(title: str) -> Axis:
    return axis(f"{title} (UTC)", type="date", hoverformat="%Y-%m-%d %H:%M", showgrid=False)


def day_axis(days: pd.Series) -> Axis:
    distinct = sorted({*days})
    if len(distinct) > FEW_DAYS:
        return date_axis("Day") | {"tickformat": "%b %-d<br>%Y", "hoverformat": "%Y-%m-%d", "nticks": 6}
    margin = 0.5 + max(3 - len(distinct), 0) / 2  # or one day's bar would fill the figure
    return category_axis("Day (UTC)", distinct) | {"range": [-margin, len(distinct) - 1 + margin]}


def category_axis(title: str, order: Iterable[object]) -> Axis:
    """Takes the names as they are, even those that look like numbers or dates."""
    return axis(title, type="category", categoryarray=[*dict.fromkeys(map(as_text, order))], showgrid=False)


def list_axis(title: str, order: Iterable[object], longest: int = LONGEST_LABEL) -> Axis:
    """Names from the top down. A long one is cut short, and shown whole on hover."""
    names = [*dict.fromkeys(map(str, order))]
    short = [*map(as_text, told_apart(names, longest))]
    ticks = {"tickvals": [*map(as_text, names)], "ticktext": short}  # a place such as 3 would be taken for a name
    return category_axis(title, names) | ticks | {"autorange": "reversed"}


def _values(values: Iterable[Any]) -> list[Any]:
    return [as_text(value) if isinstance(value, str) else None if pd.isna(value) else value for value in values]


def _trace(kind: str, name: str, x: Iterable[Any], y: Iterable[Any], **options: Any) -> Trace:
    return {"type": kind, "name": as_text(name), "x": _values(x), "y": _values(y), **options}


def columns(name: str, x: Iterable[Any], y: Iterable[Any], colour: str, **options: Any) -> Trace:
    return _trace("bar", name, x, y, marker={"color": colour}, **options)


def labelled(trace: Trace, labels: Iterable[str]) -> Trace:
    """Writes above each column."""
    return trace | {"text": _values(labels), "textposition": "outside", "cliponaxis": False, "constraintext": "none"}


def bars(name: str, names: Iterable[str], lengths: Iterable[Any], colour: str, labels: Iterable[str] = ()) -> Trace:
    """Horizontal, for a `list_axis`."""
    lengths = _values(lengths)
    # A bar too short to be drawn would lose its label if Plotly chose the place.
    longest = max((length or 0 for length in lengths), default=0)
    places = ["auto" if (length or 0) > longest / 4 else "outside" for length in lengths]
    text = {"text": _values(labels), "textposition": places, "textangle": 0, "cliponaxis": False}
    text["insidetextanchor"] = "start"  # or, on a phone, a label longer than its bar would cover the names
    hover = {"hovertext": _values(names), "hovertemplate": "%{hovertext}: %{x}"}
    return columns(name, lengths, names, colour, orientation="h", constraintext="none", **text, **hover)


def line(name: str, x: Iterable[Any], y: Iterable[Any], colour: str, **style: Any) -> Trace:
    trace = _trace("scatter", name, x, y, line={"color": colour, "width": 2, **style}, marker={"size": 5})
    return trace | {"mode": "lines+markers" if sum(value is not None for value in trace["y"]) < 12 else "lines"}


def dots(name: str, x: Iterable[Any], y: Iterable[Any], colour: str, **marker: Any) -> Trace:
    return _trace(
        "scatter", name, x, y, mode="markers", cliponaxis=False, marker={"color": colour, "size": 8, **marker}
    )


def hovering(trace: Trace, texts: Iterable[str]) -> Trace:
    return trace | {"hovertext": _values(texts)}


def with_interval(trace: Trace, rows: pd.DataFrame, column: str, along: str = "y") -> Trace:
    """Adds whiskers from a view's `column_low` to its `column_high`."""
    above, below = rows[f"{column}_high"] - rows[column], rows[column] - rows[f"{column}_low"]
    colour = SLATE if trace["type"] == "bar" else trace["marker"]["color"]
    whiskers = {"array": _values(above), "arrayminus": _values(below), "color": colour, "thickness": 1.2, "width": 3}
    return trace | {f"error_{along}": whiskers}


def figure(title: str, traces: Iterable[Trace], x: Axis, y: Axis, **layout: Any) -> Figure:
    """A figure with a `list_axis` is as tall as its names need."""
    data = list(traces)
    lanes = 1 if layout.get("barmode") == "stack" else sum(trace["type"] == "bar" for trace in data)
    listed = y.get("autorange") == "reversed"
    named = sum(bool(trace.get("name")) for trace in data)
    above = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"} if named <= 4 else {}
    top = 12 + (24 if title else 0) + (22 if named and above else 0)
    style = {
        "title": {"text": title, "x": 0, "y": 1, "pad": {"t": 8}, "font": {"size": 13, "weight": 600}},
        "height": top + (70 + len(y["categoryarray"]) * max(26, 10 + 15 * lanes) if listed else max(270, 28 * named)),
        "margin": {"l": 10, "r": 24, "t": top, "b": 10},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "showlegend": named > 0,
        "legend": {"traceorder": "normal", "itemsizing": "constant", **above},
        "hoverlabel": {"namelength": -1},
        "bargap": 0.25 if listed else 0.35,
    }
    return {"data": data, "layout": {**style, "xaxis": x, "yaxis": y, **layout}}


def present(rows: pd.DataFrame, column: str, colours: dict[str, str]) -> list[tuple[str, pd.DataFrame, str]]:
    """Returns the name, rows and colour of each value of `column` that occurs, in the order of `colours`."""
    groups = [(name, rows[rows[column] == name], colour) for name, colour in colours.items()]
    return [(name.replace("_", " "), own, colour) for name, own, colour in groups if len(own)]
