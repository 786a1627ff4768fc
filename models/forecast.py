"""Forecasts a task's next usage window, and a bound on its peak memory, from its last ten windows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from models.scaling import HISTORY_WINDOWS, HORIZON_WINDOWS, MEMORY_PEAK, scale
from records.errors import ForeshockError

__all__ = ["HISTORY_WINDOWS", "HORIZON_WINDOWS", "Forecast", "Forecaster"]

SHAPES = {"kernel": (8, 64), "recurrent": (16, 64), "bias": (64,), "head": (16, 9), "head_bias": (9,)}


@dataclass(frozen=True)
class Forecast:
    next: np.ndarray
    """(n, 8): the next window in raw units, NaN for a measure that the history lacks."""
    memory_bound: np.ndarray
    """(n,): the 95% upper bound on peak memory over the next six windows."""


@dataclass(frozen=True, eq=False)
class Forecaster:
    weights: Mapping[str, np.ndarray]

    @classmethod
    def untrained(cls) -> "Forecaster":
        """Returns a forecaster that repeats the last value."""
        return cls({name: np.zeros(shape, np.float32) for name, shape in SHAPES.items()})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Forecaster":
        for name, shape in SHAPES.items():
            if name not in arrays or arrays[name].shape != shape:
                raise ForeshockError(f"The forecaster needs an array {name!r} of shape {shape}.")
        return cls({name: np.array(arrays[name], np.float32) for name in SHAPES})

    def arrays(self) -> dict[str, np.ndarray]:
        return dict(self.weights)

    def predict(self, history: np.ndarray) -> Forecast:
        from models import network

        steps, last, spread = scale(history)
        moves = network.run(list(self.weights.values()), steps)
        bound = last[:, MEMORY_PEAK] + spread[:, MEMORY_PEAK] * moves[:, 8]
        return Forecast(np.maximum(last + spread * moves[:, :8], 0), np.maximum(bound, 0))

    def loss(self, history: np.ndarray, future: np.ndarray) -> float:
        """Returns the error over that of repeating the last value. Lower is better."""
        error = np.nansum(np.abs(self.predict(history).next - future[:, 0]), axis=0)
        plain = np.nansum(np.abs(scale(history).last - future[:, 0]), axis=0)
        return float(np.mean(error[plain > 0] / plain[plain > 0])) if plain.any() else 1.0

    @classmethod
    def fit(
        cls,
        history: np.ndarray,
        future: np.ndarray,
        *,
        weight: np.ndarray | None = None,
        start: "Forecaster | None" = None,
        seed: int = 0,
        epochs: int = 3,
    ) -> "Forecaster":
        from models import network

        random = np.random.default_rng(seed)
        steps, last, spread = scale(history)
        columns = [*range(8), MEMORY_PEAK]
        truth = np.column_stack([future[:, 0], np.fmax.reduce(future[:, :, MEMORY_PEAK], axis=1)])
        with np.errstate(all="ignore"):
            target = (truth - last[:, columns]) / spread[:, columns]
        counts = np.isfinite(target) * (1 if weight is None else weight[:, None])
        weights = (start or cls.untrained()).arrays()
        if not weights["kernel"].any():
            weights["kernel"] = random.normal(0, 0.2, SHAPES["kernel"]).astype(np.float32)
            weights["kernel"] *= steps.any(axis=(0, 1))[:, None]
        batches = random.integers(max(len(steps), 1), size=(epochs * len(steps) // 256, 256))
        examples = (steps, np.nan_to_num(target, posinf=0, neginf=0).astype(np.float32), counts.astype(np.float32))
        return cls(dict(zip(SHAPES, network.train(list(weights.values()), examples, batches), strict=True)))
