"""Tasks that fail again and again, and how tasks were restarted."""

import numpy as np
import pandas as pd

from tests.reference.history import KILLER_FAILURES, in_trace
from tests.reference.raw import FAILURES
from tests.reference.statistics import by, distribution, share, wilson

WAITS = {0: "under 1 s", 1: "1-10 s", 10: "10-100 s", 100: "100-1,000 s", 1000: "1,000 s or more"}


def views(history):
    tasks, runs = history.tasks[~history.tasks.alloc_set], history.runs[history.runs.attempt & ~history.runs.alloc_set]
    tasks = tasks.assign(killer=tasks.failures >= KILLER_FAILURES)
    yield "failures_per_task", by(tasks, "failures", "killer").size().to_frame("tasks")
    yield "killer_usage", _usage(tasks, runs[runs.outcome.notna()], history.windows)
    timed = (in_trace(runs.start_time) & in_trace(runs.cause_time)).fillna(False)
    restarts = runs[timed & runs.cause.isin([*FAILURES, "evict"])]
    placed = restarts.start_machine.notna() & restarts.machine_before.notna()
    restarts = restarts.assign(
        killer=restarts.start_failures >= KILLER_FAILURES,
        same_machine=(restarts.start_machine == restarts.machine_before).astype(float).where(placed),
        us=(restarts.start_time - restarts.cause_time).astype(float),
    )
    yield "rescheduling_waits", distribution(restarts, "cause", "killer", "same_machine")
    yield "rescheduling", _ways(restarts)


def _usage(tasks, runs, windows):
    groups = tasks.groupby("killer").failures.agg(tasks="size", failures="sum")
    was_killer = runs.end_failures - runs.failed >= KILLER_FAILURES
    held = runs.assign(runs=1)[["runs", "hours", "cpu_hours", "memory_hours"]].groupby(was_killer).sum()
    groups = groups.join(held.reindex(groups.index, fill_value=0))

    def summed(values):
        return values.groupby(windows.id.map(tasks.killer)).sum().reindex(groups.index, fill_value=0)

    groups["measured_hours"] = summed(windows.seconds) / 3600
    for name in ("cpu_avg", "cpu_peak", "memory_avg", "memory_peak", "cpu_request", "memory_request"):
        groups[name] = share(summed(windows[name] * windows.seconds), summed(windows[name].notna() * windows.seconds))
    return groups


def _ways(restarts):
    band = pd.cut(restarts.us / 1e6, [*WAITS, np.inf], right=False, labels=[*WAITS]).astype(int)
    marks = {"restarts": 1, "failed": restarts.failed, "unfinished": restarts.outcome.isna()}
    marks |= {name: restarts.outcome == name.removesuffix("ed") for name in ("finished", "evicted", "killed")}
    restarts = restarts.assign(wait_from_s=band, wait=band.map(WAITS), **marks)
    sums = by(restarts, "cause", "killer", "same_machine", "wait", "wait_from_s")[[*marks]].sum()
    ended = sums.restarts - sums.unfinished
    return sums.assign(**wilson("success_ratio", sums.finished, ended), **wilson("failure_ratio", sums.failed, ended))
