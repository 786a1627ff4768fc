import numpy as np
import pytest

from models.exhaustion import windows_left
from models.forecast import Forecast

TIME = np.arange(10)
LEAK = 0.58 + 0.03 * TIME


def left(average, limit=1.0, peak=None, job_failed=False):
    average = np.atleast_2d(average)
    history = np.full((len(average), 10, 8), np.nan, np.float32)
    history[:, -average.shape[1] :, 2] = average
    history[:, -average.shape[1] :, 3] = average if peak is None else peak
    forecast = Forecast(history[:, -1], np.fmax(history[:, -1, 2], history[:, -1, 3]))
    return windows_left(
        history,
        forecast,
        np.full(len(history), limit, np.float32),
        np.full(len(history), job_failed),
        np.full(len(history), 5.0),
    )


@pytest.mark.parametrize("unit", [1, 1e9])
def test_a_leak_is_timed_in_any_unit(unit):
    assert left(LEAK * unit, unit) == pytest.approx(0.15 / 0.03, rel=1e-3)


def test_peaks_bring_the_end_nearer_but_one_spike_does_not():
    assert left(LEAK, peak=LEAK * 1.1) == pytest.approx(0.065 / 0.03, rel=1e-3)
    assert left(LEAK, peak=[*LEAK[:-1], 0.99]) == left(LEAK) == left(LEAK, peak=np.nan)


def test_a_fast_leak_is_seen_in_a_young_run():
    assert left([0.1, 0.3, 0.5, 0.7]) == pytest.approx(1.5, rel=1e-3)


@pytest.mark.parametrize(
    "average",
    [
        pytest.param(np.full(10, 0.99), id="near the limit"),
        pytest.param(1.1 + 0.02 * TIME, id="above the limit"),
        pytest.param(0.95 - 0.6 * np.exp(-TIME / 4), id="levelling off"),
        pytest.param([0.6] * 9 + [0.98], id="spike"),
        pytest.param(0.6 + 0.005 * TIME, id="far off"),
        pytest.param(LEAK[::-1], id="shrinking"),
        pytest.param([0.9], id="first window"),
        pytest.param(np.zeros(10), id="zero"),
    ],
)
@pytest.mark.parametrize("job_failed", [False, True])
def test_is_quiet(average, job_failed):
    assert left(average, job_failed=job_failed) == np.inf


@pytest.mark.parametrize(
    "average",
    [
        pytest.param(LEAK - 0.07, id="further off"),
        pytest.param([*LEAK[:-2], 0.812, 0.835], id="slowing a little"),
    ],
)
def test_a_failure_in_the_job_makes_doubtful_growth_due(average):
    without, after_failure = left([average, average], job_failed=[False, True])
    assert without == np.inf
    assert 5 < after_failure < 8


def test_a_leak_that_speeds_up_is_timed_by_its_latest_pace():
    average = 0.4 + 0.004 * TIME**2
    assert left(average) == pytest.approx((1 - 0.724) / 0.064, rel=1e-3)


def test_is_quiet_for_noise_near_the_limit():
    assert np.isinf(left(np.random.default_rng(0).normal(0.97, 0.005, (2000, 10)))).all()


@pytest.mark.parametrize("limit", [0, np.nan, np.inf])
def test_no_limit_is_never_reached(limit):
    assert left(LEAK, limit) == np.inf


def test_a_task_gets_the_same_answer_alone():
    leaks = LEAK + np.random.default_rng(1).normal(0, 0.01, (100, 10))
    together = left(leaks)
    assert np.isfinite(together).sum() > 30
    np.testing.assert_array_equal(together, np.concatenate([left(leak) for leak in leaks]))
