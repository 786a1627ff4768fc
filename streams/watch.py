"""The second pass over a frame: keep each task's current risk, and signal how much trouble each job is in."""

from functools import lru_cache

import numpy as np
import pyarrow as pa

from records.codes import Tier
from records.policy import Policy
from records.schema import MINUTE_US
from streams import journal as kinds
from streams.compiled import inner, kernel
from streams.journal import Journal
from streams.layout import CRASH_LOOP, FAILURE_RISK, MEMORY_EXHAUSTION, TROUBLES, Row, f8, flag, i1, i4, i8, layout
from streams.texts import hashes

TICK_US = MINUTE_US
"""Alerts are reviewed on the minute, unless a signal is urgent."""

NAMED_TASKS = 3
JOB_OVER = len(TROUBLES)

LIMITS = layout(job=i8, owner=i8, tier=i1, values=(f8, len(TROUBLES)), muted=(i1, len(TROUBLES)))
"""A rule of the policy. For each trouble, its threshold (NaN for no change) and mute (-1 for no change)."""

SIGNAL = layout(
    trouble=i1,
    urgent=flag,
    moment=i4,
    job=i4,
    time_us=i8,
    tasks=i4,
    involved=flag,  # the moment's task is one of them
    until_us=i8,
    failures=i4,
    seconds=f8,
    cpu_seconds=f8,
    memory_seconds=f8,
    reason=i8,
    exit_code=f8,
)
"""The state of one job's trouble after a moment. One that is not urgent only replaces the one before it."""


def watch(journal: Journal, policy: Policy, now_us: int) -> np.ndarray:
    """Completes the moments' risks and killer flags. Returns the signals that are urgent or the last of a tick."""
    signals = np.empty(len(TROUBLES) * len(journal.moments) + 1, SIGNAL)
    signals["tasks"][0] = 0  # the first row counts the others
    quiet_us = int(policy.quiet_minutes * MINUTE_US)
    state = (journal.tasks, journal.jobs, journal.inputs, journal.moments)
    _watch(*state, _limits(policy), policy.killer_failures, quiet_us, signals)
    signals = signals[1 : 1 + signals["tasks"][0]]
    if not len(signals):
        return signals
    # A late record carries its family's time, which can be behind alerts that were already sent.
    signals["time_us"] = np.maximum.accumulate(np.maximum(signals["time_us"], now_us))
    return signals[_wanted(signals)]


