"""What the aggregates remember of tasks and jobs, and when they forget it. 0 means none for slots, times and hashes."""

import numpy as np

from records.codes import EventType
from records.schema import AFTER_TRACE_US, DAY_US, HOUR_US
from storage.aggregate_tables import FACTORS, FEATURES, KILLER_USAGE
from streams.layout import f4, f8, flag, i1, i4, i8, layout
from streams.pool import Pool

SWEEP_US = 3 * HOUR_US
JOB_OVER_US = HOUR_US
DONE_US = DAY_US
SILENT_US = 35 * DAY_US
"""Longer than Google's traces, in which a task can run from beginning to end without an event."""

JOB = layout(key=i8, last_us=i8, ended=flag, alloc_set=flag)

RUN = layout(start_us=i8, end_us=i8, machine=i4, outcome=i1)
"""A task's run 0 is the one that it may have been in when it was first seen."""

TASK = layout(
    key=i8,
    job=i4,
    series=i4,
    last_us=i8,
    event_us=i8,  # this and the next two describe its latest event
    state=i1,
    before_trace=flag,
    **dict.fromkeys(FACTORS, f8),
    tier=f4,
    **dict.fromkeys(("alloc_set", "described", "hosted", "scheduled", "judged", "killer", "running", "timed"), flag),
    failures=i4,
    runs=i4,
    run=RUN,
    prior=RUN,
    cpu_s=f8,  # requested by this run so far
    memory_s=f8,
    ended_us=i8,  # this and the next describe its latest end, if it has not started since
    ended=i1,
    cause=i1,  # this and the next three say how this run came about
    was_killer=flag,
    same_machine=f4,
    decade=i1,
)

SERIES = layout(
    key=i8, task=i4, runs=(i4, 2), ends_us=(i8, 2), features=(f4, (2, len(FEATURES))), used=(f8, len(KILLER_USAGE.sums))
)
"""A task's usage: in all, and the latest window of its last two runs, at the parity of the run's number plus one."""

_ROWS = {"jobs": JOB, "tasks": TASK, "series": SERIES}


class Memory:
    def __init__(self) -> None:
        self.jobs, self.tasks, self.series = (Pool(np.zeros(1, kind)) for kind in _ROWS.values())
        self.now_us = 0

    def pass_time(self, now_us: int) -> np.ndarray:
        """Forgets at fixed times, so that every replay forgets alike. Returns the tasks forgotten while running."""
        sweep_us = now_us // SWEEP_US * SWEEP_US
        due, self.now_us = sweep_us > self.now_us, max(self.now_us, now_us)
        return self._forget(sweep_us) if due else self.tasks.rows[:0]

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns the whole memory as views that hold until it next changes."""
        rows = {name: getattr(self, name).used.view(np.uint8) for name in _ROWS}
        return {"header": np.array([self.now_us], np.int64), **rows}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Memory":
        memory = cls()
        memory.now_us = int(arrays["header"][0])
        for name, kind in _ROWS.items():
            setattr(memory, name, Pool(arrays[name].view(kind)))
        return memory

    def _forget(self, now_us: int) -> np.ndarray:
        jobs, tasks = self.jobs.used, self.tasks.used
        over = jobs["ended"] & (jobs["last_us"] <= now_us - JOB_OVER_US)
        done = (tasks["ended"] == EventType.FINISH) | (tasks["ended"] == EventType.KILL)
        silent = tasks["last_us"] <= now_us - np.where(done, DONE_US, SILENT_US)
        doomed = (tasks["key"] != 0) & (silent | (over[tasks["job"]] & ~tasks["running"]))
        abandoned = tasks.take(np.flatnonzero(doomed & tasks["running"]))
        self.series.release(doomed[self.series.used["task"]])
        self.tasks.release(doomed)
        unused = (jobs["key"] != 0) & (over | (jobs["last_us"] <= now_us - SILENT_US))
        unused[tasks["job"]] = False
        self.jobs.release(unused)
        return abandoned[abandoned["event_us"] < AFTER_TRACE_US]
