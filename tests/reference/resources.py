"""Requests, usage and capacity over time, from the overlap of each stretch of time with each window."""

import numpy as np
import pandas as pd

from tests.reference.raw import AFTER
from tests.reference.statistics import by, share

WINDOW_US = 300 * 10**6


def views(history):
    starts = window_starts(history)
    held, used, installed = _held(history.events), _used(history.windows), capacities(history.machine_events)
    means = pd.concat([window_means(stretches, starts) for stretches in (held, used, installed)], axis=1)
    for resource in ("cpu", "memory"):
        means[f"{resource}_used"] = means[f"{resource}_used"].where(means.tasks_measured > 0)
        means[f"{resource}_capacity"] = means[f"{resource}_capacity"].where(means.machines > 0)
    means.index = pd.Index(history.zero + pd.to_timedelta(starts, unit="us"), name="window_start")
    yield "resource_windows", _with_ratios(means)
    days = by(means.assign(day=means.index.date), "day")
    yield "resource_days", _with_ratios(days.mean()).assign(windows=days.size())


def window_starts(history):
    return np.arange(history.first_us // WINDOW_US, history.clock_us // WINDOW_US) * WINDOW_US


def window_means(stretches, starts):
    begin, end = stretches.begin.to_numpy(), stretches.end.to_numpy()
    levels = stretches.drop(columns=["begin", "end"])
    amounts, means = levels.astype(float).fillna(0).to_numpy(), []
    for start in starts:
        inside = np.flatnonzero((begin < start + WINDOW_US) & (end > start))
        overlap = np.minimum(end[inside], start + WINDOW_US) - np.maximum(begin[inside], start)
        means.append(overlap @ amounts[inside] / WINDOW_US)
    return pd.DataFrame(means, columns=levels.columns, dtype=float)


def _held(events):
    running = events[(events.run > 0) & (events.groupby(["id", "run"]).is_end.cumsum() == 0)]
    requests = {f"{name}_requested": running[f"{name}_request"].where(~running.hosted) for name in ("cpu", "memory")}
    return pd.DataFrame(
        {"begin": running.time, "end": running.next_time, "tasks_running": ~running.alloc_set, **requests}
    )


def _used(windows):
    levels = {"begin": windows.start, "end": windows.time, "tasks_measured": 1}
    for name in ("cpu", "memory"):
        used, request = windows[f"{name}_avg"], windows[f"{name}_request"]
        levels[f"{name}_used"] = used
        levels[f"{name}_part"] = used.where(request > 0)
        levels[f"{name}_whole"] = request.where(used.notna())
    return pd.DataFrame(levels)


def capacities(events):
    machines = events.groupby("machine")
    stretches = machines[["cpu_capacity", "memory_capacity"]].ffill()
    stretches = stretches.assign(begin=events.time, end=machines.time.shift(-1, fill_value=AFTER), machines=1)
    return stretches[events.type != "remove"]


def _with_ratios(means):
    means = means.copy()
    for name in ("cpu", "memory"):
        means[f"{name}_use_ratio"] = share(means.pop(f"{name}_part"), means.pop(f"{name}_whole"))
    return means