def _wanted(signals: np.ndarray) -> np.ndarray:
    order = np.lexsort((signals["involved"], signals["trouble"], signals["job"]))
    keys = np.stack([signals["job"], signals["trouble"], signals["involved"], signals["time_us"] // TICK_US])[:, order]
    wanted = signals["urgent"].copy()
    wanted[order] |= np.append(np.diff(keys).any(axis=0), True)
    return wanted


@lru_cache(maxsize=16)
def _limits(policy: Policy) -> np.ndarray:
    limits = np.zeros(1 + len(policy.rules), LIMITS)
    limits["values"] = [(rule.risk, rule.loop_failures, rule.memory_minutes) for rule in (policy, *policy.rules)]
    for row, rule in zip(limits[1:], policy.rules, strict=True):
        row["job"], row["owner"] = hashes(pa.array([rule.job, rule.owner], pa.string()))
        row["tier"] = Tier[rule.tier.upper()] + 1 if rule.tier else 0
        row["muted"] = -1 if rule.mute is None else [trouble in rule.mute for trouble in TROUBLES]
    return limits


@inner
def _threshold(limits: np.ndarray, trouble: int, job: Row, moment: Row) -> float:
    """Returns NaN, which nothing passes, if the trouble is muted."""
    value, muted = np.nan, False
    for index in range(len(limits)):
        rule = limits[index]
        named = rule.job in (0, job.name_hash) and rule.owner in (0, moment.owner_hash)
        if named and (not rule.tier or rule.tier == moment.tier):
            value = value if np.isnan(rule.values[trouble]) else rule.values[trouble]
            muted = muted if rule.muted[trouble] < 0 else rule.muted[trouble] > 0
    return np.nan if muted else value


@kernel
def _watch(
    tasks: np.ndarray,
    jobs: np.ndarray,
    inputs: np.ndarray,
    moments: np.ndarray,
    limits: np.ndarray,
    killer_failures: int,
    quiet_us: int,
    signals: np.ndarray,
) -> None:
    for index in range(len(moments)):
        moment = moments[index]
        task, job = tasks[moment.task].watch, jobs[moment.job]
        if moment.kind in (kinds.JOB_START, kinds.JOB_END):
            _note_job(job.watch, moments, index, signals)
            continue
        _keep_risk(task, moment)
        killer = not moment.quiet and (moment.killer or (moment.failed and moment.failures >= killer_failures))
        moment.killer = killer and not task.killer
        task.killer |= killer
        if moment.failed and not moment.quiet:
            _note_failure(job.watch, inputs[moment.record])
            if moment.loop_failures >= _threshold(limits, np.int64(CRASH_LOOP), job, moment) and not job.watch.ended:
                _note_loop(task, job.watch, moments, index, quiet_us, signals)
        if moment.opens or moment.kind in (kinds.START, kinds.RESCORE, kinds.WINDOW, kinds.END):
            _judge(task, job, moments, index, limits, signals)


@inner
def _keep_risk(task: Row, moment: Row) -> None:
    if moment.kind == kinds.START or moment.opens:
        task.prior_risk, task.prior_verdict = task.risk, task.verdict
    if moment.described:
        if kinds.is_current(moment):
            task.risk, task.verdict, task.risk_us = moment.risk, moment.verdict, moment.time_us
    elif moment.kind == kinds.REPEAT:
        moment.risk, moment.verdict = task.risk, task.verdict
    elif moment.kind == kinds.PRIOR_REPEAT:
        moment.risk, moment.verdict = task.prior_risk, task.prior_verdict


@inner
def _signal(signals: np.ndarray, trouble: int, job: Row, moments: np.ndarray, index: int, tasks: int) -> Row:
    signals[0].tasks += 1
    signal, moment = signals[signals[0].tasks], moments[index]
    signal.trouble, signal.moment, signal.job, signal.time_us = trouble, index, moment.job, moment.time_us
    signal.tasks, signal.urgent, signal.involved, signal.until_us = tasks, True, True, job.loop_until_us
    signal.failures = job.loop_failures if trouble == CRASH_LOOP else job.failures
    signal.seconds, signal.cpu_seconds = job.loop_seconds, job.loop_cpu_seconds
    signal.memory_seconds, signal.reason, signal.exit_code = job.loop_memory_seconds, job.reason, job.exit_code
    job.signalled = True
    return signal


@inner
def _note_job(job: Row, moments: np.ndarray, index: int, signals: np.ndarray) -> None:
    moment = moments[index]
    if not moment.quiet:
        job.ended = moment.kind == kinds.JOB_END and moment.final
        if job.ended and job.signalled:
            _signal(signals, np.int64(JOB_OVER), job, moments, index, np.int64(0))
            job.loop_until_us = 0


@inner
def _note_failure(job: Row, record: Row) -> None:
    job.failures += 1
    job.reason, job.exit_code = record.reason, record.exit_code


@inner
def _note_loop(task: Row, job: Row, moments: np.ndarray, index: int, quiet_us: int, signals: np.ndarray) -> None:
    moment = moments[index]
    if moment.time_us >= job.loop_until_us:
        job.loop += 1
        job.loop_tasks = job.loop_failures = 0
        job.loop_seconds = job.loop_cpu_seconds = job.loop_memory_seconds = 0.0
    joins, task.loop = task.loop != job.loop, job.loop
    seconds = moment.loop_seconds if joins else moment.length_s
    job.loop_tasks += joins
    job.loop_failures += moment.loop_failures if joins else 1
    job.loop_seconds += seconds
    job.loop_cpu_seconds += seconds * np.float64(moment.cpu_request)
    job.loop_memory_seconds += seconds * np.float64(moment.memory_request)
    # A slow loop is given longer to show that it is over, or its alert would open again with each failure.
    until_us = moment.time_us + max(quiet_us, 3 * moment.gap_us)
    job.loop_until_us = max(job.loop_until_us, (until_us // TICK_US + 1) * TICK_US)
    signal = _signal(signals, np.int64(CRASH_LOOP), job, moments, index, np.int64(job.loop_tasks))
    signal.urgent = joins and job.loop_tasks <= NAMED_TASKS


@inner
def _judge(task: Row, job: Row, moments: np.ndarray, index: int, limits: np.ndarray, signals: np.ndarray) -> None:
    """Marks the task as leaking or at risk, or not. It takes a clear recovery to lose either mark."""
    moment, watched = moments[index], job.watch
    active = not (moment.quiet or watched.ended) and moment.kind in (kinds.START, kinds.RESCORE, kinds.WINDOW)
    leaking = task.leaking and moment.kind == kinds.RESCORE
    if active and moment.minutes_left < np.inf:
        minutes = _threshold(limits, np.int64(MEMORY_EXHAUSTION), job, moment)
        leaking = moment.minutes_left <= minutes * (2 if task.leaking else 1)
    at_risk = active and not leaking and moment.corroborated
    if at_risk:
        risk = _threshold(limits, np.int64(FAILURE_RISK), job, moment)
        at_risk = moment.risk >= risk * (0.75 if task.at_risk else 1)
    watched.leaking += np.int32(leaking) - np.int32(task.leaking)
    watched.at_risk += np.int32(at_risk) - np.int32(task.at_risk)
    for trouble, now, before, count in (
        (MEMORY_EXHAUSTION, leaking, task.leaking, watched.leaking),
        (FAILURE_RISK, at_risk, task.at_risk, watched.at_risk),
    ):
        unchanged_leak = trouble == MEMORY_EXHAUSTION and moment.kind == kinds.RESCORE
        if (now or before) and not (moment.quiet or watched.ended or unchanged_leak):
            signal = _signal(signals, trouble, watched, moments, index, np.int64(count))
            signal.involved, signal.urgent = now, now and not before and count <= NAMED_TASKS
    task.leaking, task.at_risk = leaking, at_risk
