"""Forecasts a task's next usage window, and a bound on its peak memory, from its last ten windows.

A `history` is (n, 10, 8), oldest window first, in any units. A `future` is (n, 6, 8). NaN is what is not known.
TensorFlow is loaded by the first call that needs it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from models.scaling import (
    HISTORY_WINDOWS,
    HORIZON_WINDOWS,
    LARGEST,
    MEMORY_ASSIGNED,
    MEMORY_AVG,
    MEMORY_PEAK,
    Scaled,
    scale,
)
from models.variations import vary
from models.weights import SHAPES, SIZES, initial, named
from records.errors import ForeshockError

__all__ = ["HISTORY_WINDOWS", "HORIZON_WINDOWS", "Forecast", "Forecaster"]

COVERAGE = 0.95
DEAD_ZONE = 0.08
"""Moves shrink by this many spreads, so that a network with no opinion gives exactly the last value."""

UNINFORMED_SHARE = 0.15
"""How often training hides the LSTM's context. That teaches the shared head to forecast a measure it never met."""

MOST_STEPS = 8000
CHUNK_ROWS = 4096
"""Rows are scaled this many at a time, so that their inputs stay in the processor's cache."""


@dataclass(frozen=True)
class Forecast:
    next: np.ndarray
    """(n, 8): the next window in raw units, never negative, and NaN for a measure that the history lacks."""
    memory_bound: np.ndarray
    """(n,): the 95% upper bound on peak memory over the next six windows; on average memory if no peak is known."""


