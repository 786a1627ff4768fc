"""The second pass over a frame: keep each task's current risk, and signal how much trouble each job is in."""

from functools import lru_cache

import numpy as np
import pyarrow as pa

from records.codes import Tier
from records.policy import Policy, Rule
from records.schema import MINUTE_US
from streams import journal as kinds
from streams.compiled import inner, kernel, variable
from streams.journal import Journal
from streams.layout import (
    CRASH_LOOP,
    FAILURE_RISK,
    MEMORY_EXHAUSTION,
    TROUBLES,
    URGENT_MINUTES,
    WASTE,
    Row,
    f8,
    flag,
    i1,
    i4,
    i8,
    layout,
)
from streams.texts import hashes

TICK_US = MINUTE_US
"""Alerts are reviewed on the minute, unless a signal is urgent."""

MASS_FACTOR = 30
"""A job whose recent failures are this many times `loop_failures` need not wait for one task to get there."""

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
    waste=WASTE,
    failures=i4,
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
    sources: list[Policy | Rule] = [policy, *policy.rules]
    limits["values"] = [(source.risk, source.loop_failures, source.memory_minutes) for source in sources]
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
        if moment.kind == kinds.HEIR:
            earlier = tasks[inputs[moment.record].replaces].watch
            task.loop, task.burst = earlier.loop, earlier.burst
            continue
        _keep_risk(task, moment)
        killer = not moment.quiet and (moment.killer or (moment.failed and moment.failures >= killer_failures))
        moment.killer = killer and not task.killer
        task.killer |= killer
        if moment.failed and not moment.quiet:
            job.watch.failures += 1
            job.watch.reason, job.watch.exit_code = inputs[moment.record].reason, inputs[moment.record].exit_code
            if not job.watch.ended:
                threshold = _threshold(limits, variable(CRASH_LOOP), job, moment)
                _note_failure(task, job.watch, moments, index, threshold, quiet_us, signals)
        if moment.opens or moment.kind in (kinds.START, kinds.RESCORE, kinds.WINDOW, kinds.END):
            _judge(task, job, moments, index, limits, signals)


@inner
def _keep_risk(task: Row, moment: Row) -> None:
    if moment.kind == kinds.START or moment.opens:
        task.prior_risk, task.prior_verdict = task.risk, task.verdict
    if moment.described:
        if moment.kind == kinds.RESCORE and task.leaking:  # a rescore does not see the usage that shows the leak
            moment.risk = max(moment.risk, task.risk)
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
    signal.tasks, signal.urgent, signal.involved = tasks, True, True
    signal.failures, signal.reason, signal.exit_code = job.failures, job.reason, job.exit_code
    job.signalled = True
    return signal


@inner
def _note_job(job: Row, moments: np.ndarray, index: int, signals: np.ndarray) -> None:
    moment = moments[index]
    if not moment.quiet:
        job.ended = moment.kind == kinds.JOB_END and moment.final
        if job.ended:
            job.life += 1
            job.leaking = job.at_risk = 0
        if job.ended and job.signalled:
            _signal(signals, variable(JOB_OVER), job, moments, index, variable(0))
            job.loop.until_us = job.burst.until_us = job.mass_until_us = 0


@inner
def _note_failure(
    task: Row, job: Row, moments: np.ndarray, index: int, threshold: float, quiet_us: int, signals: np.ndarray
) -> None:
    """A job is in a crash loop if one task keeps failing, or if its tasks fail and restart in great numbers."""
    moment = moments[index]
    # A slow loop is given longer to show that it is over, or its alert would open again with each failure.
    until_us = ((moment.time_us + max(quiet_us, 3 * moment.gap_us)) // TICK_US + 1) * TICK_US
    _add_waste(job.burst, task.burst, moment, until_us, variable(1), moment.length_s)
    task.burst = job.burst.spell
    loops, joins = moment.loop_failures >= threshold, False
    if loops:
        joins = _add_waste(job.loop, task.loop, moment, until_us, variable(moment.loop_failures), moment.loop_seconds)
        task.loop = job.loop.spell
    mass = moment.mass_failures >= MASS_FACTOR * threshold
    if mass or loops:
        waste = job.burst if mass else job.loop
        signal = _signal(signals, variable(CRASH_LOOP), job, moments, index, variable(waste.tasks))
        signal.waste, signal.failures = waste, waste.failures
        signal.urgent = (joins and job.loop.tasks <= NAMED_TASKS) or (mass and moment.time_us >= job.mass_until_us)
    if mass:
        job.mass_until_us = until_us


@inner
def _add_waste(waste: Row, spell: int, moment: Row, until_us: int, failures: int, seconds: float) -> bool:
    """Counts a failure. Returns whether its task is new to the spell, and so brings `failures` and `seconds` along."""
    if moment.time_us >= waste.until_us:
        waste.spell += 1
        waste.tasks = waste.failures = 0
        waste.seconds = waste.cpu_seconds = waste.memory_seconds = 0.0
    joins = spell != waste.spell
    seconds = seconds if joins else moment.length_s
    waste.tasks += joins
    waste.failures += failures if joins else 1
    waste.seconds += seconds
    waste.cpu_seconds += seconds * np.float64(moment.cpu_request)
    waste.memory_seconds += seconds * np.float64(moment.memory_request)
    waste.until_us = max(waste.until_us, until_us)
    return joins


@inner
def _judge(task: Row, job: Row, moments: np.ndarray, index: int, limits: np.ndarray, signals: np.ndarray) -> None:
    """Marks the task as leaking or at risk, or not. It takes a clear recovery to lose either mark."""
    moment, watched = moments[index], job.watch
    if task.life != watched.life:
        task.life = watched.life
        task.leaking = task.nearly_full = task.at_risk = False
    active = not (moment.quiet or watched.ended) and moment.kind in (kinds.START, kinds.RESCORE, kinds.WINDOW)
    leaking = task.leaking and moment.kind == kinds.RESCORE
    if active and moment.minutes_left < np.inf:
        minutes = _threshold(limits, variable(MEMORY_EXHAUSTION), job, moment)
        leaking = moment.minutes_left <= minutes * (2 if task.leaking else 1)
    at_risk = active and not leaking and moment.corroborated
    if at_risk:
        risk = _threshold(limits, variable(FAILURE_RISK), job, moment)
        at_risk = moment.risk >= risk * (0.75 if task.at_risk else 1)
    nearly_full = leaking and (task.nearly_full or moment.minutes_left <= URGENT_MINUTES)
    watched.leaking += np.int32(leaking) - np.int32(task.leaking)
    watched.at_risk += np.int32(at_risk) - np.int32(task.at_risk)
    for trouble, now, before, count in (
        (MEMORY_EXHAUSTION, leaking, task.leaking, watched.leaking),
        (FAILURE_RISK, at_risk, task.at_risk, watched.at_risk),
    ):
        unchanged_leak = trouble == MEMORY_EXHAUSTION and moment.kind == kinds.RESCORE
        if (now or before) and not (moment.quiet or watched.ended or unchanged_leak):
            signal = _signal(signals, trouble, watched, moments, index, variable(count))
            signal.involved, signal.urgent = now, now and not before and count <= NAMED_TASKS
            signal.urgent |= trouble == MEMORY_EXHAUSTION and nearly_full and not task.nearly_full
    task.leaking, task.nearly_full, task.at_risk = leaking, nearly_full, at_risk
