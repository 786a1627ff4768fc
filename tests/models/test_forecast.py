import os
import subprocess
import sys

import numpy as np
import pytest

from models.forecast import Forecaster
from records.errors import ForeshockError


def examples(seed, rows=3000, measures=5):
    """Noise around a level, which a forecaster can beat the last value on by averaging."""
    random = np.random.default_rng(seed)
    series = random.uniform(0.1, 1, (rows, 1, 8)) * random.lognormal(0, 0.1, (rows, 16, 8))
    series[:, :, measures:] = np.nan
    series[np.arange(16) < random.integers(-20, 10, (rows, 1))] = np.nan
    return series[:, :10].astype(np.float32), series[:, 10:].astype(np.float32)


def table(forecast):
    return np.column_stack([forecast.next, forecast.memory_bound])


def error_ratios(forecaster, history, future):
    error, plain = (np.abs(guess - future[:, 0]) for guess in (forecaster.predict(history).next, history[:, -1]))
    return error.mean(axis=0) / plain.mean(axis=0)


@pytest.fixture(scope="module")
def trained():
    return Forecaster.fit(*examples(0), epochs=60)


def test_untrained_repeats_the_last_value():
    history, future = examples(1)
    np.testing.assert_array_equal(Forecaster.untrained().predict(history).next, history[:, -1])
    assert Forecaster.untrained().loss(history, future) == pytest.approx(1)


def test_beats_the_last_value_and_bounds_memory(trained):
    history, future = examples(1)
    assert (error_ratios(trained, history, future)[:4] < 0.9).all()
    assert 0.93 < np.mean(future[:, :, 3].max(axis=1) <= trained.predict(history).memory_bound) < 0.97
    assert trained.loss(history, future) < 0.9


def test_variations_lessen_the_error_on_drift_that_training_lacked(trained, monkeypatch):
    monkeypatch.setattr("models.forecast.vary", lambda series, random: series)
    unvaried = Forecaster.fit(*examples(0), epochs=60)
    series = np.exp(np.random.default_rng(8).normal(0, 0.05, (3000, 16, 8)).cumsum(axis=1), dtype=np.float32)
    ours, theirs = (error_ratios(model, series[:, :10], series[:, 10:])[:4] for model in (trained, unvaried))
    assert ours.mean() < theirs.mean() - 0.05


def test_a_steady_course_is_never_forecast_to_turn():
    arrays = Forecaster.untrained().arrays()
    arrays["output_bias"][0] = -1
    history = np.ones((3, 10, 8), np.float32)
    history[:, -6:, 0] = [[1, 2, 3, 4, 5, 6], [3, 2, 3, 4, 5, 6], [11, 10, 9, 8, 7, 6]]
    rising, wavering, falling = Forecaster.from_arrays(arrays).predict(history).next[:, 0]
    assert rising == 6 > max(wavering, falling)


def test_measures_that_training_lacked_are_forecast_and_disturb_nothing(trained):
    history, future = examples(1, measures=8)
    assert (error_ratios(trained, history, future)[5:] < 1).all()
    without = table(trained.predict(examples(1)[0]))
    assert np.isnan(without[:, 5:8]).all()
    np.testing.assert_array_equal(np.delete(table(trained.predict(history)), [5, 6, 7], 1), without[:, [*range(5), 8]])


def test_a_row_is_identical_in_any_batch(trained):
    history, _ = examples(2, rows=5000, measures=8)
    whole = table(trained.predict(history))
    for size in (0, 1, 7, 511, 513, 5000):
        rows = np.random.default_rng(size).permutation(len(history))[:size]
        assert table(trained.predict(history[rows])).tobytes() == whole[rows].tobytes()


@pytest.mark.parametrize("columns", [[0, 1], [2, 3, 4, 5, 8]])
def test_is_free_of_scale(trained, columns):
    history, _ = examples(3, measures=8)
    factors = np.ones(9, np.float32)
    factors[columns] = 1e9
    expected = table(trained.predict(history)) * factors
    np.testing.assert_allclose(table(trained.predict(history * factors[:8])), expected, rtol=1e-4)


def test_extreme_values_give_finite_forecasts_and_weights(trained):
    series = np.random.default_rng(4).choice(np.float32([0, 0, 1e-42, 1e-9, 1, 1e18, 1e35]), (1000, 16, 8))
    series[:10] = 0
    series[10:20, 3], series[20:30, 9], series[30:40, 10] = np.nan, np.inf, np.inf
    for forecaster in (trained, Forecaster.fit(series[:, :10], series[:, 10:], start=trained)):
        result = table(forecaster.predict(series[:, :10]))
        assert np.isfinite(result).all()
        assert (result >= 0).all()


def test_without_a_peak_the_bound_is_on_the_average(trained):
    history, _ = examples(5, measures=3)
    forecast = trained.predict(history)
    assert (forecast.memory_bound >= forecast.next[:, 2]).all()


def test_fitting_repeats_and_leaves_its_start_alone(trained):
    before = trained.weights.copy()
    first, again, other = (Forecaster.fit(*examples(6), start=trained, seed=seed, epochs=1) for seed in (1, 1, 2))
    assert first.weights.tobytes() == again.weights.tobytes() != other.weights.tobytes()
    np.testing.assert_array_equal(trained.weights, before)


def test_nothing_to_learn_from_changes_nothing(trained):
    history, future = examples(7, rows=50)
    assert Forecaster.fit(history[:0], future[:0], start=trained) is trained
    assert Forecaster.fit(history, future * np.nan, start=trained) is trained


def test_arrays_round_trip_and_are_checked(trained):
    arrays = trained.arrays()
    np.testing.assert_array_equal(Forecaster.from_arrays(arrays).weights, trained.weights)
    for wrong in (arrays["head_bias"][1:], arrays["head_bias"] * np.nan, arrays["head_bias"].astype(str), None):
        with pytest.raises(ForeshockError, match="head_bias"):
            Forecaster.from_arrays(arrays | {"head_bias": wrong})


def test_tensorflow_loads_late_and_silently():
    script = (
        "import sys, numpy; from models.forecast import Forecaster; model = Forecaster.untrained();"
        "assert 'tensorflow' not in sys.modules; model.predict(numpy.ones((1, 10, 8), 'f'))"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert (result.returncode, result.stderr) == (0, "")