@dataclass(frozen=True, eq=False)
class Forecaster:
    weights: np.ndarray

    @classmethod
    def untrained(cls) -> "Forecaster":
        """Returns a forecaster that repeats the last value."""
        return cls(np.zeros(sum(SIZES), np.float32))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Forecaster":
        """The inverse of `arrays`. Raises ForeshockError unless all arrays are there, of finite floats and in shape."""
        for name, shape in SHAPES.items():
            array = arrays.get(name)
            if array is None or array.shape != shape or array.dtype != np.float32 or not np.isfinite(array).all():
                raise ForeshockError(f"The forecaster's {name} must be finite float32 numbers of shape {shape}.")
        return cls(np.concatenate([arrays[name].ravel() for name in SHAPES]))

    def arrays(self) -> dict[str, np.ndarray]:
        return named(self.weights.copy())

    @np.errstate(over="ignore")  # What overflows is clipped.
    def predict(self, history: np.ndarray) -> Forecast:
        """A row's forecast is bit-identical whatever batch it comes in."""
        following, bound = np.empty_like(history[:, 0], np.float32), np.empty(len(history), np.float32)
        for first in range(0, len(history), CHUNK_ROWS):
            from models import network

            rows = slice(first, first + CHUNK_ROWS)
            scaled = scale(history[rows])
            outputs = network.run(self.weights, scaled.steps, scaled.profiles)
            move = np.ascontiguousarray(outputs[:, :, 0])
            # When a steady climb or fall will turn is particular to a job, and does not carry over to others.
            move = (move - move.clip(-DEAD_ZONE, DEAD_ZONE)) * (~scaled.holding & (move * scaled.course >= 0))
            move[:, MEMORY_ASSIGNED] = 0  # It is set, not used, and no forecast of it beat the last value.
            following[rows] = (scaled.last + scaled.spread * move).clip(0, LARGEST)
            bounds = (scaled.last + _bound_unit(scaled) * outputs[:, :, 1]).clip(0, LARGEST)
            bound[rows] = _memory(np.maximum(bounds, following[rows]), scaled.last)
        return Forecast(following, bound)

    def loss(self, history: np.ndarray, future: np.ndarray) -> float:
        """Returns errors over those of repeating the last value, which scores 1. Lower is better.

        Four fifths is the measures' mean ratio of absolute errors, and one fifth that of the bound's pinball loss.
        """
        forecast, last = self.predict(history), scale(history).last
        highest = _memory(np.fmax.reduce(future, axis=1), last)
        misses = (highest - bound for bound in (forecast.memory_bound, _memory(last, last)))
        pinball = [np.maximum(COVERAGE * miss, (COVERAGE - 1) * miss)[:, None] for miss in misses]
        return 0.8 * _ratio(np.abs(forecast.next - future[:, 0]), np.abs(last - future[:, 0])) + 0.2 * _ratio(*pinball)

    @classmethod
    def fit(
        cls,
        history: np.ndarray,
        future: np.ndarray,
        *,
        start: "Forecaster | None" = None,
        seed: int = 0,
        epochs: float | None = None,
    ) -> "Forecaster":
        """Trains afresh for 60 epochs, or fine-tunes a trained `start` for 4. The same inputs give the same weights.

        An epoch draws as many rows as there are examples, from these and from one variation of each.
        Examples may be in different units. With nothing to learn from, the result forecasts as `start` does.
        """
        from models import network

        start = start or cls.untrained()
        given, random = len(history), np.random.default_rng(seed)
        series = np.tile(np.concatenate([history, future], axis=1, dtype=np.float32), (2, 1, 1))
        for varied in np.array_split(series[given:], given // CHUNK_ROWS + 1):
            varied[:] = vary(varied, random)
        scaled = scale(series[:, :HISTORY_WINDOWS])
        target, emphasis = _labels(scaled, series[:, HISTORY_WINDOWS:])
        # Turbulent examples hold most of the error. They are drawn more often, and weigh less when drawn.
        appeal = (1 + emphasis[:, :, 0].sum(axis=1)) * emphasis.any(axis=(1, 2))
        if not (chance := appeal.astype(float)).any():
            return start
        tuning = start.weights.any()
        epochs = (4 if tuning else 60) if epochs is None else epochs
        steps = min(math.ceil(epochs * given / network.TRAIN_ROWS), MOST_STEPS)
        batches = iter(random.choice(len(series), (steps, network.TRAIN_ROWS), p=chance / chance.sum()))
        correction = (appeal.mean() / np.maximum(appeal, 1))[:, None, None]

        def draw() -> list[np.ndarray]:
            rows = next(batches)
            informed = (random.random((*target[rows].shape[:2], 1)) >= UNINFORMED_SHARE).astype(np.float32)
            return [
                target[rows],
                emphasis[rows] * correction[rows],
                scaled.steps[rows],
                scaled.profiles[rows],
                informed,
            ]

        weights = start.weights if tuning else initial(random, np.count_nonzero(scaled.steps, axis=(0, 1)) > 0)
        weights = network.train(weights, draw, steps, 0.003 if tuning else 0.006).copy()

        # Weight decay pulls the bound towards the last value. Its bias puts the coverage of real examples right again.
        reach = np.where(emphasis[:given, :, 1] > 0, target[:given, :, 1], np.nan)
        outputs = network.run(weights, scaled.steps[:given], scaled.profiles[:given])
        miss = _memory(reach - outputs[:, :, 1], scaled.last[:given])
        if (known := ~np.isnan(miss)).any():
            shift = np.quantile(miss[known], COVERAGE, method="inverted_cdf")
            named(weights)["output_bias"][1] += shift
        return cls(weights)


def _bound_unit(scaled: Scaled) -> np.ndarray:
    """Memory that has been flat can still rise, so the bound's unit has a floor."""
    return 3 * scaled.spread + 0.03 * scaled.top


def _memory(values: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Picks the column of peak memory, or of average memory in rows that have no peak."""
    return np.where(np.isnan(last[:, MEMORY_PEAK]), values[:, MEMORY_AVG], values[:, MEMORY_PEAK])


def _labels(scaled: Scaled, future: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the (n, 8, 2) targets of the network's outputs and their emphasis, which is 0 where unknown."""
    with np.errstate(all="ignore"):
        move = (future[:, 0] - scaled.last) / scaled.spread
        reach = (np.fmax.reduce(future, axis=1) - scaled.last) / _bound_unit(scaled)
        # An error counts by its size beside the task's usage, but calm series keep a voice.
        unrest = np.where(np.isfinite(move), (scaled.spread / scaled.top) ** 0.75, 0)
    unrest /= np.maximum(unrest.sum(axis=0) / np.maximum(np.count_nonzero(unrest, axis=0), 1), 1e-9).astype(np.float32)
    bounded = np.zeros_like(unrest)
    bounded[:, MEMORY_AVG], bounded[:, MEMORY_PEAK] = 0.3, 0.75
    target = np.nan_to_num(np.stack([move, reach], axis=2)).clip(-1e4, 1e4)
    return target.astype(np.float32), np.stack([unrest, bounded * np.isfinite(reach)], axis=2).astype(np.float32)


def _ratio(errors: np.ndarray, plain_errors: np.ndarray) -> float:
    """Returns the mean over columns of one total over the other. A column with no plain error is left out."""
    total, plain = (np.nansum(values, axis=0, dtype=float) for values in (errors, plain_errors))
    return float(np.mean(total[plain > 0] / plain[plain > 0])) if plain.any() else 1.0
