"""Bursts of CPU, and the harm that those of noisy tasks do to the others on their machine."""

import numpy as np
from numpy.random import Generator

from replay.simulator.clock import WINDOW_S
from replay.simulator.columns import Columns
from replay.simulator.draws import around, chance, drift, log_uniform
from replay.simulator.programs import Behaviour

BURSTS_PER_WINDOW = 1 / 40


def add_bursts(rng: Generator, jobs: Columns, tasks: Columns, runs: Columns, windows: Columns) -> None:
    """Sets each window's `burst` (the row where it began, or -1), `burst_cpu`, `mai_factor`, `harm` and `slowdown`.

    Noisy and busy tasks burst alike. Noisy ones mostly touch more memory as they do, but the two ranges overlap.
    """
    count, job, task = len(windows), windows.job, runs.task[windows.run]
    noisy = tasks.behaviour[task] == Behaviour.NOISY
    can_burst = noisy | (tasks.behaviour[task] == Behaviour.BUSY)
    at_onset = tasks.chosen[task] & (windows.start_s <= jobs.onset_s[job]) & (jobs.onset_s[job] < windows.end_s)
    begins = can_burst & (at_onset | chance(rng, BURSTS_PER_WINDOW, count))
    row = np.arange(count)
    began = np.maximum.accumulate(np.where(begins, row, 0))
    bursting = begins[began] & (windows.run[began] == windows.run) & (row - began < rng.integers(3, 13, count)[began])
    intensity = bursting * np.clip(1 + 0.3 * drift(rng, 0.5, count), 0.35, 1.7)

    strength = log_uniform(rng, 0.07, 0.2, len(jobs))[job]
    appetite = around(rng, np.where(jobs.behaviour == Behaviour.NOISY, 3.5, 1), 0.3, len(jobs))[job]
    windows.burst = np.where(bursting, began, -1)
    windows.burst_cpu = intensity * strength
    windows.mai_factor = np.where(bursting, appetite, 1)
    windows.harm = noisy * intensity * (0.3 + 3 * strength) * (windows.end_s - windows.start_s) / WINDOW_S
    windows.slowdown = 1 + jobs.sensitivity[job] * from_others(windows, windows.harm)


def from_others(windows: Columns, values: np.ndarray) -> np.ndarray:
    """Returns, for each window, the sum of `values` over the other tasks on its machine at that time."""
    own = np.bincount(windows.tenant, values)[windows.tenant]
    return np.bincount(windows.slot, values)[windows.slot] - own
