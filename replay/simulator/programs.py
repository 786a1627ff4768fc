"""Owners and their programs. A program recurs as jobs, which inherit its traits."""

from enum import IntEnum

import numpy as np
from numpy.random import Generator

from records.codes import Tier
from replay.simulator.clock import HOUR_S, MINUTE_S, ONLINE_PEAK_HOUR
from replay.simulator.columns import Columns
from replay.simulator.draws import around, chance, log_uniform, weighted
from replay.simulator.machines import PLATFORMS


class Behaviour(IntEnum):
    """What a job does besides its ordinary work."""

    STEADY = 0
    WARM_UP = 1
    NEAR_LIMIT = 2
    LEAK = 3
    CRASH_LOOP = 4
    CRASHING_TASK = 5
    FLAKY = 6
    NOISY = 7
    BUSY = 8
    ALLOC_SET = 9


class Shape(IntEnum):
    """How a leak grows."""

    LINEAR = 0
    ACCELERATING = 1
    STEPWISE = 2
    SAWTOOTH = 3


BEHAVIOUR_SHARES = np.array([0.52, 0.1, 0.08, 0.08, 0.015, 0.025, 0.04, 0.04, 0.1])
SERVICE_TIER_SHARES = np.array([0.08, 0.04, 0.13, 0.67, 0.08])
BATCH_TIER_SHARES = np.array([0.3, 0.5, 0.12, 0.08, 0])
PRIORITIES = np.array([[0, 25, 25], [103, 105, 115], [116, 117, 119], [120, 200, 200], [360, 360, 450]])
"""The priorities in use in each tier."""


def draw_programs(rng: Generator, tasks: int) -> Columns:
    """Returns the programs of a zone. Their requests and tiers are drawn apart from their tendencies."""
    count = max(40, tasks // 10)
    owners = count // 4
    owner = weighted(rng, around(rng, 1, 0.8, owners), count)
    service = np.arange(count) % 2 == 0
    tier = np.where(service, weighted(rng, SERVICE_TIER_SHARES, count), weighted(rng, BATCH_TIER_SHARES, count))
    carelessness = around(rng, 1, 0.8, owners)[owner]
    return Columns(
        program=np.arange(count),
        owner=owner,
        service=service,
        popularity=around(rng, 1, 0.7, count),
        size=np.minimum(1 + rng.pareto(0.85, count), max(2, tasks // 16)).astype(int),
        duration_s=np.where(service, around(rng, 24 * HOUR_S, 0.9, count), around(rng, 25 * MINUTE_S, 1.0, count)),
        tier=tier,
        priority=PRIORITIES[tier, rng.integers(3, size=count)],
        scheduling_class=np.where(service, rng.choice([1, 2, 2, 3], count), rng.choice([0, 0, 1], count)),
        queued=~service & (tier == Tier.BATCH),
        hosted=service & (tier >= Tier.PRODUCTION) & chance(rng, 0.2, count),
        spread_out=chance(rng, 0.08, count),
        constrained=chance(rng, 0.1, count),
        vertical_scaling=rng.choice([0, 1, 2, 3], count, p=[0.02, 0.38, 0.25, 0.35]),
        cpu_request=np.minimum(around(rng, 0.014, 0.7, count), 0.1),
        memory_request=np.minimum(around(rng, 0.008, 0.9, count), 0.08),
        tendency=weighted(rng, BEHAVIOUR_SHARES, count),
        failures_per_hour=np.minimum(carelessness * around(rng, np.where(service, 0.001, 0.008), 1.6, count), 1),
        gives_up=~service & chance(rng, 0.4, count),
        leak_s=log_uniform(rng, 45 * MINUTE_S, 10 * HOUR_S, count),
        crash_s=log_uniform(rng, 4, 5 * MINUTE_S, count),
        cpu_share=rng.uniform(0.15, 0.8, count),
        cpu_noise=log_uniform(rng, 0.06, 0.4, count),
        cpu_swing=np.where(service, rng.uniform(0.1, 0.55, count), rng.uniform(0, 0.1, count)),
        peak_hour=rng.normal(ONLINE_PEAK_HOUR, 1.5, count),
        memory_share=rng.uniform(0.15, 0.72, count),
        memory_noise=log_uniform(rng, 0.004, 0.04, count),
        memory_headroom=log_uniform(rng, 0.008, 0.1, count),
        collects_garbage=chance(rng, 0.15, count),
        cache_share=log_uniform(rng, 0.01, 0.3, count),
        cpi=around(rng, 1.4, 0.35, count)[:, None] * PLATFORMS.cpi * rng.lognormal(0, 0.08, (count, len(PLATFORMS))),
        mai=around(rng, 0.006, 0.4, count),
        sensitivity=rng.uniform(0.6, 1.4, count),
    )
