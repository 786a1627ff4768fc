"""The Keras LSTM, compiled once by XLA with its weights as an argument. Importing this loads TensorFlow."""

import contextlib
import os
from collections.abc import Callable
from functools import cache

# TensorFlow reads these as it loads. Without them it logs its search for GPUs and CPU features.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import keras
import numpy as np
import tensorflow as tf

from models.scaling import HISTORY_WINDOWS, MEASURE_COUNT, PROFILE_INPUTS, STEP_INPUTS
from models.weights import CONTEXT_UNITS, HEAD_UNITS, LSTM_UNITS, SHAPES, SIZES

RUN_ROWS = 512
"""Every batch is padded to this size: XLA's arithmetic, and so a row's last bits, can depend on the shape."""

TRAIN_ROWS = 256
QUANTILES = (0.5, 0.95)
"""What the two outputs of each measure estimate: of its next value, and of its highest over the horizon."""

WEIGHT_DECAY = 0.2
WARM_UP_STEPS = 50

with contextlib.suppress(RuntimeError):  # A program that has already used TensorFlow keeps its own threads.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)


def _build() -> keras.Model:
    """The LSTM reads all measures together, and gives each a context for the head that they all share."""
    steps, profiles = keras.Input((HISTORY_WINDOWS, STEP_INPUTS)), keras.Input((MEASURE_COUNT, PROFILE_INPUTS))
    informed = keras.Input((MEASURE_COUNT, 1))
    context = keras.layers.Dense(MEASURE_COUNT * CONTEXT_UNITS)(keras.layers.LSTM(LSTM_UNITS, unroll=True)(steps))
    context = keras.layers.Reshape((MEASURE_COUNT, CONTEXT_UNITS))(context) * informed
    hidden = keras.ops.relu(context + keras.layers.Dense(CONTEXT_UNITS)(profiles))
    hidden = keras.layers.Dense(HEAD_UNITS, activation="relu")(hidden)
    return keras.Model([steps, profiles, informed], keras.layers.Dense(len(QUANTILES))(hidden))


_MODEL = _build()
_STATE = [tf.constant(variable.numpy()) for variable in _MODEL.non_trainable_variables]


def _outputs(weights: tf.Tensor, steps: tf.Tensor, profiles: tf.Tensor, informed: tf.Tensor) -> tf.Tensor:
    parts = [tf.reshape(part, shape) for part, shape in zip(tf.split(weights, SIZES), SHAPES.values(), strict=True)]
    return _MODEL.stateless_call(parts, _STATE, [steps, profiles, informed])[0]


def _compiled(function: Callable, *shapes: tuple[int, ...]) -> Callable:
    specs = [tf.TensorSpec(shape) for shape in shapes]
    return tf.function(function, jit_compile=True, autograph=False).get_concrete_function(*specs)


def _input_shapes(rows: int) -> list[tuple[int, ...]]:
    return [(rows, *tensor.shape[1:]) for tensor in _MODEL.inputs]


@cache
def _forward() -> Callable:
    def forward(weights: tf.Tensor, steps: tf.Tensor, profiles: tf.Tensor) -> tf.Tensor:
        return _outputs(weights, steps, profiles, tf.ones((RUN_ROWS, MEASURE_COUNT, 1)))

    shapes = _input_shapes(RUN_ROWS)[:2]
    batch = _compiled(forward, (sum(SIZES),), *shapes)

    def batches(weights: tf.Tensor, *inputs: tf.Tensor) -> tf.Tensor:
        """A call from Python costs as much as a batch, so the loop is TensorFlow's."""
        return tf.map_fn(
            lambda each: batch(weights, *each), inputs, parallel_iterations=1, fn_output_signature="float32"
        )

    specs = [tf.TensorSpec(sum(SIZES)), *(tf.TensorSpec((None, *shape)) for shape in shapes)]
    return tf.function(batches, autograph=False).get_concrete_function(*specs)


@cache
def _update() -> Callable:
    """One step of AdamW on the pinball loss. Keras's optimizers cannot take their state as an argument here."""

    def update(
        state: tf.Tensor, pace: tf.Tensor, target: tf.Tensor, emphasis: tf.Tensor, *inputs: tf.Tensor
    ) -> tf.Tensor:
        (weights, mean, square), (step, rate) = tf.unstack(state), tf.unstack(pace)
        with tf.GradientTape() as tape:
            tape.watch(weights)
            miss = target - _outputs(weights, *inputs)
            loss = tf.reduce_sum(emphasis * (tf.constant(QUANTILES) * miss + tf.nn.relu(-miss))) / TRAIN_ROWS
        gradient = tf.clip_by_norm(tape.gradient(loss, weights), 1.0)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        direction = mean / (1 - 0.9**step) / (tf.sqrt(square / (1 - 0.999**step)) + 1e-7)
        return tf.stack([weights - rate * (direction + WEIGHT_DECAY * weights), mean, square])

    labels = (TRAIN_ROWS, MEASURE_COUNT, len(QUANTILES))
    return _compiled(update, (3, sum(SIZES)), (2,), labels, labels, *_input_shapes(TRAIN_ROWS))


def run(weights: np.ndarray, steps: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """Returns (n, 8, 2) outputs. A row's are bit-identical whatever rows come with it."""
    rows, inputs = len(steps), [steps, profiles]
    if rows % RUN_ROWS:
        inputs = [np.vstack([array, np.zeros((-rows % RUN_ROWS, *array.shape[1:]), np.float32)]) for array in inputs]
    batches = [array.reshape(-1, RUN_ROWS, *array.shape[1:]) for array in inputs]
    outputs = _forward()(*map(tf.constant, [weights, *batches])).numpy()
    return outputs.reshape(-1, MEASURE_COUNT, len(QUANTILES))[:rows]


def train(weights: np.ndarray, draw: Callable[[], list[np.ndarray]], steps: int, peak_rate: float) -> np.ndarray:
    """Returns the weights after `steps` batches. `draw` gives a batch's targets, their emphasis and the inputs."""
    state = tf.constant(np.stack([weights, np.zeros_like(weights), np.zeros_like(weights)]))
    for step in range(1, steps + 1):
        rate = peak_rate * min(step / WARM_UP_STEPS, 1) * (1 + np.cos(np.pi * (step - 1) / steps)) / 2
        state = _update()(state, *map(tf.constant, [np.array([step, rate], np.float32), *draw()]))
    return state.numpy()[0]
