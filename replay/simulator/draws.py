"""The random draws that the simulator's parts share."""

import base64

import numpy as np
import pyarrow as pa
from numpy.random import Generator


def chance(rng: Generator, probability: float | np.ndarray, count: int) -> np.ndarray:
    return rng.random(count) < probability


def around(rng: Generator, median: float | np.ndarray, spread: float, count: int) -> np.ndarray:
    """Draws log-normal values. `spread` is the standard deviation of their logarithm."""
    return median * np.exp(spread * rng.standard_normal(count))


def log_uniform(rng: Generator, low: float, high: float, count: int) -> np.ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def weighted(rng: Generator, weights: np.ndarray, count: int) -> np.ndarray:
    """Draws indexes into `weights`, with replacement."""
    return rng.choice(len(weights), count, p=weights / weights.sum())


def drift(rng: Generator, persistence: float, count: int) -> np.ndarray:
    """Draws a series of variance 1 whose neighbouring values have a correlation of `persistence`."""
    kernel = persistence ** np.arange(int(-4 / np.log(persistence)))
    return np.convolve(rng.standard_normal(count + len(kernel)), kernel / np.linalg.norm(kernel), "valid")[:count]


def opaque_ids(rng: Generator, first: int, zone: int, count: int) -> np.ndarray:
    """Draws distinct ids that say nothing of their bearers, and that no other zone draws."""
    block = 10**8
    return first + zone * block + rng.choice(block, count, replace=False)


def opaque_names(rng: Generator, count: int) -> pa.Array:
    """Draws names that look like the trace's hashed ones: 44 characters of base64."""
    names = np.frombuffer(base64.b64encode(rng.bytes(33 * count)), "S44")
    return pa.array(names).cast(pa.string())
