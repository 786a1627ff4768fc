"""The Keras LSTM, compiled once by XLA with its weights as arguments. Importing this loads TensorFlow."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import keras
import numpy as np
import tensorflow as tf

BATCH_ROWS = 256
tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)
MODEL = keras.Sequential([keras.Input((10, 8)), keras.layers.LSTM(16, unroll=True), keras.layers.Dense(9)])
STATE = [variable.value for variable in MODEL.non_trainable_variables]


@tf.function(jit_compile=True, autograph=False)
def _forward(weights: list, steps: tf.Tensor) -> tf.Tensor:
    return MODEL.stateless_call(weights, STATE, steps)[0]


@tf.function(jit_compile=True, autograph=False)
def _update(weights: list, moments: list, steps: tf.Tensor, target: tf.Tensor, weight: tf.Tensor) -> tuple:
    quantile = tf.constant([0.5] * 8 + [0.95])
    with tf.GradientTape() as tape:
        tape.watch(weights)
        miss = target - MODEL.stateless_call(weights, STATE, steps)[0]
        loss = tf.reduce_mean(weight * tf.maximum(quantile * miss, (quantile - 1) * miss))
    gradients = tape.gradient(loss, weights)
    moments = [0.99 * moment + 0.01 * gradient**2 for moment, gradient in zip(moments, gradients, strict=True)]
    return [
        w - 0.002 * g * tf.math.rsqrt(m + 1e-12) for w, g, m in zip(weights, gradients, moments, strict=True)
    ], moments


def run(weights: list[np.ndarray], steps: np.ndarray) -> np.ndarray:
    tensors = [tf.constant(array) for array in weights]
    padded = np.concatenate([steps, np.zeros((BATCH_ROWS - len(steps) % BATCH_ROWS, 10, 8), np.float32)])
    return np.concatenate([_forward(tensors, batch) for batch in padded.reshape(-1, BATCH_ROWS, 10, 8)])[: len(steps)]


def train(weights: list[np.ndarray], examples: tuple[np.ndarray, ...], batches: np.ndarray) -> list[np.ndarray]:
    tensors = [tf.constant(array) for array in weights]
    moments = [tf.zeros_like(tensor) for tensor in tensors]
    for rows in batches:
        tensors, moments = _update(tensors, moments, *(array[rows] for array in examples))
    return [tensor.numpy() for tensor in tensors]
