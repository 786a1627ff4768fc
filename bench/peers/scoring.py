"""Runs Foreshock's models over joined records, as `streams/scoring.py` does over a journal."""

from operator import attrgetter

import numpy as np

from bench.peers.join import Joined
from models import features
from models.exhaustion import windows_left
from models.file import Model
from models.scaling import HISTORY_WINDOWS
from records.public import JobEvent, Usage
from records.schema import MEASURES, MINUTE_US
from streams.journal import JOB_START, START
from streams.scoring import LEAK_RISK, streak_risk


def score(model: Model, batch: list[Joined]) -> np.ndarray:
    """Gives starts and windows their risk. Returns, for each window, its forecasts and then its memory bound."""
    of_tasks = [joined for joined in batch if joined.state]
    described = [joined for joined in of_tasks if joined.features]
    windows = [joined for joined in of_tasks if type(joined.record) is Usage]
    rows, leaking = _rows(described, "features", features.RUN), np.zeros(len(described), bool)
    forecasts = np.empty((0, len(MEASURES) + 1), np.float32)
    if windows:
        forecasts = _forecast(model, windows, rows, _numbers(described, "telling", bool), leaking)
    scores = iter(())
    if described:
        risk, verdict = model.runs.predict(rows)
        if not model.runs.knows_usage:
            risk[leaking] = np.maximum(risk[leaking], LEAK_RISK)
        scores = zip(_after_streaks(risk, described, START), verdict.tolist(), strict=True)
    for joined in of_tasks:
        task = joined.state
        if joined.opens:
            task.prior_score = task.score
        if joined.features:
            joined.risk, joined.knn_outcome = found = next(scores)
            if not joined.prior:
                task.score = found
        else:  # a window that is cut short repeats its run's last risk
            joined.risk, joined.knn_outcome = task.prior_score if joined.prior else task.score
    if jobs := [joined for joined in batch if type(joined.record) is JobEvent and joined.features]:
        risk, _ = model.jobs.predict(_rows(jobs, "features", features.JOB))
        for joined, raised in zip(jobs, _after_streaks(risk, jobs, JOB_START), strict=True):
            joined.risk = raised
    return forecasts


def warm_up(model: Model) -> None:
    """Loads and compiles what the first batch would, so that it counts as start-up."""
    model.forecaster.predict(np.ones((1, HISTORY_WINDOWS, len(MEASURES)), np.float32))


def _after_streaks(risk: np.ndarray, batch: list[Joined], kind: int) -> list[float]:
    if rows := [row for row, joined in enumerate(batch) if joined.streaks]:
        layout = [(name, int) for name in ("kind", "owner_streak", "program_streak")]
        moments = np.array([(kind, *batch[row].streaks) for row in rows], layout)
        risk[rows] = np.maximum(risk[rows], streak_risk(moments))
    return risk.tolist()


def _forecast(
    model: Model, windows: list[Joined], rows: np.ndarray, of_usage: np.ndarray, leaking: np.ndarray
) -> np.ndarray:
    """Also fills `rows` and `leaking` where `of_usage` is true."""
    history = _rows(windows, "windows", np.float32).reshape(-1, HISTORY_WINDOWS, len(MEASURES))
    forecast = model.forecaster.predict(history)
    history[np.arange(HISTORY_WINDOWS, 0, -1) > _numbers(windows, "run_windows", int)[:, None]] = np.nan
    telling, limit = _numbers(windows, "telling", bool), _numbers(windows, "limit", np.float32)
    job_failed = np.zeros(len(windows), bool)
    job_failed[telling] = rows["job_failed_tasks"][of_usage] > 0
    minutes = np.maximum(_numbers(windows, "time_us", int) - _numbers(windows, "start_us", int), 1) / MINUTE_US
    left = windows_left(history, forecast, limit, job_failed, minutes)
    usage = features.usage_features(history, forecast.next, left, _numbers(windows, "cpu_request", np.float32), limit)
    rows["usage"][of_usage], leaking[of_usage] = usage[telling], (left * minutes)[telling] <= 60
    return np.column_stack([forecast.next, forecast.memory_bound])


def _rows(batch: list[Joined], name: str, layout: np.dtype) -> np.ndarray:
    return np.frombuffer(bytearray().join(map(attrgetter(name), batch)), layout)


def _numbers(batch: list[Joined], name: str, kind: type) -> np.ndarray:
    return np.fromiter(map(attrgetter(name), batch), kind, len(batch))
