"""Memory use as a share of the limit: levels, warm-ups, garbage collection and leaks."""

import numpy as np
from numpy.random import Generator

from replay.simulator.clock import HOUR_S, MINUTE_S
from replay.simulator.columns import Columns
from replay.simulator.draws import around, chance, drift, log_uniform
from replay.simulator.programs import Behaviour, Shape
from replay.simulator.runs import Cause

KNEE = 0.97
CEILING = 0.997


def memory_shares(
    rng: Generator, jobs: Columns, runs: Columns, behaviour: np.ndarray, windows: Columns
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each window's average and peak. The peak is 1 where a leak ends the run, and below 1 elsewhere."""
    run, job, count = windows.run, windows.job, len(windows)
    near_limit = behaviour == Behaviour.NEAR_LIMIT
    headroom = jobs.memory_headroom[runs.job] * np.where(near_limit, 0.2, 1)
    level = np.minimum(around(rng, jobs.memory_share[runs.job], 0.07, len(runs)), 0.8)
    level = np.where(near_limit, rng.uniform(0.905, 0.98, len(jobs))[runs.job], level)

    middle_s = (windows.start_s + windows.end_s) / 2
    age_s = middle_s - runs.start_s[run]
    average = level[run] * (1 - 0.6 * np.exp(-age_s / log_uniform(rng, 20, 400, len(jobs))[job]))
    warming = np.flatnonzero(behaviour[run] == Behaviour.WARM_UP)
    average[warming] = _warm_up(rng, jobs, runs, run[warming], middle_s[warming], average[warming])
    highest = average.copy()

    leaking = np.flatnonzero(windows.end_s > runs.leak_from_s[run])
    grown = _leak_growth(rng, jobs, runs, windows.take(leaking))
    room = 1 / (1 + headroom[run[leaking]]) - average[leaking]
    average[leaking] += room * grown.mean(axis=0)
    highest[leaking] += room * grown.max(axis=0)

    garbage = (age_s / rng.uniform(15 * MINUTE_S, HOUR_S, len(jobs))[job]) % 1
    collected = 0.15 * (1 - garbage) * (jobs.collects_garbage[runs.job] & ~near_limit)[run]
    noise_size = (jobs.memory_noise[runs.job] * np.where(near_limit, 0.15, 1))[run]
    # Noise fades towards the limit, which it would otherwise cross before the leak does.
    noise_size[leaking] *= 1 - 0.8 * grown.max(axis=0)
    collected[leaking] *= 1 - grown.max(axis=0)
    noise = (1 - collected) * np.exp(noise_size * (drift(rng, 0.85, count) + 0.3 * rng.standard_normal(count)))
    peak = highest * noise * (1 + around(rng, headroom[run], 0.3, count))
    peak += chance(rng, 0.012, count) * rng.uniform(0.2, 0.95, count) ** 3 * np.maximum(1 - peak, 0)
    peak = _under_limit(peak)
    average = np.minimum(average * noise, peak)
    peak[windows.last & (runs.cause[run] == Cause.LEAK)] = 1
    return average, peak


def _warm_up(
    rng: Generator, jobs: Columns, runs: Columns, run: np.ndarray, time_s: np.ndarray, level: np.ndarray
) -> np.ndarray:
    """Growth that stops by itself. A third of it is a straight line, which looks like a leak until it stops."""
    job = runs.job[run]
    since_s = np.maximum(time_s - np.maximum(runs.start_s[run], jobs.onset_s[job]), 0)
    progress = since_s / log_uniform(rng, 20 * MINUTE_S, 4 * HOUR_S, len(jobs))[job]
    grown = np.where(chance(rng, 1 / 3, len(jobs))[job], np.minimum(progress, 1), 1 - np.exp(-2.5 * progress))
    return level + grown * rng.uniform(0.3, 1, len(jobs))[job] * (0.92 - level)


def _leak_growth(rng: Generator, jobs: Columns, runs: Columns, windows: Columns) -> np.ndarray:
    """Returns how much of the way to the limit each leak has gone, at five moments of each window."""
    from_s, full_s = runs.leak_from_s[windows.run], runs.leak_full_s[windows.run]
    progress = np.clip((np.linspace(windows.start_s, windows.end_s, 5) - from_s) / (full_s - from_s), 0, 1 - 1e-9)
    steps = progress * rng.integers(5, 15, len(jobs))[windows.job]
    within_step = steps % 1
    shapes = {
        Shape.LINEAR: progress,
        Shape.ACCELERATING: np.expm1(2.5 * progress) / np.expm1(2.5),
        Shape.STEPWISE: progress * np.floor(steps) / np.maximum(steps, 1),
        Shape.SAWTOOTH: progress * (0.65 + 0.35 * within_step),
    }
    return np.choose(jobs.leak_shape[windows.job], [shapes[shape] for shape in Shape])


def _under_limit(share: np.ndarray) -> np.ndarray:
    """Bends high values under the limit smoothly, so that they do not pile up at one value."""
    bent = KNEE + (CEILING - KNEE) * np.tanh((share - KNEE) / (CEILING - KNEE))
    return np.minimum(share, np.maximum(bent, KNEE))
