"""What runs used in their last window, by how they ended."""

import numpy as np
import pandas as pd

from foreshock.report import figures as f
from foreshock.report.chart import Missing, Parts, chart
from foreshock.report.subject import Units
from foreshock.report.wording import difference, percent
from records.wording import counted
from storage.aggregate_tables import FEATURES

NO_ENDS = "No run that failed or finished has a usage window with its memory and a limit or request."
_ONLY_FAILURES = Missing("No run that finished has a usage window, so there is nothing to compare failures with.")
_RATIO = "failed, finished, failure_ratio, failure_ratio_low, failure_ratio_high"
_NOTE = "Failed over failed and finished runs, by the run's last window, with 95% intervals."
_POPULATIONS = {"last_window": "Last windows of runs that failed or finished", "window": "All usage windows"}
_POPULATIONS["run"] = "Runs that failed or finished"


def _ratios(name: str, x: pd.Series, rows: pd.DataFrame, colour: str) -> f.Trace:
    trace = f.with_interval(f.columns(name, x, rows["failure_ratio"], colour), rows, "failure_ratio")
    return f.hovering(trace, (f"{row.failed:,} failed, {row.finished:,} finished" for row in rows.itertuples()))


def _against_rest(rows: pd.DataFrame, chosen: pd.Series, did: str) -> Parts:
    """Says nothing unless there are runs on both sides, and some failed."""
    ended = rows["failed"] + rows["finished"]
    failed, runs = rows["failed"][chosen].sum(), ended[chosen].sum()
    other_failed, others = rows["failed"][~chosen].sum(), ended[~chosen].sum()
    if runs and others and failed + other_failed:
        yield (
            f"Of runs that {did} in their last window, {failed:,} in {runs:,} failed rather than finished "
            f"({percent(failed / runs)}), against {percent(other_failed / others)} of the rest "
            f"({difference(failed, runs, other_failed, others)})."
        )


@chart(
    "Failure ratio by memory decile",
    f"""
    SELECT memory_class, {_RATIO}
    FROM failure_by_memory WHERE cluster = {{cluster}} AND failed + finished > 0 ORDER BY memory_class
    """,
    NO_ENDS,
    _NOTE,
)
def deciles(rows: pd.DataFrame, units: Units) -> Parts:
    if not rows["finished"].any():
        yield _ONLY_FAILURES
        return
    names = {n: f"{10 * n - 10}-{10 * n}%" for n in range(1, 10)} | {10: "90% and up"}
    x = f.category_axis("Average memory over assigned memory", names.values()) | {"range": [-0.5, 9.5]}
    yield f.figure("", [_ratios("", rows["memory_class"].map(names), rows, f.RED)], x, f.share_axis("Failure ratio"))
    yield from _against_rest(rows, rows["memory_class"] == 10, "averaged 90% or more of their assigned memory")


@chart(
    "Failure ratio over and within the assigned memory",
    f"""
    SELECT measure, exceeded, {_RATIO}
    FROM memory_overruns WHERE cluster = {{cluster}} AND failed + finished > 0 ORDER BY measure, exceeded
    """,
    NO_ENDS,
    _NOTE,
)
def overruns(rows: pd.DataFrame, units: Units) -> Parts:
    if not rows["finished"].any():
        yield _ONLY_FAILURES
        return
    rows = rows.assign(side=rows["exceeded"].map({False: "within", True: "over"}))
    traces = [
        _ratios(f"{side} the assigned memory", own["measure"], own, colour)
        for side, own, colour in f.present(rows, "side", {"within": f.BLUE, "over": f.RED})
    ]
    yield f.figure("", traces, f.category_axis("Measure of memory", rows["measure"]), f.share_axis("Failure ratio"))
    if not rows["exceeded"].any():
        yield Missing("No run that failed or finished was over its assigned memory in its last window.")
    peaks = rows[rows["measure"] == "peak"]
    yield from _against_rest(peaks, peaks["exceeded"], "peaked over their assigned memory")


@chart(
    "Average CPU against peak memory",
    """
    SELECT outcome, cpu_avg, memory_peak, runs
    FROM (
        SELECT *, row_number() OVER (PARTITION BY outcome ORDER BY runs DESC, cpu_from, memory_from) AS place
        FROM usage_by_outcome WHERE cluster = {cluster} AND cpu_from > 0 AND memory_from > 0
    ) ranked
    WHERE place <= 150 ORDER BY outcome, place
    """,
    "No run that ended has a usage window with some CPU and some peak memory.",
    "Runs by their last window. A circle stands for the runs within a factor of two, and its area for their number. "
    "Up to 150 are shown for each outcome, and none for a usage of 0.",
)
def cloud(rows: pd.DataFrame, units: Units) -> Parts:
    rows = rows.assign(size=4 + 30 * np.sqrt(rows["runs"] / rows["runs"].max()))
    colours = {name: f.TYPES[name] for name in ("finish", "kill", "evict", "lost", "fail")}
    traces = [
        f.hovering(
            f.dots(name, own["cpu_avg"], own["memory_peak"], colour, size=[*own["size"]], opacity=0.55),
            (counted(runs, "run") for runs in own["runs"]),
        )
        for name, own, colour in f.present(rows, "outcome", colours)
    ]
    x = f.log_axis(f"Average CPU ({units.cpu})", rows["cpu_avg"])
    yield f.figure("", traces, x, f.log_axis(f"Peak memory ({units.memory})", rows["memory_peak"]), height=440)


@chart(
    "Correlation matrix of the features",
    """
    SELECT population, feature, other, observations, correlation
    FROM feature_correlations
    WHERE cluster = {cluster} AND population IN ('last_window', 'window', 'run') AND correlation IS NOT NULL
    ORDER BY population, feature, other
    """,
    "There are no usage windows, and no runs that failed or finished, whose features vary.",
    "Pearson's r, each pair over the rows that have both. Features that are unknown or constant are left out. "
    "cpi is cycles, and mai is memory accesses, per instruction.",
)
def matrix(rows: pd.DataFrame, units: Units) -> Parts:
    # A population in which failing varies says more than one in which it does not.
    usable = {*rows["population"][rows["feature"] == "failed"]} or {*rows["population"]}
    population = next(name for name in _POPULATIONS if name in usable)
    grid = rows[rows["population"] == population].pivot(index="feature", columns="other", values="correlation")
    order = [name for name in FEATURES if name in grid]
    names = [name.replace("_", " ").replace("cpu", "CPU") for name in order]
    heatmap = {"type": "heatmap", "x": names, "y": names, "z": grid.loc[order, order].round(3).to_numpy().tolist()}
    scale = {"zmin": -1, "zmax": 1, "colorscale": [[0, f.BLUE], [0.5, "#f4f4f4"], [1, f.RED]], "xgap": 1, "ygap": 1}
    labels = {
        "texttemplate": "%{z:.2f}",
        "textfont": {"size": 11},
        "colorbar": {"title": {"text": "r"}, "thickness": 12},
    }
    x, y = f.category_axis("Feature", names), f.list_axis("Feature", names)
    yield f.figure(_POPULATIONS[population], [heatmap | scale | labels], x, y, height=190 + 27 * len(names))


CHARTS = [deciles, overruns, cloud, matrix]
