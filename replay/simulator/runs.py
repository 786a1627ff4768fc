"""Runs: each task starts, meets the earliest of its possible ends, and mostly starts again."""

from enum import IntEnum

import numpy as np
from numpy.random import Generator

from records.codes import EventType
from replay.simulator.clock import HOUR_S, MINUTE_S, ONLINE_PEAK_HOUR, START_S, daily_cycle
from replay.simulator.columns import Columns, least, stack
from replay.simulator.draws import around, chance
from replay.simulator.machines import place
from replay.simulator.programs import Behaviour


class Cause(IntEnum):
    """Why a run ended."""

    FINISHED = 0
    LEAK = 1
    CRASH_LOOP = 2
    FLAKY = 3
    SUDDEN = 4
    BAD_MACHINE = 5
    PREEMPTED = 6
    MACHINE_REMOVED = 7
    LOST = 8
    JOB_ENDED = 9


OUTCOMES = np.array([EventType.FINISH, *[EventType.FAIL] * 5, *[EventType.EVICT] * 2, EventType.LOST, EventType.KILL])
"""The event that each cause leads to."""

EVICTIONS_PER_HOUR = np.array([0.35, 0.15, 0.04, 0.003, 0.001])
"""By tier."""

LOSSES_PER_HOUR = 0.002
BAD_MACHINE_FAILURES_PER_HOUR = 1.5
SHORTEST_LEAK_S = 40 * MINUTE_S
SHORTEST_RESTART_S = 3
SAVED_WORK_SHARE = 0.7


def play(rng: Generator, jobs: Columns, tasks: Columns, machines: Columns, end_s: float) -> Columns:
    """Returns every submission of a task before the trace's end, by task and time, and sets the jobs' ends.

    `start_s` is infinite if the task was never placed, and `end_s` if it had not ended when the trace did.
    """
    job = tasks.job
    waiting = Columns(
        task=np.arange(len(tasks)),
        submit_s=jobs.submit_s[job],
        enable_s=jobs.enable_s[job],
        wanted=tasks.home,
        work_s=tasks.work_s,
        crashes=tasks.crashes,
    )
    rounds: list[Columns] = []
    # One round plays the next run of every task at once.
    while len(waiting):
        runs = _start(rng, jobs, tasks, machines, waiting, attempt=len(rounds))
        ends_s = _possible_ends(rng, jobs, tasks, machines, waiting, runs)
        runs.cause, runs.end_s = ends_s.argmin(axis=0), ends_s.min(axis=0)
        rounds.append(runs)
        waiting = _resubmit(rng, tasks, waiting, runs)
        waiting = waiting.take(waiting.submit_s < np.minimum(end_s, jobs.kill_s[job[waiting.task]]))
    runs = stack(rounds)
    runs = runs.take(np.argsort(runs.task, kind="stable"))
    return _end_jobs(jobs, runs, end_s)


def _start(rng: Generator, jobs: Columns, tasks: Columns, machines: Columns, waiting: Columns, attempt: int) -> Columns:
    count = len(waiting)
    job = tasks.job[waiting.task]
    # The wait is capped so that an alloc instance is always placed before its task.
    pending_s = SHORTEST_RESTART_S + np.minimum(around(rng, 1 + attempt / 4, 1.1, count), 100)
    start_s = waiting.enable_s + np.where(waiting.submit_s < START_S, 0, pending_s)
    leaks = (tasks.behaviour[waiting.task] == Behaviour.LEAK) & chance(rng, 0.85 if attempt else 1, count)
    onset_s = np.maximum(start_s, jobs.onset_s[job]) + rng.exponential(8 * MINUTE_S, count)
    leak_from_s = np.where(leaks, onset_s, np.inf)
    return Columns(
        task=waiting.task,
        job=job,
        attempt=np.full(count, attempt),
        submit_s=waiting.submit_s,
        enable_s=waiting.enable_s,
        start_s=start_s,
        machine=place(rng, machines, waiting.wanted, np.maximum(start_s, START_S)),
        leak_from_s=leak_from_s,
        leak_full_s=leak_from_s + np.maximum(around(rng, jobs.leak_s[job], 0.2, count), SHORTEST_LEAK_S),
    )


