"""Follows each task through its records, and notes beside each record what only the task's past can tell."""

import math
from enum import IntEnum

import numpy as np

from records.codes import EventType, Kind
from records.schema import AFTER_TRACE_US, SECOND_US
from storage.aggregate_tables import FACTORS, HELD, LAST_WAIT_DECADE
from streams.compiled import inner, kernel
from streams.layout import Row, f4, f8, flag, i1, i4, i8, layout
from streams.tally import is_end, is_failure, known_or

FACT = layout(
    # As in the record. The factors and the tier are then filled in from the task's earlier events.
    **dict.fromkeys(("kind", "type"), i1),
    **dict.fromkeys(("time_us", "start_us"), i8),
    **dict.fromkeys(("before_trace", "alloc_set", "hosted"), flag),
    **dict.fromkeys(FACTORS, f8),
    tier=f4,
    own_tier=f4,  # stays as in the record
    machine=i4,
    **dict.fromkeys(("job", "task", "series"), i4),  # slots
    # True at the first record of a task, at its first event, and at the first that shows it hosted or scheduled.
    **dict.fromkeys(("first", "first_event", "first_hosted", "first_scheduled"), flag),
    **dict.fromkeys(HELD, f8),  # by how much each changes
    left_state=flag,
    state=i1,
    state_us=i8,
    failed=flag,
    judged=flag,  # it failed or finished
    first_judged=flag,
    failures=i4,  # this one included
    killer=flag,  # before this record
    became_killer=flag,
    run=i4,  # one more than the number of the run that the record ends, or that the window is of
    outcome=i1,  # of that run
    ends_attempt=flag,  # it ends a run whose start was seen
    length_us=i8,  # -1 if unknown
    cpu_s=f8,
    memory_s=f8,
    cause=i1,  # for the start and the end of a run that follows a failure or an eviction: which of them
    was_killer=flag,
    same_machine=f4,
    wait_us=i8,
    decade=i1,  # of the wait
)


class Mark(IntEnum):
    """Bits that say what a record is. They lie apart from the facts, so that choosing rows reads little memory."""

    EVENT = 1  # of a job or a task
    NEWS = 2  # any of the `first` flags but `first_judged`
    HOLDS = 4  # it changes what is held, within the trace
    LEAVES_STATE = 8
    TIMED_END = 16
    # The rest are never set for alloc instances.
    NEW_TASK = 32
    WINDOW = 64
    VERDICT = 128
    END = 256  # of a run whose start was seen
    PLACED_END = 512  # the same, on a known machine
    FIRST_FAILURE = 1024  # the same, and the task's first failure
    RESTART = 2048
    RESTART_END = 4096


@kernel
def follow(facts: np.ndarray, marks: np.ndarray, jobs: np.ndarray, tasks: np.ndarray, killer_failures: int) -> None:
    for position in range(len(facts)):
        fact = facts[position]
        if not fact.job:
            continue
        job, fact.own_tier = jobs[fact.job], fact.tier
        if fact.time_us < AFTER_TRACE_US:
            job.last_us = max(job.last_us, fact.time_us)
        fact.alloc_set = job.alloc_set = job.alloc_set or fact.alloc_set
        if fact.kind == Kind.JOB:
            job.ended = is_end(fact.type)
        elif fact.task:
            task = tasks[fact.task]
            _count_held(task, fact, -1.0)
            _notice(task, fact)
            task.last_us = job.last_us
            if fact.kind == Kind.USAGE:
                _window(task, fact)
            else:
                _event(task, fact, killer_failures)
            _count_held(task, fact, 1.0)
            fact.cpu_request, fact.memory_request = task.cpu_request, task.memory_request
            fact.disk_request, fact.priority = task.disk_request, task.priority
            fact.tier, fact.scheduling_class, fact.series = task.tier, task.scheduling_class, task.series
        marks[position] = _marks(fact)


@inner
def _marks(fact: Row) -> int:
    moves = fact.running != 0 or fact.cpu_requested != 0 or fact.memory_requested != 0
    marks = Mark.EVENT.value * (fact.kind != Kind.USAGE)
    marks |= Mark.NEWS.value * (fact.first or fact.first_event or fact.first_hosted or fact.first_scheduled)
    marks |= Mark.HOLDS.value * (moves and fact.time_us < AFTER_TRACE_US)
    marks |= Mark.LEAVES_STATE.value * fact.left_state
    marks |= Mark.TIMED_END.value * (fact.ends_attempt and fact.length_us >= 0)
    if not fact.alloc_set:
        placed_end = fact.ends_attempt and fact.machine != 0
        marks |= Mark.NEW_TASK.value * fact.first
        marks |= Mark.WINDOW.value * (fact.kind == Kind.USAGE)
        marks |= Mark.VERDICT.value * fact.judged
        marks |= Mark.END.value * fact.ends_attempt
        marks |= Mark.PLACED_END.value * placed_end
        marks |= Mark.FIRST_FAILURE.value * (placed_end and fact.failed and fact.failures == 1)
        marks |= (Mark.RESTART_END.value if fact.ends_attempt else Mark.RESTART.value) * (fact.cause != 0)
    return marks


