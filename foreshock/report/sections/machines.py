"""Machines by platform and attribute, and their comings and goings."""

import pandas as pd

from foreshock.report import figures as f
from foreshock.report.chart import Parts, chart
from foreshock.report.sections.events import MOST_DAYS
from foreshock.report.subject import Units
from foreshock.report.wording import amount


def _short(name: str) -> str:
    return f.shorten(name, 18)


def _ranking(rows: pd.DataFrame, names: list[str], short: list[str], what: str) -> f.Figure:
    trace = f.bars("", names, rows["machines"], f.BLUE, rows["machines"].map("{:,}".format))
    ticks = [*map(f.as_text, dict(zip(names, short, strict=True)).values())]
    return f.figure("", [trace], f.axis("Number of machines"), f.list_axis(what, names) | {"ticktext": ticks})


@chart(
    "Machines by platform",
    """
    SELECT coalesce(platform, 'unknown') AS platform, cpu_capacity, memory_capacity, machines
    FROM machine_platforms WHERE cluster = {cluster} ORDER BY machines DESC, 1, 2, 3 LIMIT 12
    """,
    "There are no machine events.",
    "Up to the 12 commonest combinations of platform and size, over all machines that were seen.",
)
def platforms(rows: pd.DataFrame, units: Units) -> Parts:
    sizes = rows[["cpu_capacity", "memory_capacity"]].map(lambda size: "unknown" if pd.isna(size) else amount(size))
    size = " · CPU " + sizes["cpu_capacity"] + " · memory " + sizes["memory_capacity"]
    yield _ranking(rows, [*rows["platform"] + size], [*rows["platform"].map(_short) + size], "Platform and size")


@chart(
    "Machines by attribute",
    """
    SELECT coalesce(attribute, '') AS attribute, coalesce(value, '') AS value, machines
    FROM machine_attribute_counts WHERE cluster = {cluster} ORDER BY machines DESC, 1, 2 LIMIT 15
    """,
    "There are no machine attributes.",
    "Up to the 15 commonest pairs of attribute and value.",
)
def attributes(rows: pd.DataFrame, units: Units) -> Parts:
    short = rows["attribute"].map(_short) + " = " + rows["value"].map(_short)
    yield _ranking(rows, [*rows["attribute"] + " = " + rows["value"]], [*short], "Attribute")


@chart(
    "Machines that came and went",
    f"""
    SELECT day, added, removed, updated
    FROM machine_changes WHERE cluster = {{cluster}} AND day IS NOT NULL ORDER BY day DESC LIMIT {MOST_DAYS}
    """,
    "No machine event has a time within the trace.",
    f"Up to the latest {MOST_DAYS} days with machine events, which can reach past those of jobs and tasks.",
)
def changes(rows: pd.DataFrame, units: Units) -> Parts:
    colours = {"added": f.GREEN, "removed": f.RED, "updated": f.GREY}
    traces = [f.columns(name, rows["day"], rows[name], colour) for name, colour in colours.items()]
    yield f.figure("", traces, f.day_axis(rows["day"]), f.axis("Machine events per day"))


CHARTS = [platforms, attributes, changes]
