"""Runs the models over a journal, each once, and takes the examples that they will learn from."""

import numpy as np
import pyarrow as pa

from models import features
from models.examples import BLOCK, Head, encode
from models.exhaustion import windows_left
from models.file import Model
from models.killers import is_killer
from models.scaling import HISTORY_WINDOWS
from records.policy import Policy
from records.results import EXAMPLES
from records.schema import MEASURES, MINUTE_US
from streams.journal import JOB_START, START, WINDOW, Journal
from streams.texts import Heap

LEAK_RISK = 0.8
"""The least risk of a task that is growing to its limit, under a model that has seen no outcomes with usage."""

EVEN_OWNER_STREAK, EVEN_PROGRAM_STREAK = 10, 2
"""After so many failed jobs in a row, the next is at least as likely to fail as not."""

_LATEST = np.where(np.tri(HISTORY_WINDOWS)[:, ::-1, None].repeat(len(MEASURES), 2), np.float32(1), np.nan)
"""Multiplying a history by entry n keeps its latest n + 1 windows, and makes the others unknown."""


def score(journal: Journal, model: Model, policy: Policy) -> np.ndarray:
    """Gives the described moments their risk. Returns, for each window, its forecasts and then its memory bound."""
    moments, rows = journal.moments, journal.run_features
    described = np.flatnonzero(moments["described"])
    rows["usage"] = np.nan
    forecasts = _forecast(journal, model, described)
    if len(rows):
        risk, moments["verdict"][described] = model.runs.predict(rows)
        if len(journal.windows) and not model.runs.knows_usage:
            leaking = moments["minutes_left"][described] <= 60
            risk[leaking] = np.maximum(risk[leaking], LEAK_RISK)
        moments["risk"][described] = risk
        restarts = np.flatnonzero((moments["kind"][described] == START) & (rows["streak"] > 0))
        moments["killer"][described[restarts]] = is_killer(rows[restarts], policy.killer_failures)
    if len(journal.job_features):
        starts = moments["kind"] == JOB_START
        moments["risk"][starts], moments["verdict"][starts] = model.jobs.predict(journal.job_features)
    moments["risk"] = np.maximum(moments["risk"], streak_risk(moments))
    return forecasts


def streak_risk(moments: np.ndarray) -> np.ndarray:
    """The least risk of a job, or of its only task, that follows failed jobs.

    The model of runs does not see such streaks. That of jobs does, and is overruled only for a new program after a
    long one, which is too rare to be learned in advance.
    """
    owner, program = moments["owner_streak"], moments["program_streak"]
    least = np.maximum(owner / (owner + EVEN_OWNER_STREAK), program / (program + EVEN_PROGRAM_STREAK))
    return least * ((moments["kind"] != JOB_START) | ((program == 0) & (owner >= EVEN_OWNER_STREAK)))


def _forecast(journal: Journal, model: Model, described: np.ndarray) -> np.ndarray:
    windows, moments = journal.windows, journal.moments
    if not len(windows):
        return np.empty((0, len(MEASURES) + 1), np.float32)
    forecast = model.forecaster.predict(journal.histories)
    history = _LATEST.take(windows["run_windows"].clip(1, HISTORY_WINDOWS) - 1, axis=0)
    history *= journal.histories
    limit, moment = windows["limit"].copy(), windows["moment"]
    telling = moments["kind"][moment] == WINDOW
    rows, job_failed = np.searchsorted(described, moment[telling]), np.zeros(len(windows), bool)
    job_failed[telling] = journal.run_features["job_failed_tasks"][rows] > 0
    length_us = (journal.inputs["time_us"] - journal.inputs["start_us"])[windows["record"]]
    window_minutes = np.maximum(length_us, 1) / MINUTE_US
    left = windows_left(history, forecast, limit, job_failed, window_minutes)
    usage = features.usage_features(history, forecast.next, left, moments["cpu_request"][moment], limit)
    moments["minutes_left"][moment[telling]] = (left * window_minutes)[telling]
    moments["memory_share"][moment] = np.fmax(usage["memory"], usage["memory_peak"])
    journal.run_features["usage"][rows] = usage[telling]
    return np.column_stack([forecast.next, forecast.memory_bound])


def examples(journal: Journal, heap: Heap) -> list[pa.Table]:
    """Returns the EXAMPLES that were drawn. The journal must have been scored."""
    moments, tables = journal.moments, []
    for which, rows in (
        (moments["described"], journal.run_features),
        (moments["kind"] == JOB_START, journal.job_features),
    ):
        if len(drawn := np.flatnonzero(moments["weight"][which])):
            chosen = moments[np.flatnonzero(which)[drawn]]
            heads = np.select(
                [chosen["kind"] == START, chosen["kind"] == JOB_START], [Head.START, Head.JOB], Head.RUNNING
            )
            tables.append(_table(journal, heap, heads, chosen, rows[drawn]))
    if len(drawn := np.flatnonzero(journal.windows["weight"])):
        windows, blocks = journal.windows[drawn], np.empty(len(drawn), BLOCK)
        blocks["count"], blocks["follows"] = windows["count"], windows["follows"]
        blocks["values"] = journal.histories[drawn]
        chosen = moments[windows["moment"]]
        chosen["subject"], chosen["weight"] = journal.tasks["key"][chosen["task"]], windows["weight"]
        tables.append(_table(journal, heap, np.full(len(drawn), Head.FORECAST), chosen, blocks))
    return tables


def ids(journal: Journal, heap: Heap, jobs: np.ndarray, tasks: np.ndarray) -> list[pa.Array]:
    """Returns the `job` and `task` columns for these slots."""
    return [heap.texts(journal.jobs["name"][jobs]), heap.texts(journal.tasks["name"][tasks])]


def _table(journal: Journal, heap: Heap, heads: np.ndarray, moments: np.ndarray, rows: np.ndarray) -> pa.Table:
    names = ids(journal, heap, moments["job"], moments["task"])
    columns = [heads.astype(np.int16), moments["subject"], moments["time_us"], *names, moments["weight"]]
    return pa.table([*columns, encode(rows)], schema=EXAMPLES)
