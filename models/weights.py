"""The layout of the forecasting network's weights, which is known without loading TensorFlow."""

import math

import numpy as np

from models.scaling import MEASURE_COUNT, PROFILE_INPUTS, STEP_INPUTS

LSTM_UNITS = 16
CONTEXT_UNITS = 24
HEAD_UNITS = 16

SHAPES: dict[str, tuple[int, ...]] = {
    "lstm_kernel": (STEP_INPUTS, 4 * LSTM_UNITS),
    "lstm_recurrent": (LSTM_UNITS, 4 * LSTM_UNITS),
    "lstm_bias": (4 * LSTM_UNITS,),
    "context_kernel": (LSTM_UNITS, MEASURE_COUNT * CONTEXT_UNITS),
    "context_bias": (MEASURE_COUNT * CONTEXT_UNITS,),
    "profile_kernel": (PROFILE_INPUTS, CONTEXT_UNITS),
    "profile_bias": (CONTEXT_UNITS,),
    "head_kernel": (CONTEXT_UNITS, HEAD_UNITS),
    "head_bias": (HEAD_UNITS,),
    "output_kernel": (HEAD_UNITS, 2),
    "output_bias": (2,),
}
"""In the order of the Keras model's variables, and of the one flat array that holds them all."""

SIZES = [math.prod(shape) for shape in SHAPES.values()]


def named(weights: np.ndarray) -> dict[str, np.ndarray]:
    """Returns views of the flat array's parts."""
    parts = np.split(weights, np.cumsum(SIZES)[:-1])
    return {name: part.reshape(shape) for (name, shape), part in zip(SHAPES.items(), parts, strict=True)}


def initial(random: np.random.Generator, seen_inputs: np.ndarray) -> np.ndarray:
    """Returns weights to start training from, which forecast the last value.

    An input that training never sees gets no gradient, so its weights start at 0: it disturbs nothing if it appears.
    """
    weights = np.zeros(sum(SIZES), np.float32)
    parts = named(weights)
    for name in ("lstm_kernel", "lstm_recurrent", "profile_kernel", "head_kernel"):
        parts[name][:] = random.normal(0, math.sqrt(2 / sum(SHAPES[name])), SHAPES[name])
    parts["lstm_kernel"][~seen_inputs] = 0
    parts["lstm_bias"][LSTM_UNITS : 2 * LSTM_UNITS] = 1  # The forget gates start open.
    return weights