@inner
def _count_held(task: Row, fact: Row, sign: float) -> None:
    """A hosted task holds nothing of its own: its alloc instance has reserved the room."""
    if task.running:
        fact.running += 0.0 if task.alloc_set else sign
        if not task.hosted:
            fact.cpu_requested += sign * known_or(task.cpu_request, 0.0)
            fact.memory_requested += sign * known_or(task.memory_request, 0.0)


@inner
def _notice(task: Row, fact: Row) -> None:
    if not task.job:
        fact.first, task.job = True, fact.job
        task.cpu_request = task.memory_request = task.disk_request = math.nan
        task.priority = task.tier = task.scheduling_class = math.nan
    placed = fact.machine != 0 or fact.kind == Kind.USAGE or fact.type == EventType.SCHEDULE
    fact.first_hosted, fact.first_scheduled = fact.hosted and not task.hosted, placed and not task.scheduled
    task.hosted |= fact.hosted
    task.scheduled |= placed
    task.alloc_set, fact.killer = fact.alloc_set, task.killer


@inner
def _window(task: Row, fact: Row) -> None:
    """A run's last window can close after the run has ended, and even after the next has begun."""
    task.series = fact.series
    if _may_hold(task.run, fact):
        run, number = task.run, task.runs
    elif task.runs and _may_hold(task.prior, fact):
        run, number = task.prior, task.runs - 1
    else:
        return
    if not run.outcome or fact.start_us <= run.end_us:
        fact.run, fact.outcome = number + 1, run.outcome


@inner
def _may_hold(run: Row, fact: Row) -> bool:
    there = run.machine == fact.machine or not run.machine or not fact.machine
    return there and 2 * run.start_us <= fact.start_us + fact.time_us


@inner
def _event(task: Row, fact: Row, killer_failures: int) -> None:
    fact.failed = is_failure(fact.type)
    fact.judged = fact.failed or fact.type == EventType.FINISH
    fact.first_judged, fact.first_event = fact.judged and not task.judged, not task.described
    task.judged |= fact.judged
    task.failures += fact.failed
    fact.failures = task.failures
    fact.became_killer = fact.failed and task.failures >= killer_failures and not task.killer
    task.killer |= fact.became_killer
    if fact.time_us < task.event_us:  # it came late, and the task has moved on
        return
    in_trace = fact.time_us < AFTER_TRACE_US
    if in_trace and task.described and not task.before_trace:
        fact.left_state, fact.state, fact.state_us = not is_end(task.state), task.state, fact.time_us - task.event_us
        task.cpu_s += known_or(task.cpu_request, 0.0) * fact.state_us / SECOND_US
        task.memory_s += known_or(task.memory_request, 0.0) * fact.state_us / SECOND_US
    task.event_us, task.state, task.before_trace, task.described = fact.time_us, fact.type, fact.before_trace, True
    task.cpu_request = known_or(fact.cpu_request, task.cpu_request)
    task.memory_request = known_or(fact.memory_request, task.memory_request)
    task.disk_request = known_or(fact.disk_request, task.disk_request)
    task.priority, task.tier = known_or(fact.priority, task.priority), known_or(fact.tier, task.tier)
    task.scheduling_class = known_or(fact.scheduling_class, task.scheduling_class)
    timed = in_trace and not fact.before_trace
    if fact.type == EventType.SCHEDULE:
        _start(task, fact, timed)
    elif is_end(fact.type):
        _end(task, fact, timed)


@inner
def _start(task: Row, fact: Row, timed: bool) -> None:
    run, prior = task.run, task.prior
    involuntary = task.ended in (EventType.EVICT.value, EventType.FAIL.value, EventType.LOST.value)
    task.cause = task.ended if involuntary and timed and task.ended_us else 0
    if task.cause:
        fact.wait_us, task.was_killer, task.decade = fact.time_us - task.ended_us, task.killer, 0
        task.same_machine = (1.0 if run.machine == fact.machine else 0.0) if run.machine and fact.machine else math.nan
        while task.decade < LAST_WAIT_DECADE and fact.wait_us >= SECOND_US * 10**task.decade:
            task.decade += 1
        _tell_cause(task, fact)
    prior.start_us, prior.end_us, prior.machine, prior.outcome = run.start_us, run.end_us, run.machine, run.outcome
    run.start_us, run.end_us, run.machine, run.outcome = fact.time_us, 0, fact.machine, 0
    task.running, task.timed, task.ended, task.cpu_s, task.memory_s = True, timed, 0, 0.0, 0.0
    task.runs += 1


@inner
def _end(task: Row, fact: Row, timed: bool) -> None:
    run = task.run
    task.ended, task.ended_us = fact.type, fact.time_us if timed else 0
    if run.outcome:  # it was waiting
        return
    run.outcome, run.end_us, run.machine = fact.type, fact.time_us, run.machine or fact.machine
    fact.run, fact.outcome = task.runs + 1, fact.type
    if task.running:
        fact.ends_attempt, fact.length_us, task.running = True, -1, False
        if timed and task.timed:
            fact.length_us, fact.cpu_s, fact.memory_s = fact.time_us - run.start_us, task.cpu_s, task.memory_s
        _tell_cause(task, fact)


@inner
def _tell_cause(task: Row, fact: Row) -> None:
    fact.cause, fact.was_killer = task.cause, task.was_killer
    fact.same_machine, fact.decade = task.same_machine, task.decade
