"""Usage windows: where they fall, and the eight measures in each."""

import numpy as np
from numpy.random import Generator

from replay.simulator.clock import START_S, WINDOW_S, daily_cycle
from replay.simulator.columns import Columns, expand, least
from replay.simulator.draws import around, chance, drift
from replay.simulator.memory import memory_shares
from replay.simulator.neighbours import add_bursts, from_others
from replay.simulator.programs import Behaviour

SHORTEST_MEASURED_S = 8


def measure(rng: Generator, jobs: Columns, tasks: Columns, runs: Columns, machines: Columns, end_s: float) -> Columns:
    """Returns the usage windows of the runs, all of which have started, by run and time."""
    windows = _lay_out(rng, runs, len(machines), end_s)
    job, count = windows.job, len(windows)
    add_bursts(rng, jobs, tasks, runs, windows)
    _add_cpu(rng, jobs, runs, machines, windows)
    _add_counters(rng, jobs, runs, machines, windows)

    average, peak = memory_shares(rng, jobs, runs, tasks.behaviour[runs.task], windows)
    limit = jobs.memory_request[job]
    windows.memory_avg, windows.memory_peak = average * limit, peak * limit
    windows.memory_assigned = np.where(jobs.hosted[job], 0, limit)
    # The kernel gives up page cache as memory runs short, whether or not a leak is the reason.
    cache_share = jobs.cache_share[job] * np.exp(0.15 * drift(rng, 0.85, count)) * np.minimum(1, 4 * (1.02 - average))
    windows.page_cache = windows.memory_avg * cache_share
    _fill_alloc_instances(jobs, tasks, runs, windows)
    return windows


def _lay_out(rng: Generator, runs: Columns, machine_count: int, end_s: float) -> Columns:
    """Cuts runs at the grid.

    `slot` numbers the pairs of a machine and a step of the grid, and `tenant` the pairs of a slot and a task:
    a task that restarts can have several windows in one slot.
    """
    ended = np.isfinite(runs.end_s)
    first_s = np.maximum(np.ceil(runs.start_s + rng.uniform(0, 4, len(runs))), START_S)
    last_s = np.minimum(np.rint(runs.end_s + rng.uniform(-2.4, 2.4, len(runs))), end_s)
    last_s -= ended & (last_s % WINDOW_S == 0)
    first_step = (first_s // WINDOW_S).astype(int)
    counts = np.where(last_s - first_s >= SHORTEST_MEASURED_S, np.ceil(last_s / WINDOW_S) - first_step, 0).astype(int)
    run, position = expand(counts)
    step = first_step[run] + position
    slot = step * machine_count + runs.machine[run]
    _, tenant = np.unique(runs.task[run] * (slot.max(initial=0) + 1) + slot, return_inverse=True)
    return Columns(
        run=run,
        job=runs.job[run],
        step=step,
        slot=slot,
        tenant=tenant,
        start_s=np.maximum(step * WINDOW_S, first_s[run]),
        end_s=np.minimum((step + 1) * WINDOW_S, last_s[run]),
        last=ended[run] & (position == counts[run] - 1),
    )


def _add_cpu(rng: Generator, jobs: Columns, runs: Columns, machines: Columns, windows: Columns) -> None:
    job, count = windows.job, len(windows)
    level = around(rng, (jobs.cpu_request * jobs.cpu_share)[runs.job], 0.15, len(runs))[windows.run]
    cycle = 1 + jobs.cpu_swing[job] * daily_cycle(windows.start_s, jobs.peak_hour[job])
    # Siblings serve the same load, so they read one series from the same place.
    load = drift(rng, 0.9, 100_003)
    shared = load[(rng.integers(len(load), size=len(jobs))[job] + windows.step) % len(load)]
    noise = 0.55 * shared + 0.65 * drift(rng, 0.75, count) + 0.5 * rng.standard_normal(count)
    spike = 1 + chance(rng, 0.015, count) * rng.exponential(1, count)
    ordinary = level * cycle * np.exp(jobs.cpu_noise[job] * noise) * spike
    capacity = machines.cpus[runs.machine[windows.run]]
    windows.cpu_avg = np.minimum(ordinary + windows.burst_cpu, 0.9 * capacity)
    excess = around(rng, 4 * jobs.cpu_noise[job], 0.45, count) * (ordinary + 0.2 * windows.burst_cpu)
    windows.cpu_peak = np.minimum(windows.cpu_avg + excess, capacity)


def _add_counters(rng: Generator, jobs: Columns, runs: Columns, machines: Columns, windows: Columns) -> None:
    """CPI also moves for harmless reasons: the task's own phases, the machine's load and stray readings."""
    job, count = windows.job, len(windows)
    machine = runs.machine[windows.run]
    windows.cpi_norm = jobs.cpi[job, machines.platform[machine]]
    working = jobs.behaviour[job] != Behaviour.ALLOC_SET
    load = from_others(windows, working * windows.cpu_avg * (windows.end_s - windows.start_s) / WINDOW_S)
    phase = drift(rng, 0.8, count)
    stray = 1 + chance(rng, 0.004, count) * rng.exponential(0.6, count)
    noise = np.exp(0.045 * phase + 0.035 * rng.standard_normal(count)) * stray
    cpi = windows.cpi_norm * (0.98 + 0.1 * load / machines.cpus[machine]) * noise * windows.slowdown
    mai = jobs.mai[job] * windows.mai_factor * np.exp(0.08 * phase + 0.1 * rng.standard_normal(count))
    unread = ~working | chance(rng, 0.04, len(runs))[windows.run] | chance(rng, 0.05, count)
    windows.cpi = np.where(unread, np.nan, cpi)
    windows.mai = np.where(unread | chance(rng, 0.02, count), np.nan, mai)


def _fill_alloc_instances(jobs: Columns, tasks: Columns, runs: Columns, windows: Columns) -> None:
    """An alloc instance reports what the task inside it uses, so counting both counts twice."""
    hosts = np.flatnonzero(jobs.behaviour[windows.job] == Behaviour.ALLOC_SET)
    guests = np.flatnonzero(jobs.hosted[windows.job])
    task, steps = runs.task[windows.run], windows.step.max(initial=0) + 1
    host_task = (np.cumsum(jobs.size) - jobs.size)[jobs.alloc[windows.job[guests]]] + tasks.index[task[guests]]
    host = np.searchsorted(task[hosts] * steps + windows.step[hosts], host_task * steps + windows.step[guests])
    length_s = windows.end_s - windows.start_s
    for average in (windows.cpu_avg, windows.memory_avg, windows.page_cache):
        average[hosts] = np.bincount(host, average[guests] * length_s[guests], len(hosts)) / length_s[hosts]
    for peak in (windows.cpu_peak, windows.memory_peak):
        peak[hosts] = np.maximum(-least(host, -peak[guests], len(hosts)), 0)
