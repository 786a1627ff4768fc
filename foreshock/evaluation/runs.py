"""Pairs each start with the end of its run, and notes what the plain rules said at the start."""

import pandas as pd

from records.codes import ENDS, FAILURES, EventType

RECENT_WEIGHT = 0.3
"""The weight of a program's latest job in its recent failures."""


def task_runs(events: pd.DataFrame, from_us: int) -> pd.DataFrame:
    """Takes the starts and ends of tasks."""
    failed, started = events["type"].isin(FAILURES), events["type"] == EventType.SCHEDULE
    own = failed.groupby(events["task"]).cumsum()
    ratio = failed.groupby(events["job"]).cumsum() / (started.groupby(events["job"]).cumsum() + 1)
    return _scored(events.assign(own_failures=own, job_ratio=ratio, repeat=own > 0), "task", from_us)


def job_runs(events: pd.DataFrame, from_us: int) -> pd.DataFrame:
    """Takes the starts and ends of jobs. A job that names no program has no history."""
    ends = events[(events["type"] != EventType.SCHEDULE) & (events["program"] != 0)]
    recent = pd.Series(float("nan"), events.index)
    if len(ends):
        by_program = (ends["type"] == EventType.FAIL).groupby(ends["program"])
        recent = by_program.ewm(alpha=RECENT_WEIGHT).mean().droplevel(0).reindex(events.index)
    recent = recent.groupby(events["program"]).ffill().fillna(0)
    repeat = (events["type"].isin(FAILURES) & (events["program"] != 0)).groupby(events["program"]).cummax()
    return _scored(events.assign(program_failures=recent, repeat=repeat), "job", from_us)


def _scored(events: pd.DataFrame, key: str, from_us: int) -> pd.DataFrame:
    """Keeps the starts that are in the scored period and have an end. One that has no risk counts as risk 0."""
    following = events[[key, "type", "time_us"]].astype({"time_us": "Int64"}).groupby(key).shift(-1)
    scored = (events["type"] == EventType.SCHEDULE) & following["type"].isin(ENDS)
    scored &= ~events["before_trace"] & (events["time_us"] >= from_us)
    runs, ends = events[scored], following[scored]
    return runs.assign(
        outcome=ends["type"],
        end_us=ends["time_us"].astype("int64"),
        failed=ends["type"].isin(FAILURES),
        covered=runs["risk"].notna(),
        risk=runs["risk"].fillna(0),
        knn_risk=runs["knn_risk"].fillna(0),
    )
