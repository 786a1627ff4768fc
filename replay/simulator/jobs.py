"""Jobs and their tasks: when they come, what they will do, and when their owners kill them."""

import numpy as np
from numpy.random import Generator

from records.codes import EventType, Tier
from replay.simulator.clock import BATCH_PEAK_HOUR, HOUR_S, MINUTE_S, ONLINE_PEAK_HOUR, START_S, daily_cycle
from replay.simulator.columns import Columns, expand, stack
from replay.simulator.draws import around, chance, opaque_ids, weighted
from replay.simulator.programs import BEHAVIOUR_SHARES, Behaviour, Shape

SERVICE_SHARE = 0.62
DURATION_SPREAD = 0.5
ARRIVAL_SWING = 0.4
LOOPS = (Behaviour.CRASH_LOOP, Behaviour.CRASHING_TASK)
AFFECTED_SHARES = np.array([1, 1, 1, 0.7, 1, 0.02, 0.4, 0.4, 0.8, 1])
"""For each behaviour, the share of a job's tasks that show it."""


def draw_jobs(rng: Generator, zone: int, programs: Columns, tasks: int, end_s: float) -> Columns:
    """Returns jobs that keep about `tasks` tasks live, and then their alloc sets."""
    jobs = stack(
        [
            _arrivals(rng, programs.take(programs.service), tasks * SERVICE_SHARE, ONLINE_PEAK_HOUR, end_s),
            _arrivals(rng, programs.take(~programs.service), tasks * (1 - SERVICE_SHARE), BATCH_PEAK_HOUR, end_s),
        ]
    )
    _choose_behaviours(rng, jobs)
    _show_everything(rng, jobs, end_s)
    killed_in_loop = np.isin(jobs.behaviour, LOOPS) & chance(rng, 0.4, len(jobs))
    jobs.kill_s = np.where(killed_in_loop, np.minimum(jobs.kill_s, jobs.recover_s), jobs.kill_s)
    _choose_parents(rng, jobs)
    jobs = _add_alloc_sets(rng, jobs)
    jobs.id = opaque_ids(rng, 370 * 10**9, zone, len(jobs))
    return jobs


def _arrivals(rng: Generator, programs: Columns, live: float, peak_hour: float, end_s: float) -> Columns:
    """Returns the jobs that are running when the trace starts, and those that come later."""
    # A job's chance of being under way at a given moment grows with its length, within and between programs.
    presence = programs.popularity * programs.duration_s
    picks = weighted(rng, presence, int(live) + 1)
    old = programs.take(picks[: np.searchsorted(np.cumsum(programs.size[picks]), live) + 1])
    old.duration_s = around(rng, old.duration_s * np.exp(DURATION_SPREAD**2), DURATION_SPREAD, len(old))
    old.submit_s = START_S - old.duration_s * rng.uniform(0.01, 0.99, len(old))

    task_seconds = np.average(programs.size * programs.duration_s, weights=programs.popularity)
    peak_jobs_per_s = (1 + ARRIVAL_SWING) * live / (task_seconds * np.exp(DURATION_SPREAD**2 / 2))
    submit_s = rng.uniform(START_S, end_s, rng.poisson(peak_jobs_per_s * (end_s - START_S)))
    rate = (1 + ARRIVAL_SWING * daily_cycle(submit_s, peak_hour)) / (1 + ARRIVAL_SWING)
    submit_s = submit_s[chance(rng, rate, len(submit_s))]
    new = programs.take(weighted(rng, programs.popularity, len(submit_s)))
    new.duration_s = around(rng, new.duration_s, DURATION_SPREAD, len(new))
    new.submit_s = submit_s

    jobs = stack([old, new])
    count = len(jobs)
    wait_s = np.where(jobs.queued, around(rng, 40, 1.2, count), rng.uniform(0.05, 0.5, count))
    jobs.enable_s = jobs.submit_s + np.where(jobs.submit_s < START_S, 0, wait_s)
    jobs.seen_s = np.maximum(jobs.enable_s, START_S)
    jobs.left_s = jobs.enable_s + jobs.duration_s - jobs.seen_s
    cancelled_s = np.where(chance(rng, 0.18, count), jobs.left_s * rng.uniform(0.02, 1, count), np.inf)
    jobs.kill_s = jobs.seen_s + np.where(jobs.service, jobs.left_s, cancelled_s)
    rescaled = (jobs.vertical_scaling >= 2) & chance(rng, 0.5, count)
    jobs.update_s = np.where(rescaled, jobs.seen_s + jobs.left_s * rng.random(count) ** 3, np.inf)
    jobs.updated_cpu_request = around(rng, jobs.cpu_request, 0.15, count)
    return jobs


def _choose_behaviours(rng: Generator, jobs: Columns) -> None:
    """A job mostly follows its program's tendency, but history is never a sure guide."""
    count = len(jobs)
    behaviour = np.where(chance(rng, 0.7, count), jobs.tendency, Behaviour.STEADY)
    behaviour = np.where(chance(rng, 0.12, count), weighted(rng, BEHAVIOUR_SHARES, count), behaviour)
    too_short = (behaviour == Behaviour.LEAK) & (jobs.duration_s < 1.5 * HOUR_S)
    jobs.behaviour = np.where(too_short, Behaviour.STEADY, behaviour)
    jobs.leak_shape = rng.integers(len(Shape), size=count)
    from_the_start = (jobs.submit_s >= START_S) & chance(rng, 0.65, count)
    longest_delay_s = np.where(behaviour == Behaviour.LEAK, 4 * HOUR_S, np.inf)
    delay_s = rng.random(count) * np.minimum(0.6 * jobs.left_s, longest_delay_s)
    jobs.onset_s = jobs.seen_s + np.where(from_the_start, 0, delay_s)
    jobs.recover_s = jobs.onset_s + around(rng, 35 * MINUTE_S, 0.9, count)


