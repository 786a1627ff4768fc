"""The evaluation's figures. Each has a bounded number of points, whatever the trace's size."""

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_curve

from foreshock.evaluation.measures import THRESHOLD
from foreshock.report.chart import Figure
from foreshock.report.figures import BLUE, GREEN, GREY, ORANGE, PURPLE, axis, date_axis, dots, figure, line, share_axis

MOST_POINTS = 600
COLOURS = (BLUE, ORANGE, GREEN, PURPLE)
TWO_LEGEND_ROWS = {"l": 10, "r": 24, "t": 76, "b": 10}


def precision_recall(runs: pd.DataFrame, scores: dict[str, str]) -> Figure:
    """The curves are steps, so that the area under each is its average precision."""
    curves = []
    for (name, score), colour in zip(scores.items(), COLOURS, strict=False):
        precision, recall, _ = (values[-2::-1] for values in precision_recall_curve(runs["failed"], runs[score]))
        kept = np.unique(np.searchsorted(recall, np.linspace(1e-9, 1, MOST_POINTS)))
        curve = line(name, [0, *recall[kept]], [precision[kept[0]], *precision[kept]], colour, shape="vh")
        curves.append(curve | {"mode": "lines"})
    return figure(
        "Precision against recall", curves, share_axis("Recall"), share_axis("Precision"), margin=TWO_LEGEND_ROWS
    )


def calibration(reliabilities: dict[str, pd.DataFrame]) -> Figure:
    curves = [
        line(name, bins["mean_risk"], bins["failure_rate"], colour)
        for (name, bins), colour in zip(reliabilities.items(), COLOURS, strict=False)
    ]
    ideal = line("calibrated", [0, 1], [0, 1], GREY, dash="dot")
    return figure("Calibration", [*curves, ideal], share_axis("Mean risk"), share_axis("Failure rate"))


def over_time(runs: pd.DataFrame, scores: dict[str, str], period: str, period_us: int) -> list[Figure]:
    starts = pd.to_datetime(runs["time_us"] // period_us * period_us, unit="us")
    flagged = runs[list(scores.values())] >= THRESHOLD
    hits, flags = flagged[runs["failed"]].groupby(starts).sum(), flagged.groupby(starts).sum()
    f1 = 2 * hits.reindex(flags.index, fill_value=0) / flags.add(runs["failed"].groupby(starts).sum(), axis=0)
    means = runs[["risk", "failed"]].groupby(starts).mean()
    quality = [
        line(name, f1.index, f1[score], colour) for (name, score), colour in zip(scores.items(), COLOURS, strict=False)
    ]
    rates = [
        line("mean risk", means.index, means["risk"], BLUE),
        line("failure rate", means.index, means["failed"], GREY),
    ]
    return [
        figure(f"F1 by {period}", quality, date_axis("Start"), axis("F1"), margin=TWO_LEGEND_ROWS),
        figure(f"Risk and failures by {period}", rates, date_axis("Start"), share_axis("Share of runs")),
    ]


def forecast_series(measure: str, time_us: pd.Series, forecast: pd.Series, actual: pd.Series) -> Figure:
    latest = slice(-MOST_POINTS // 3, None)
    times = pd.to_datetime(time_us.iloc[latest], unit="us")
    curves = [line("actual", times, actual.iloc[latest], GREY), line("forecast", times, forecast.iloc[latest], BLUE)]
    scale = axis(measure, rangemode="normal")
    return figure(f"{measure} of the task with most windows", curves, date_axis("Window's start"), scale)


def forecast_against_actual(measure: str, forecast: pd.Series, actual: pd.Series) -> Figure:
    pairs = pd.DataFrame({"actual": actual, "forecast": forecast}).dropna()
    pairs = pairs.sample(min(len(pairs), MOST_POINTS), random_state=0)
    ends = [0, pairs["actual"].max()]
    marks = [
        dots("window", pairs["actual"], pairs["forecast"], BLUE, size=4),
        line("exact", ends, ends, GREY, dash="dot"),
    ]
    return figure(f"{measure}: forecast against actual, a sample", marks, axis("Actual"), axis("Forecast"))
