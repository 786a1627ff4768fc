"""What the raw rows say of each job, task, run and window."""

import numpy as np
import pandas as pd

from tests.reference import raw
from tests.reference.raw import AFTER, ENDS, FAILURES, REQUESTS, SETTINGS

FACTORS = [*REQUESTS, "priority", "scheduling_class"]
KILLER_FAILURES = 10


class History:
    def __init__(self, folder, until_s):
        tables, self.zero = raw.read(folder)
        if until_s:
            tables = {name: rows[rows.time < until_s * 10**6].copy() for name, rows in tables.items()}
        self.job_events, self.machine_events, self.attributes = tables["jobs"], tables["machines"], tables["attributes"]
        self.raw_task_events = tables["tasks"]
        work = [tables[name] for name in ("jobs", "tasks", "usage")]
        times = pd.concat([rows.time[in_trace(rows.time)] for rows in work])
        self.first_us, self.clock_us = times.min(), times.max()
        alloc_sets = pd.concat([rows.job[rows.alloc_set == 1] for rows in work])
        for rows in work:
            rows["alloc_set"] = rows.job.isin(alloc_sets)
        self.records = _in_sequence(tables["usage"], tables["tasks"])
        self.events = _with_past(self.records[~self.records.is_window])
        self.runs = _runs(self.events)
        self.windows = _windows(self.records[self.records.is_window & ~self.records.alloc_set])
        self.tasks = _tasks(self.records, self.events)
        self.jobs = _jobs(self.job_events, self.tasks)
        named = pd.concat([tables[name][["job", "owner"]] for name in ("jobs", "tasks")])
        self.owners = named.groupby("job").owner.first()

    def day(self, time):
        """Null outside the trace."""
        return (self.zero + pd.to_timedelta(time.where(in_trace(time)), unit="us")).dt.date


def in_trace(time):
    return (time > 0) & (time < AFTER)


def _in_sequence(usage, events):
    """Windows come before the events of their instant. What a record leaves out is as the task's events last said."""
    records = pd.concat([usage.assign(is_window=True), events.assign(is_window=False).drop(columns="owner")])
    records = records.sort_values("time", kind="stable", ignore_index=True)
    records["id"] = records.groupby(["job", "task"]).ngroup()
    records["hosted"] = records.alloc_job.notna().groupby(records.id).cummax()
    records[[*FACTORS, "tier"]] = records.groupby("id")[[*FACTORS, "tier"]].ffill()
    records["run"] = (records.type == "schedule").groupby(records.id).cumsum()
    return records.drop(columns="alloc_job")


def _with_past(events):
    events = events.drop(columns=[*raw.MEASURES, "start"])
    events["is_end"], events["failed"] = events.type.isin(ENDS), events.type.isin(FAILURES)
    events["failures"] = events.groupby("id").failed.cumsum()
    events["next_time"] = events.groupby("id").time.shift(-1, fill_value=AFTER)
    events["us"] = (events.next_time - events.time).where(in_trace(events.time) & in_trace(events.next_time))
    return events


def _runs(events):
    """One row for each start, and a run 0 for each task that ends before it is seen to start."""
    key = ["id", "run"]
    ends = events[events.is_end]
    starts = events[events.type == "schedule"].set_index(key)
    first_ends = ends.drop_duplicates(key).set_index(key)
    runs = starts[["time", "machine", "failures"]].astype({"time": "Int64"}).add_prefix("start_")
    closing = first_ends[["time", "machine", "failures"]].astype({"time": "Int64"}).add_prefix("end_")
    runs = runs.join(closing.join(first_ends[["type", "job", "tier", "failed"]]), how="outer").sort_index()
    runs = runs.rename(columns={"type": "outcome"})
    runs["failed"] = runs.outcome.isin(FAILURES)
    runs["machine"] = runs.start_machine.fillna(runs.end_machine)
    runs["alloc_set"] = runs.index.get_level_values("id").isin(events.id[events.alloc_set])
    runs["attempt"] = runs.start_time.notna()
    timed = (in_trace(runs.start_time) & in_trace(runs.end_time)).fillna(False).astype(bool)
    runs["us"] = (runs.end_time - runs.start_time).astype(float).where(timed)
    running = events[events.groupby(key).is_end.cumsum() == 0]
    for resource in ("cpu", "memory"):
        held = (running[f"{resource}_request"] * running.us / 3.6e9).groupby([running.id, running.run]).sum()
        runs[f"{resource}_hours"] = held.reindex(runs.index).where(timed, 0)
    runs["hours"] = runs.us.fillna(0) / 3.6e9
    last_ends = ends.drop_duplicates(key, keep="last").assign(run=lambda rows: rows.run + 1).set_index(key)
    runs = runs.join(last_ends[["type", "time"]].astype({"time": "Int64"}).set_axis(["cause", "cause_time"], axis=1))
    runs["machine_before"] = runs.groupby("id").machine.shift()
    return runs.reset_index()


def _windows(windows):
    windows = windows.assign(seconds=(windows.time - windows.start) / 1e6)
    assigned = windows.memory_assigned.where(windows.memory_assigned > 0, windows.memory_request)
    windows["memory_assigned"] = assigned.where(assigned > 0)
    windows["memory_ratio"] = windows.memory_avg / windows.memory_assigned
    return windows


def _tasks(records, events):
    placed = records.machine.notna() | records.is_window | (records.type == "schedule")
    tasks = records.assign(scheduled=placed).groupby("id")[["job", "alloc_set", "hosted", "scheduled"]].max()
    tasks = tasks.join(events.drop_duplicates("id").set_index("id")[[*FACTORS, "tier"]])
    return tasks.assign(failures=events.groupby("id").failed.sum().reindex(tasks.index, fill_value=0))


def _jobs(events, tasks):
    ranks = ["priority", "tier", "scheduling_class"]
    marks = events.assign(hosted=events.alloc_job.notna(), scheduled=events.type == "schedule")
    flags = ["alloc_set", "hosted", "scheduled"]
    jobs = pd.concat([marks[["job", *flags]], tasks[["job", *flags]]]).groupby("job").max()
    jobs = jobs.join(pd.concat([events[["job", *ranks]], tasks[["job", *ranks]]]).groupby("job").max())
    jobs = jobs.join(events.groupby("job")[SETTINGS].max()).join(events.groupby("job").owner.first())
    jobs["has_parent"] = jobs.index.isin(events.job[events.parent.notna()])
    counts = tasks.groupby("job").agg(
        tasks=("job", "size"), tasks_hosted=("hosted", "sum"), tasks_scheduled=("scheduled", "sum")
    )
    jobs = jobs.join(counts.reindex(jobs.index, fill_value=0)).join(tasks.groupby("job")[REQUESTS].mean())
    last = events[events.type.isin(["schedule", *ENDS])].drop_duplicates("job", keep="last").set_index("job")
    last = last[last.type != "schedule"]
    start = events[events.type == "schedule"].groupby("job").time.min()
    jobs["outcome"] = last.type
    jobs["us"] = last.time[in_trace(last.time)] - start[in_trace(start)]
    jobs["scope"] = np.where(jobs.alloc_set, "alloc_set", "job")
    return jobs
