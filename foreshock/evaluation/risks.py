"""The risk that was given at the starts of tasks and jobs, against how they ended.

A run is positive if it ends in fail or lost. Runs with no end, starts before the trace and alloc sets are left out. A
start that was given no risk counts as risk 0, and lowers `coverage`. A flag is a score of 0.5 or more. `first_failures`
are of tasks that had never failed, or programs of which no job had; the `repeats` are far easier.

The rules are the task's own failures, the job's failed runs over its starts plus one, and the share of the program's
jobs that ended in fail, of which each counts 0.7 times the next.
"""

import pandas as pd

from foreshock.evaluation import plots
from foreshock.evaluation.measures import THRESHOLD, flagging, ranking, reliability
from foreshock.evaluation.recording import Recording, starts_and_ends
from foreshock.evaluation.runs import job_runs, task_runs
from foreshock.evaluation.section import OURS, Section, share, table
from records.schema import AFTER_TRACE_US, DAY_US, HOUR_US, MINUTE_US

_MODELS = {OURS: "risk", "KNN alone": "knn_risk"}
TASK_SCORES = {**_MODELS, "rule: own failures": "own_failures", "rule: job's failure ratio": "job_ratio"}
JOB_SCORES = {**_MODELS, "rule: program's recent failures": "program_failures"}


def task_starts(recording: Recording) -> Section:
    section, runs = Section("task_starts", "Task starts"), task_runs(recording.lifecycle, recording.from_us)
    if runs.empty:
        return section.lacking("no run of a task both starts and ends in the scored period")
    windows = recording.windows
    later = pd.concat([windows.loc[~windows["cut_short"], ["run", "time_us", "risk"]], recording.rescores])
    _measure(section, runs, TASK_SCORES, "the task", {f"{OURS}, scored again as it runs": first_warnings(runs, later)})
    return section


def job_starts(recording: Recording) -> Section:
    section = Section("job_starts", "Job starts")
    runs = job_runs(starts_and_ends(recording.job_events), recording.from_us)
    if runs.empty:
        return section.lacking("no job both starts and ends in the scored period")
    _measure(section, runs, JOB_SCORES, "a job of the same program", {})
    return section


def first_warnings(runs: pd.DataFrame, later: pd.DataFrame) -> pd.Series:
    """Returns when each run's risk first reached the threshold: at its start, or among `later` scores of the run."""
    first_us = later[later["risk"] >= THRESHOLD].groupby("run")["time_us"].min()
    later_us = runs["seq"].map(first_us).astype(float)
    return runs["time_us"].where(runs["risk"] >= THRESHOLD, later_us.where(later_us < runs["end_us"]))


def warning_time(runs: pd.DataFrame, warned_us: pd.Series) -> dict[str, float]:
    """The minutes are those of the failures that were warned of, and that happened within the trace."""
    timed = runs["failed"] & (runs["end_us"] < AFTER_TRACE_US)
    minutes = (runs["end_us"] - warned_us)[timed].dropna() / MINUTE_US
    found = flagging(runs["failed"], warned_us.notna())
    return {
        "precision": found["precision"],
        "recall": found["recall"],
        "median_minutes": minutes.median(),
        "mean_minutes": minutes.mean(),
        "recall_5_minutes_ahead": share((minutes >= 5).sum(), timed.sum()),
    }


def _measure(
    section: Section, runs: pd.DataFrame, scores: dict[str, str], who: str, warnings: dict[str, pd.Series]
) -> None:
    groups = {"all": runs, "first_failures": runs[~runs["repeat"]], "repeats": runs[runs["repeat"]]}
    groups = {name: rows for name, rows in groups.items() if len(rows)}
    section.tables["runs"] = table({name: _counts(rows) for name, rows in groups.items()})
    if not runs["failed"].any():
        section.lacking("precision, recall and warning time, since none of these failed")
        section.tables["calibration"] = reliability(runs["failed"], runs["risk"])
        return
    section.notes.append(f"A flag is a score of {THRESHOLD} or more. A repeat starts after {who} has failed.")
    for group, rows in groups.items():
        section.tables[group] = table(
            {name: ranking(rows["failed"], rows[score], score != "own_failures") for name, score in scores.items()}
        )
    section.tables["calibration"] = reliability(runs["failed"], runs["risk"])
    warnings = {name: runs["time_us"].where(runs[score] >= THRESHOLD) for name, score in scores.items()} | warnings
    section.tables["warning_time"] = table({name: warning_time(runs, when) for name, when in warnings.items()})
    period, period_us = (
        ("day", DAY_US) if runs["time_us"].max() - runs["time_us"].min() > 3 * DAY_US else ("hour", HOUR_US)
    )
    section.figures += [
        plots.precision_recall(runs, scores),
        plots.calibration({name: reliability(runs["failed"], runs[score]) for name, score in _MODELS.items()}),
        *plots.over_time(runs, scores, period, period_us),
    ]


def _counts(runs: pd.DataFrame) -> dict[str, float]:
    return {
        "runs": len(runs),
        "failed": int(runs["failed"].sum()),
        "failure_rate": runs["failed"].mean(),
        "mean_risk": runs["risk"].mean(),
        "coverage": runs["covered"].mean(),
    }
