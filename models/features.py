"""What the risk models see. Features are counts, shares, seconds and ratios, so that they carry between clusters.

NaN means unknown. The step fills these rows in `streams/describe.py`, except for the usage part, which is made here.
"""

from functools import cache

import numpy as np

from records.schema import MEASURES


def _floats(*names: str) -> list[tuple[str, np.dtype]]:
    return [(name, np.dtype(np.float32)) for name in names]


HISTORY = np.dtype(
    _floats(
        "ended",  # how many have ended, fading slowly
        "running",
        "recent_failures",  # fading quickly
        "recent_share",  # failures over ends, fading quickly
        "share",  # failures over ends, fading slowly
        "per_start",  # failures over starts
        "peers",  # ended retries after a failure if this is one, else the other ends
        "peer_share",
        "finish_share",
        "evict_share",
        "last_few",  # the share among about the last 3 ends
        "last_many",  # and about the last 30
        "streak",  # failures in a row, or minus the other ends in a row
        "last_outcome",
        "since_failure_s",
        "since_finish_s",
        "since_start_s",
        "failed_length_s",
        "finished_length_s",
    )
)
"""How the runs of a job, a program or an owner have ended lately; or the jobs of a program or an owner."""

USAGE = np.dtype(
    _floats(
        "memory",  # average memory over the limit
        "memory_peak",
        "over_assigned",  # average over assigned memory, the KNN paper's rule
        "memory_growth",  # over the windows of this run that are remembered, as a share of the limit
        "next_memory_peak",
        "windows_left",
        "cpu",  # average CPU over the request
        "cpu_change",  # against the task's own recent mean
        "next_cpu",
        "cpi_change",
    )
)

RUN = np.dtype(
    [
        *_floats("tier", "scheduling_class", "cpu_request", "memory_request"),  # requests over the owner's usual
        *_floats("starts", "failures", "streak", "evictions", "last_outcome", "last_length_s", "length_change"),
        *_floats("since_failure_s", "wait_s", "same_machine", "age_s", "age_over_failed", "age_over_finished"),
        *_floats("job_age_s", "job_tasks", "job_failed_tasks", "job_worst_streak", "job_ended"),
        *_floats("program_job_share", "owner_job_share"),
        *_floats("retry", "inherited"),  # it follows a failure; that of a run whose start was not seen
        *_floats("job_retries", "job_retry_share"),  # its retries that ended other than by eviction; those that failed
        *_floats("last_memory"),  # the peak over the limit in the last window of the run before
        ("job", HISTORY),
        ("program", HISTORY),
        ("owner", HISTORY),
        ("usage", USAGE),
    ]
)
"""A run of a task: at its start, at one of its windows, or when its siblings fail."""

JOB = np.dtype(
    [
        *_floats("tier", "scheduling_class", "wait_s", "starts"),
        ("name", HISTORY),
        ("program", HISTORY),
        ("owner", HISTORY),
    ]
)
"""A job at its start."""


@cache
def names(layout: np.dtype) -> list[str]:
    """Returns the columns of `matrix`, such as `job.share`."""
    found = []
    for name in layout.names or ():
        found += [f"{name}.{part}" for part in names(layout[name])] or [name]
    return found


def matrix(rows: np.ndarray) -> np.ndarray:
    """Views rows of features as a two-dimensional float32 array."""
    return rows.view(np.float32).reshape(len(rows), rows.dtype.itemsize // 4)


def usage_features(
    history: np.ndarray, forecast: np.ndarray, windows_left: np.ndarray, cpu_request: np.ndarray, limit: np.ndarray
) -> np.ndarray:
    """Returns USAGE rows from the windows of the current run (NaN before it began) and the next window's forecast."""
    series = dict(zip(MEASURES, history.transpose(2, 0, 1), strict=True))
    upcoming = dict(zip(MEASURES, forecast.T, strict=True))
    memory = series["memory_avg"]
    oldest = memory[np.arange(len(memory)), np.isfinite(memory).argmax(axis=1)]
    rows = np.empty(len(history), USAGE)
    with np.errstate(all="ignore"):
        rows["memory"] = memory[:, -1] / limit
        rows["memory_peak"] = series["memory_peak"][:, -1] / limit
        rows["over_assigned"] = memory[:, -1] / series["memory_assigned"][:, -1]
        rows["memory_growth"] = (memory[:, -1] - oldest) / limit
        rows["next_memory_peak"] = upcoming["memory_peak"] / limit
        rows["cpu"] = series["cpu_avg"][:, -1] / cpu_request
        rows["next_cpu"] = upcoming["cpu_avg"] / cpu_request
        rows["cpu_change"], rows["cpi_change"] = _over_mean(series["cpu_avg"]), _over_mean(series["cpi"])
    rows["windows_left"] = np.minimum(windows_left, 1000)
    values = matrix(rows)
    values[np.isinf(values)] = np.nan
    return rows


def _over_mean(series: np.ndarray) -> np.ndarray:
    known = np.isfinite(series)
    return series[:, -1] * known.sum(axis=1) / np.where(known, series, 0).sum(axis=1)
