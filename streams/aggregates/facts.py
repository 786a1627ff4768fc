"""Turns records into the facts that the aggregates count, and brings their memory up to date."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from records.codes import Kind
from records.policy import Policy
from records.schema import MEASURES, SECOND_US, column
from storage.aggregate_tables import AVERAGED, FACTORS, FEATURES, KILLER_USAGE
from streams.aggregates.last_windows import pair
from streams.aggregates.lives import FACT, Mark, follow
from streams.aggregates.memory import SWEEP_US, Memory
from streams.inputs import numbers
from streams.periods import periods
from streams.texts import hashes

SMALLEST, LARGEST = 1e-30, 1e30
"""A smaller amount counts as 0 and a larger one as unknown, so that no product of them overflows in a view."""

_AVERAGED = [FEATURES.index(name) for name in AVERAGED]
_NO_WINDOWS = np.zeros((0, len(FEATURES))), np.zeros((0, len(KILLER_USAGE.sums)))


@dataclass(frozen=True)
class Facts:
    records: pa.Table
    rows: np.ndarray
    """A FACT for each record."""
    marks: np.ndarray
    features: np.ndarray
    """The FEATURES of each of `windows`."""
    used: np.ndarray
    """What each of `windows` adds to KILLER_USAGE."""
    last_windows: np.ndarray
    killer_pasts: np.ndarray
    """What tasks had used by the time that they became killers."""
    abandoned: np.ndarray
    """Tasks that were forgotten while they ran."""

    @cached_property
    def windows(self) -> np.ndarray:
        """The usage of tasks. That of alloc instances repeats it."""
        return self.where(self.marked(Mark.WINDOW))

    @cached_property
    def verdicts(self) -> np.ndarray:
        """The events in which a task failed or finished."""
        return self.where(self.marked(Mark.VERDICT))

    def marked(self, mark: Mark) -> np.ndarray:
        return self.marks & mark.value != 0

    def where(self, mask: np.ndarray) -> np.ndarray:
        return self.rows.take(mask.nonzero()[0])

    def ids(self, name: str, mask: np.ndarray) -> pa.Array:
        return column(self.records, name).take(mask.nonzero()[0])


def observe(memory: Memory, records: pa.Table, clock_us: int, policy: Policy) -> Facts:
    """Takes the same records and clock as the step. Like it, it does not depend on where frames end."""
    rows, marks = _read(records), np.zeros(records.num_rows, np.int16)
    parts, abandoned = [], []
    for first, last, begins_us in periods(records, memory.now_us, SWEEP_US):
        abandoned.append(memory.pass_time(begins_us))
        parts.append(_follow(memory, records.slice(first, last - first), rows[first:last], marks[first:last], policy))
    abandoned.append(memory.pass_time(clock_us))
    features, used, last_windows, pasts = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    gone = [tasks for tasks in abandoned if len(tasks)]
    return Facts(
        records, rows, marks, features, used, last_windows, pasts, np.concatenate(gone) if gone else abandoned[0]
    )


def _amounts(records: pa.Table, name: str) -> np.ndarray | float:
    """Returns a column as floats, with NaN for what is unknown."""
    if records.schema.get_field_index(name) < 0:
        return np.nan
    values = records[name].to_numpy()
    if values.dtype == np.float64:
        size = np.abs(values)
        if ((size > LARGEST) | ((size < SMALLEST) & (size > 0))).any():
            return np.where(size > LARGEST, np.nan, np.where(size < SMALLEST, 0.0, values))
    return values


def _read(records: pa.Table) -> np.ndarray:
    rows, present = np.zeros(records.num_rows, FACT), set(records.schema.names)
    for name in present.intersection(("kind", "type", "time_us", "start_us", "before_trace", "alloc_set")):
        rows[name] = numbers(records, name)
    for name in (*FACTORS, "tier"):
        rows[name] = _amounts(records, name)
    if "alloc_job" in present:
        rows["hosted"] = records["alloc_job"].is_valid().to_numpy()
    if "machine" in present:
        rows["machine"] = hashes(column(records, "machine")).astype(np.int32)
    return rows


def _follow(
    memory: Memory, records: pa.Table, rows: np.ndarray, marks: np.ndarray, policy: Policy
) -> tuple[np.ndarray, ...]:
    job_keys = hashes(column(records, "job"))
    task_keys = hashes(column(records, "task"), job_keys)
    rows["job"], _ = memory.jobs.locate(job_keys)
    rows["task"], _ = memory.tasks.locate(task_keys)
    if len(usage := np.flatnonzero(rows["kind"] == Kind.USAGE)):
        rows["series"][usage], _ = memory.series.locate(task_keys[usage])
        memory.series.rows["task"][rows["series"][usage]] = rows["task"][usage]
    follow(rows, marks, memory.jobs.rows, memory.tasks.rows, policy.killer_failures)
    features, used = _describe_windows(records, rows, marks) if len(usage) else _NO_WINDOWS
    return features, used, *pair(rows, memory.series.rows, features, used)


def _describe_windows(records: pa.Table, rows: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Inside an alloc set no memory is assigned, and the request stands in for it."""
    values = {name: rows[name] for name in FACTORS} | {name: _amounts(records, name) for name in MEASURES}
    assigned, request = values["memory_assigned"], values["memory_request"]
    values["memory_assigned"] = np.where(assigned > 0, assigned, np.where(request > 0, request, np.nan))
    ratio = np.minimum(values["memory_avg"] / values["memory_assigned"], LARGEST)  # single precision must hold it
    values |= {"memory_ratio": ratio, "failed": np.nan}
    features = np.empty((len(FEATURES), len(rows)))
    for index, name in enumerate(FEATURES):
        features[index] = values[name]
    windows = (marks & Mark.WINDOW.value).nonzero()[0]
    features = features.take(windows, axis=1)
    seconds = (rows["time_us"][windows] - rows["start_us"][windows]) / SECOND_US
    averaged = features[_AVERAGED]
    known = ~np.isnan(averaged)
    used = np.vstack([seconds, np.where(known, averaged, 0) * seconds, known * seconds])
    return np.ascontiguousarray(features.T), np.ascontiguousarray(used.T)
