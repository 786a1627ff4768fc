"""Failed against finished work, and what was wasted."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from tests.reference.history import FACTORS
from tests.reference.raw import FAILURES, MEASURES, REQUESTS
from tests.reference.statistics import as_text, by, pearson, power_of_two, share, wilson

JUDGED = [*FAILURES, "finish"]
USAGE = [*FACTORS, *MEASURES, "memory_ratio"]
R = ["observations", "correlation", "correlation_low", "correlation_high"]


def views(history):
    jobs, events = history.jobs, history.events
    jobs = jobs[~jobs.alloc_set & jobs.outcome.isin(JUDGED)].assign(failed=lambda rows: rows.outcome.isin(FAILURES))
    runs = events[~events.alloc_set & events.type.isin(JUDGED)]
    scopes = {"job": jobs, "run": runs, "task": runs.drop_duplicates("id")}
    scopes = {scope: rows[[*FACTORS, "failed"]].astype(float) for scope, rows in scopes.items()}
    yield "failure_factors", _factors(scopes)
    found = [
        {"scope": scope, "factor": factor, **pearson(rows[factor], rows.failed, rows.failed * 0 + 1)}
        for scope, rows in scopes.items()
        for factor in FACTORS
    ]
    yield "failure_correlations", _observed(found, ["scope", "factor"])
    last = _last_windows(history)
    yield "feature_correlations", _matrix(scopes, last[last.outcome.isin(JUDGED)], history.windows)
    deciles = last.assign(memory_class=np.floor(last.memory_ratio * 10 + 2e-6).clip(upper=9) + 1)
    yield "failure_by_memory", _outcomes(deciles.dropna(subset="memory_class"), "memory_class")
    excess = [last.assign(measure=name, by=last[column] - last.memory_assigned) for name, column in _MEMORY.items()]
    excess = pd.concat(excess).dropna(subset="by")
    yield "memory_overruns", _outcomes(excess.assign(exceeded=excess.by > 0), "measure", "exceeded")
    cells = last.assign(cpu_from=power_of_two(last.cpu_avg), memory_from=power_of_two(last.memory_peak))
    cells = cells.groupby(["outcome", "cpu_from", "memory_from"])
    yield "usage_by_outcome", cells[["cpu_avg", "memory_peak"]].mean().assign(runs=cells.size())
    yield from _waste(history)


_MEMORY = {"average": "memory_avg", "peak": "memory_peak"}


def _factors(scopes):
    rows = pd.concat(rows.assign(scope=scope) for scope, rows in scopes.items())
    rows[REQUESTS] = rows[REQUESTS].apply(power_of_two)
    rows = rows.melt(["scope", "failed"], FACTORS, "factor", "value_from")
    rows["value_to"] = rows.value_from * np.where(rows.factor.isin(REQUESTS), 2, 1)
    sums = by(rows.assign(finished=1 - rows.failed), "scope", "factor", "value_from", "value_to").sum()
    return sums.assign(**wilson("failure_ratio", sums.failed, sums.failed + sums.finished))


def _observed(found, keys):
    rows = pd.DataFrame(found, columns=[*keys, *R]).drop_duplicates(keys).set_index(keys)
    return rows[rows.observations > 0]


def _matrix(scopes, last, windows):
    samples = {name: (scopes[name], scopes[name].failed * 0 + 1) for name in ("run", "task")}
    samples["last_window"] = last[[*USAGE, "failed"]], last.seconds * 0 + 1
    samples["window"] = windows[USAGE], windows.seconds / 300
    found = []
    for population, (rows, weights) in samples.items():
        for pair in combinations_with_replacement(rows, 2):
            r = pearson(*(rows[name] for name in pair), weights)
            found += [{"population": population, "feature": x, "other": y, **r} for x, y in (pair, pair[::-1])]
    return _observed(found, ["population", "feature", "other"])


def _last_windows(history):
    """A window is of the latest of the task's last two runs that was on its machine and had begun by its middle."""
    runs = history.runs[["id", "run", "start_time", "end_time", "machine", "outcome", "failed"]]
    windows = history.windows.rename_axis("place").reset_index()
    candidates = pd.concat([windows, windows.assign(run=windows.run - 1)])
    pairs = candidates.merge(runs, on=["id", "run"], suffixes=("", "_of_run"))
    there = (pairs.machine == pairs.machine_of_run) | pairs.machine.isna() | pairs.machine_of_run.isna()
    begun = pairs.start_time.astype(float).fillna(0) <= (pairs.start + pairs.time) / 2
    pairs = pairs[there & begun].sort_values(["place", "run"]).drop_duplicates("place", keep="last")
    last = pairs[pairs.start <= pairs.end_time.astype(float)].drop_duplicates(["id", "run"], keep="last")
    last = last[last.end_time.astype(float) - last.time <= 300e6]
    return last.assign(**{name: last[name].astype("float32").astype(float) for name in USAGE})  # as they are kept


def _outcomes(last, *keys):
    sums = by(last.assign(runs=1, finished=last.outcome == "finish"), *keys)[["runs", "failed", "finished"]].sum()
    return sums.assign(**wilson("failure_ratio", sums.failed, sums.failed + sums.finished))


def _waste(history):
    runs = history.runs
    runs = runs[runs.attempt & runs.outcome.notna() & ~runs.alloc_set]
    columns = {"runs": 1, "failed_runs": runs.failed, "failed_hours": runs.hours * runs.failed}
    endings = {"": True, "failed_": runs.failed, "evicted_": runs.outcome == "evict", "killed_": runs.outcome == "kill"}
    for name in ("cpu_hours", "memory_hours"):
        columns |= {prefix + name: runs[name] * ended_so for prefix, ended_so in endings.items()}
    jobs = pd.DataFrame(columns, index=runs.index).groupby(runs.job).sum()
    jobs["owner"] = history.owners.reindex(jobs.index)
    owners = by(jobs.assign(jobs=1, jobs_with_failures=jobs.failed_runs > 0), "owner").sum()
    for name, rows in (("job_waste", jobs.set_axis(as_text(jobs.index))), ("owner_waste", owners)):
        yield name, rows.assign(failed_cpu_share=share(rows.failed_cpu_hours, rows.cpu_hours))
