"""The machines: their platforms, their comings and goings, and which of them go bad."""

import numpy as np
from numpy.random import Generator

from replay.simulator.clock import HOUR_S, MINUTE_S, START_S
from replay.simulator.columns import Columns
from replay.simulator.draws import around, chance, opaque_ids, weighted

TASKS_PER_MACHINE = 16
MACHINES_PER_SWITCH = 8
PLATFORMS = Columns(
    share=np.array([0.4, 0.25, 0.2, 0.15]),
    cpus=np.array([0.59375, 1.0, 0.71875, 0.5]),
    memory=np.array([0.5, 1.0, 0.6875, 0.375]),
    cpi=np.array([1.0, 0.8, 0.9, 1.3]),
)


def draw_machines(rng: Generator, zone: int, tasks: int, end_s: float) -> Columns:
    """Returns a zone's machines. Each is away from `down_s` to `up_s`, and bad from `bad_from_s` to `bad_until_s`.

    At least one goes away, at least one goes bad, and at least half never go away.
    """
    count = max(8, tasks // TASKS_PER_MACHINE)
    span_s = end_s - START_S
    platform = weighted(rng, PLATFORMS.share, count)

    leaves = rng.permutation(count) < np.clip(count * 0.006 * span_s / HOUR_S, 1, count // 2)
    down_s = np.where(leaves, rng.uniform(START_S, end_s, count), np.inf)
    up_s = down_s + around(rng, 25 * MINUTE_S, 1.2, count)
    new = leaves & (np.cumsum(leaves) % 5 == 2)
    up_s[new], down_s[new] = down_s[new], -np.inf
    up_s[leaves & ~new & chance(rng, 0.15, count)] = np.inf

    bad = np.zeros(count, bool)
    bad[rng.choice(np.flatnonzero(~leaves), max(1, count // 60), replace=False)] = True
    bad_from_s = np.where(bad, START_S + rng.uniform(0, 0.7, count) * span_s, np.inf)
    return Columns(
        id=opaque_ids(rng, 20 * 10**9, zone, count),
        platform=platform,
        cpus=PLATFORMS.cpus[platform],
        memory=PLATFORMS.memory[platform],
        stays=~leaves,
        down_s=down_s,
        up_s=up_s,
        bad_from_s=bad_from_s,
        bad_until_s=bad_from_s + rng.uniform(1, 4, count) * HOUR_S,
    )


def place(rng: Generator, machines: Columns, wanted: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """Returns a machine for each run: the wanted one (-1 for none) if it is there, or else any, by its size."""
    chosen = np.where(wanted >= 0, wanted, weighted(rng, machines.cpus, len(wanted)))
    # The margin keeps a run from starting in the very moment when its machine goes.
    away = (machines.down_s[chosen] - 1 <= time_s) & (time_s <= machines.up_s[chosen])
    chosen[away] = weighted(rng, machines.cpus * machines.stays, int(away.sum()))
    return chosen