def _show_everything(rng: Generator, jobs: Columns, end_s: float) -> None:
    """Makes one lasting service show each behaviour early, and one live in an alloc set, however small the trace."""
    services = rng.permutation(np.flatnonzero(jobs.service & (jobs.submit_s < START_S)))
    shown = services[np.argsort(jobs.tier[services] < Tier.PRODUCTION, kind="stable")][: len(BEHAVIOUR_SHARES)]
    jobs.behaviour[shown] = np.arange(len(shown))
    jobs.hosted[shown[0]] = True
    jobs.kill_s[shown] = np.maximum(jobs.kill_s[shown], START_S + 4 * HOUR_S)
    jobs.onset_s[shown] = START_S + rng.uniform(0.05, 0.3, len(shown)) * min(end_s - START_S, 4 * HOUR_S)
    jobs.recover_s[shown] = jobs.onset_s[shown] + rng.uniform(40, 80, len(shown)) * MINUTE_S
    jobs.leak_s[shown] = rng.uniform(45, 70, len(shown)) * MINUTE_S
    jobs.crash_s[shown] = np.minimum(jobs.crash_s[shown], MINUTE_S)


def _choose_parents(rng: Generator, jobs: Columns) -> None:
    """Makes some batch jobs the children of a service of their owner's, whose end kills them."""
    service_of_owner = np.full(jobs.owner.max() + 1, -1)
    owners, first = np.unique(jobs.owner[jobs.service], return_index=True)
    service_of_owner[owners] = np.flatnonzero(jobs.service)[first]
    parent = service_of_owner[jobs.owner]
    alive = (parent >= 0) & (jobs.submit_s[parent] < jobs.submit_s) & (jobs.seen_s < jobs.kill_s[parent])
    child = ~jobs.service & alive & chance(rng, 0.5, len(jobs))
    jobs.parent = np.where(child, parent, -1)
    jobs.kill_s = np.where(child, np.minimum(jobs.kill_s, jobs.kill_s[parent]), jobs.kill_s)


def _add_alloc_sets(rng: Generator, jobs: Columns) -> Columns:
    """Gives each hosted job an alloc set of its size, which comes before it and goes after it."""
    allocs = jobs.take(jobs.hosted)
    count = len(allocs)
    jobs.alloc = np.where(jobs.hosted, len(jobs) + np.cumsum(jobs.hosted) - 1, -1)
    allocs.alloc = np.full(count, -1)
    allocs.behaviour[:] = Behaviour.ALLOC_SET
    allocs.program += jobs.program.max() + 1
    allocs.hosted[:] = False
    allocs.submit_s -= 2 * MINUTE_S
    allocs.enable_s -= 2 * MINUTE_S
    allocs.kill_s += rng.uniform(10, 60, count)
    allocs.update_s[:] = np.inf
    allocs.cpu_request = 1.2 * np.maximum(allocs.cpu_request, allocs.updated_cpu_request)
    allocs.memory_request *= 1.2
    return stack([jobs, allocs])


def choose_predecessors(rng: Generator, jobs: Columns) -> np.ndarray:
    """Returns the job that each one was told to start after, or -1: for some, their owner's latest to finish."""
    finished = np.flatnonzero((jobs.outcome == EventType.FINISH) & np.isfinite(jobs.end_s))
    finished = finished[np.lexsort((jobs.end_s[finished], jobs.owner[finished]))]
    owner_s = jobs.owner * 1e9  # Far more than any trace lasts, so one sorted key holds both owner and time.
    earlier = np.searchsorted((owner_s + jobs.end_s)[finished], owner_s + jobs.enable_s)
    latest = np.append(-1, finished)[earlier]
    waits = ~jobs.service & (jobs.owner[latest] == jobs.owner) & chance(rng, 0.05, len(jobs))
    return np.where(waits, latest, -1)


def draw_tasks(rng: Generator, jobs: Columns, machines: Columns) -> Columns:
    """Returns every job's tasks, job by job.

    `chosen` marks the one task of each job that is sure to show its behaviour.
    `home` is the machine that a task is tied to, or -1.
    """
    job, index = expand(jobs.size)
    count = len(job)
    chosen = index == rng.integers(jobs.size)[job]
    affected = chosen | chance(rng, AFFECTED_SHARES[jobs.behaviour[job]], count)
    behaviour = np.where(affected, jobs.behaviour[job], Behaviour.STEADY)

    # Dealing a job's tasks round the machines that stay keeps to its limit per machine and per switch.
    staying = np.flatnonzero(machines.stays)
    first_home = rng.integers(len(staying), size=len(jobs))
    first_home[jobs.alloc[jobs.hosted]] = first_home[jobs.hosted]
    tied = jobs.spread_out | jobs.hosted | (jobs.behaviour == Behaviour.ALLOC_SET)
    flaky_crashes = np.where(behaviour == Behaviour.FLAKY, rng.geometric(0.45, count).clip(max=6), 0)
    return Columns(
        job=job,
        index=index,
        chosen=chosen,
        behaviour=behaviour,
        home=np.where(tied[job], staying[(first_home[job] + index) % len(staying)], -1),
        work_s=np.where(jobs.service[job], np.inf, around(rng, jobs.left_s[job], 0.25, count)),
        crashes=np.where(np.isin(behaviour, LOOPS), np.inf, flaky_crashes),
    )
