"""Learning from the stream: when to refit, on what, and whether the result takes over."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from models.examples import Continuations, Head, Outcomes, continuations, job_outcomes, run_outcomes
from models.factors import Readings, readings
from models.file import Model
from models.forecast import Forecaster
from records.schema import DAY_US, HOUR_US

EXAMPLE_LIMITS: dict[int, int] = {
    Head.START: 50_000,
    Head.JOB: 120_000,
    Head.RUNNING: 20_000,
    Head.FORECAST: 3_000,
    Head.TENANT: 30_000,
}
"""How many of its latest examples each head keeps."""

HELD_OUT = 0.15
"""The latest examples, as a share of all, on which a candidate is judged and from which it does not learn."""

JOBS_HELD_OUT_US = 12 * HOUR_US
"""Jobs are held out for less than the day between refits, or the incumbent would be judged on what it learned from."""

MOST_FOR_TUNING = 15_000
"""The most examples that a trained LSTM is tuned on. Neighbouring ones share all but one window."""

FEWEST_HELD_OUT = 100
MARGIN = 0.01
"""The share by which a candidate's loss must be below the incumbent's. For jobs any lead will do."""

_PACE = ((4 * HOUR_US, HOUR_US), (DAY_US, 4 * HOUR_US), (14 * DAY_US, DAY_US))
_LATER_INTERVAL_US = 2 * DAY_US
"""Until a cluster is so old, it is refitted so often; and after that, every two days."""


@dataclass(frozen=True)
class Decision:
    model: Model | None
    """The model that takes over, or None if the incumbent stays."""
    report: dict[str, Any]
    """For each part that had a candidate: both losses on the held-out examples, and whether it took over."""


def next_boundary(first_us: int, after_us: int) -> int:
    """Returns the first time of a refit that is later than `after_us`, for a clock that began at `first_us`."""
    age_us = max(after_us - first_us, 0)
    interval_us = next((interval for until_us, interval in _PACE if age_us < until_us), _LATER_INTERVAL_US)
    return first_us + (age_us // interval_us + 1) * interval_us


def last_boundary(first_us: int, after_us: int, until_us: int) -> int | None:
    """Returns the last time of a refit after `after_us` and up to `until_us`: a silence needs only one refit."""
    found_us = None
    while (following_us := next_boundary(first_us, found_us or after_us)) <= until_us:
        found_us = following_us
    return found_us


def refit(model: Model, examples: pa.Table, boundary_us: int) -> Decision:
    """Fits a candidate for each part of the model, and keeps those that beat the incumbent on later examples.

    `examples` are EXAMPLES with the labels that were known at the boundary. The same input gives the same model.
    The latest jobs say most about the next ones, so a winner for jobs is fitted again with those that it was judged on.
    The jobs' norms are measured, not fitted, so the latest always take over.
    """
    of_cpi = readings(examples)
    parts: dict[str, Any] = {
        "runs": run_outcomes(examples, boundary_us),
        "jobs": job_outcomes(examples, boundary_us),
        "forecaster": continuations(examples),
        "performance": of_cpi.predicted,
        "interference": of_cpi.labelled,
    }
    winners: dict[str, Any] = {}
    report: dict[str, Any] = {}
    if HELD_OUT * len(of_cpi) >= FEWEST_HELD_OUT and (norms := model.norms.fit(of_cpi)) is not model.norms:
        winners["norms"], report["norms"] = norms, {"norms": len(norms.rows), "learned_from": len(of_cpi), "won": True}
    for name, data in parts.items():
        if HELD_OUT * len(data) < FEWEST_HELD_OUT:
            continue
        of_jobs, incumbent = name == "jobs", getattr(model, name)
        later = _held_out(data.time_us, of_jobs)
        if later.all() or (candidate := fit(incumbent, data[~later])) is None:
            continue
        losses = {"incumbent": _loss(incumbent, data[later]), "candidate": _loss(candidate, data[later])}
        wins = losses["candidate"] < losses["incumbent"] * (1 if of_jobs else 1 - MARGIN)
        report[name] = {**losses, "learned_from": int((~later).sum()), "judged_on": int(later.sum()), "won": wins}
        if wins:
            winners[name] = fit(incumbent, data) if of_jobs else candidate
    return Decision(replace(model, label="learned", **winners) if winners else None, report)


def fit(start: Any, data: Outcomes | Continuations | Readings) -> Any:
    """Returns what one part of a model becomes on this data, or None if the data is too little."""
    if not isinstance(data, Continuations):
        return start.fit(data)
    if len(data) < FEWEST_HELD_OUT:
        return None
    if start.weights.any():
        data = data[:: 1 + len(data) // MOST_FOR_TUNING]
    return Forecaster.fit(data.history, data.future, start=start)


def _held_out(time_us: np.ndarray, of_jobs: bool) -> np.ndarray:
    from_us = time_us[-int(HELD_OUT * len(time_us))]
    if of_jobs:
        from_us = max(from_us, min(time_us[-1] - JOBS_HELD_OUT_US, time_us[-FEWEST_HELD_OUT]))
    return time_us >= from_us


def _loss(part: Any, data: Outcomes | Continuations | Readings) -> float:
    return part.loss(data.history, data.future) if isinstance(data, Continuations) else part.loss(data)
