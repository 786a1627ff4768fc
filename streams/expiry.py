"""Frees what is no longer needed. This happens on the hour of event time, so every replay forgets the same things."""

import numpy as np

from records.codes import EventType
from records.schema import DAY_US, HOUR_US
from streams.layout import ENDED, RUNNING
from streams.state import State
from streams.texts import Heap

SWEEP_US = HOUR_US
ENDED_US = HOUR_US
SILENT_US = 30 * DAY_US


def sweep(state: State, now_us: int) -> None:
    """Sweeping at one hour and then at a later one frees the same as sweeping at the later one alone."""
    _free_tasks(state, now_us)
    _free_jobs(state, now_us)
    _trim_events(state, now_us)
    _compact_texts(state)


def _free_tasks(state: State, now_us: int) -> None:
    tasks, jobs, groups = state.tasks.used, state.jobs.used, state.groups.used
    job, running = tasks["job"], tasks["status"] == RUNNING
    silent = np.flatnonzero(running & (tasks["last_us"] <= now_us - SILENT_US))
    np.subtract.at(jobs["runs"]["running"], job[silent], 1)
    job_over = (jobs["status"] == ENDED) & (jobs["runs"]["running"] == 0) & (jobs["last_us"] <= now_us - ENDED_US)
    # A task that has failed before may be restarted even after a kill, and its history is then worth most.
    done = np.isin(tasks["outcome"], (EventType.FINISH, EventType.KILL)) & (tasks["status"] == ENDED)
    kept_us = np.where(done, np.where(tasks["streak"] > 0, DAY_US, ENDED_US), SILENT_US)
    doomed = (tasks["key"] != 0) & (job_over[job] | (tasks["last_us"] <= now_us - kept_us))
    for slot in silent:  # unlinking is sequential, but only a task whose end was never seen needs it
        newer, older = tasks["newer"][slot], tasks["older"][slot]
        tasks["newer"][older] = newer
        (tasks["older"] if newer else jobs["newest_running"])[newer or job[slot]] = older
    marked = silent[tasks["watch"]["life"][silent] == jobs["watch"]["life"][job[silent]]]
    for mark in ("at_risk", "leaking"):
        np.subtract.at(jobs["watch"][mark], job[marked], tasks["watch"][mark][marked])
    counted = job[silent][~jobs["alloc_set"][job[silent]]]
    for group in ("family", "program"):
        np.subtract.at(groups["runs"]["running"], jobs[group][counted], jobs[group][counted] > 0)
    state.series.release(doomed[state.series.used["task"]])
    state.tasks.release(doomed)


def _free_jobs(state: State, now_us: int) -> None:
    jobs, groups = state.jobs.used, state.groups.used
    doomed = (jobs["key"] != 0) & (jobs["last_us"] <= now_us - np.where(jobs["status"] == ENDED, ENDED_US, SILENT_US))
    doomed[state.tasks.used["job"]] = False
    silent = doomed & (jobs["status"] == RUNNING) & ~jobs["alloc_set"]
    unused = (groups["key"] != 0) & (groups["last_us"] <= now_us - _groups_kept_us(groups))
    for group in ("family", "program", "namesakes"):
        np.subtract.at(groups["jobs"]["running"], jobs[group][silent], jobs[group][silent] > 0)
        unused[jobs[group][~doomed]] = False
    state.jobs.release(doomed)
    state.groups.release(unused)


def _groups_kept_us(groups: np.ndarray) -> np.ndarray:
    """Most names and many programs are used once, and would fill the state if they were kept for a month."""
    once = groups["jobs"]["starts"] <= 1
    return np.where(once & (groups["jobs"]["ends"] > 0), 8 * DAY_US, SILENT_US)


def _trim_events(state: State, now_us: int) -> None:
    """Keeps the last hour's events, and each task's latest start and end: a window can be as long as its run."""
    events, tasks = state.events[: state.event_count], state.tasks.used
    owner = events["task"]
    latest = events["time_us"] >= tasks["start_us"][owner]
    lasting = latest & ((events["seq"] == tasks["run"][owner]) | (events["time_us"] == tasks["end_us"][owner]))
    kept = (tasks["key"][owner] != 0) & ~events["met"] & (lasting | (events["reach_us"] > now_us - ENDED_US))
    events = events.view(f"V{events.itemsize}")[kept].view(events.dtype)  # copying field by field is slow
    order = np.argsort(events["task"], kind="stable")
    same_task = np.diff(events["task"][order]) == 0
    events["before"] = 0
    events["before"][order[1:][same_task]] = order[:-1][same_task] + 1
    tasks["newest_event"] = 0
    np.maximum.at(tasks["newest_event"], events["task"], np.arange(1, len(events) + 1, dtype=np.int32))
    state.events[1 : len(events) + 1] = events
    state.event_count = len(events) + 1


def _compact_texts(state: State) -> None:
    jobs, heap = state.jobs.used, Heap()
    for references in (state.tasks.used["name"], jobs["name"], jobs["owner_name"], jobs["watch"]["reason"]):
        references[:] = heap.add(state.heap.texts(references))
    state.heap = heap
