"""What right-sizing keeps of a job's usage: a few sums and the highest memory, for each hour."""

import numpy as np

from records.codes import Kind
from records.schema import AFTER_TRACE_US, HOUR_US, SECOND_US
from storage.aggregate_tables import FEATURES, JOB_HOURS
from storage.totals import Chunk
from streams.aggregates.facts import Facts
from streams.aggregates.summing import summed
from streams.texts import hashes

PEAK_STEPS = 256
"""Peaks are rounded up to a multiple of 1/256 of the next power of two, under 0.8%, so that their rows can merge."""


def job_hours(facts: Facts) -> Chunk | None:
    """A window belongs to the hour in which it ends, and weighs as much as it is long.

    A maximum cannot be added up, so it is a key: the frame's highest for the job and hour. How an hour's sums are
    spread over such keys depends on the frames, but their total and the highest key do not.
    """
    if not len(windows := facts.windows):
        return None
    jobs = facts.ids("job", (facts.rows["kind"] == Kind.USAGE) & ~facts.rows["alloc_set"])
    hour = (windows["time_us"] - 1) // HOUR_US
    seconds = np.maximum((windows["time_us"] - windows["start_us"]) / SECOND_US, 1)
    seconds[windows["time_us"] >= AFTER_TRACE_US] = 0
    cpu, memory, peak, cpu_request, memory_request = (
        np.maximum(facts.features[:, FEATURES.index(name)], 0)
        for name in ("cpu_avg", "memory_avg", "memory_peak", "cpu_request", "memory_request")
    )
    columns = {"hour": hour, "peak": _highest(np.fmax(memory, peak), hashes(jobs, hour))}
    columns |= {"seconds": seconds, "cpu_roots": seconds * np.sqrt(np.nan_to_num(cpu))}
    amounts = {"cpu": cpu, "memory": memory, "cpu_request": cpu_request, "memory_request": memory_request}
    for name, values in amounts.items():
        columns[name], columns[f"{name}_s"] = seconds * np.nan_to_num(values), seconds * ~np.isnan(values)
    return summed(JOB_HOURS, columns, subjects=jobs)


def _highest(peaks: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns, for each row, the highest peak of its group, rounded up."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    highest = np.full(len(distinct), np.nan)
    np.fmax.at(highest, group_of, peaks)
    fraction, exponent = np.frexp(highest)
    return np.ldexp(np.ceil(fraction * PEAK_STEPS) / PEAK_STEPS, exponent)[group_of]