def _possible_ends(
    rng: Generator, jobs: Columns, tasks: Columns, machines: Columns, waiting: Columns, runs: Columns
) -> np.ndarray:
    """Returns when each cause would end each run, with a row for each cause."""
    count, job, machine = len(runs), runs.job, runs.machine
    behaviour = tasks.behaviour[runs.task]
    from_s = np.maximum(runs.start_s, START_S) + 0.2

    def wait_s(per_hour: float | np.ndarray) -> np.ndarray:
        return rng.exponential(HOUR_S / per_hour, count)

    ends_s = np.full((len(Cause), count), np.inf)
    ends_s[Cause.FINISHED] = from_s + waiting.work_s
    ends_s[Cause.LEAK] = runs.leak_full_s

    crash_s = np.maximum(from_s, jobs.onset_s[job]) + around(rng, jobs.crash_s[job], 0.5, count)
    looping = np.isinf(waiting.crashes) & (from_s < jobs.recover_s[job])
    ends_s[Cause.CRASH_LOOP] = np.where(looping, crash_s, np.inf)
    ends_s[Cause.FLAKY] = np.where((behaviour == Behaviour.FLAKY) & (waiting.crashes > 0), crash_s, np.inf)

    ends_s[Cause.SUDDEN] = from_s + wait_s(jobs.failures_per_hour[job])
    struck_s = np.maximum(from_s, machines.bad_from_s[machine]) + wait_s(BAD_MACHINE_FAILURES_PER_HOUR)
    ends_s[Cause.BAD_MACHINE] = np.where(struck_s < machines.bad_until_s[machine], struck_s, np.inf)
    crowding = 1 + 0.5 * daily_cycle(from_s, ONLINE_PEAK_HOUR)
    preempted_s = from_s + wait_s(EVICTIONS_PER_HOUR[jobs.tier[job]] * crowding)
    ends_s[Cause.PREEMPTED] = np.where(jobs.hosted[job], np.inf, preempted_s)
    ends_s[Cause.MACHINE_REMOVED] = np.where(machines.down_s[machine] > from_s, machines.down_s[machine], np.inf)
    ends_s[Cause.LOST] = from_s + wait_s(LOSSES_PER_HOUR)
    ends_s[:, behaviour == Behaviour.ALLOC_SET] = np.inf
    return ends_s


def _resubmit(rng: Generator, tasks: Columns, waiting: Columns, runs: Columns) -> Columns:
    count = len(runs)
    ended_s = np.where(runs.cause == Cause.FINISHED, np.inf, runs.end_s)
    ran_s = np.where(np.isfinite(ended_s), ended_s - np.maximum(runs.start_s, START_S), 0)
    stays = (OUTCOMES[runs.cause] == EventType.FAIL) & chance(rng, 0.65, count)
    home = tasks.home[runs.task]
    return Columns(
        task=runs.task,
        submit_s=ended_s + 0.001,
        enable_s=ended_s + 0.002,
        wanted=np.where(stays & (home < 0), runs.machine, home),
        work_s=waiting.work_s - SAVED_WORK_SHARE * ran_s,
        crashes=waiting.crashes - (runs.cause == Cause.FLAKY),
    )


def _end_jobs(jobs: Columns, runs: Columns, end_s: float) -> Columns:
    """Ends each job by a kill, a failure that it does not tolerate or its last task's finish, and its runs with it."""
    fatal = np.isin(runs.cause, (Cause.LEAK, Cause.SUDDEN, Cause.BAD_MACHINE)) & jobs.gives_up[runs.job]
    fail_s = least(runs.job[fatal], runs.end_s[fatal], len(jobs)) + 0.0005
    finished = runs.cause == Cause.FINISHED
    all_finished = np.bincount(runs.job[finished], minlength=len(jobs)) == jobs.size
    last_finish_s = -least(runs.job[finished], -runs.end_s[finished], len(jobs))
    ends_s = np.array([jobs.kill_s, fail_s, np.where(all_finished, last_finish_s + 0.5, np.inf)])
    jobs.outcome = np.array([EventType.KILL, EventType.FAIL, EventType.FINISH])[ends_s.argmin(axis=0)]
    jobs.end_s = np.where(ends_s.min(axis=0) < end_s, ends_s.min(axis=0), np.inf)

    runs = runs.take(runs.submit_s < jobs.end_s[runs.job])
    killed = jobs.end_s[runs.job] < runs.end_s
    runs.cause[killed], runs.end_s[killed] = Cause.JOB_ENDED, jobs.end_s[runs.job[killed]]
    runs.end_s[runs.end_s >= end_s] = np.inf
    runs.start_s[runs.start_s >= np.minimum(runs.end_s, end_s)] = np.inf
    jobs.start_s = least(runs.job, runs.start_s, len(jobs))
    return runs
