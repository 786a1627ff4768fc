"""`memory_exhaustion` alerts against the simulator's ground truth.

`announced` is the share of leak failures whose job had an alert open 15 minutes before. `true` is the share of alerts
that opened while a task of their job was leaking, and `borne_out` of those during which one failed of a leak. One rule
is peak memory at 90% of the limit; the other, from the KNN paper, is average memory above assigned memory.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from foreshock.evaluation.recording import Recording
from foreshock.evaluation.section import OURS, Section, share, table
from foreshock.evaluation.spells import alert_spells, rule_spells
from foreshock.evaluation.truth import read_truth
from records.schema import MINUTE_US
from streams.texts import hashes

AHEAD_MINUTES = 15
NEAR_LIMIT = 0.9


def leaks(recording: Recording) -> Section:
    section = Section("leaks", "Memory leaks")
    if recording.truth is None:
        return section.lacking("only a simulated trace's truth/ folder says which failures were leaks")
    truth = _read(recording.truth / "leaks.parquet", recording.zero_us)
    truth["failure_us"] = truth["failure_us"].where(truth["failure_us"].between(recording.from_us, recording.until_us))
    windows = recording.windows[~recording.windows["cut_short"] & ~recording.windows["alloc_set"]]
    peak_ratio = windows["memory_ratio"] * windows["memory_peak"] / windows["memory_avg"]
    quiet_us = recording.policy.quiet_minutes * MINUTE_US
    ours = alert_spells(recording.alerts, "memory_exhaustion", "job")
    spells = {
        OURS: ours.assign(job=_hashed(ours["job"])),
        f"rule: {NEAR_LIMIT:.0%} of the limit": rule_spells(windows[peak_ratio >= NEAR_LIMIT], "job", quiet_us),
        "paper: usage above assigned": rule_spells(windows[windows["memory_ratio"] > 1], "job", quiet_us),
    }
    section.tables["alerts"] = table({name: judge(rows, truth, recording.from_us) for name, rows in spells.items()})
    section.notes.append(
        f"A leak failure is announced if its job had an alert open {AHEAD_MINUTES} minutes before. An alert is true if "
        "a task of its job was leaking when it opened, and borne out if one failed of a leak while it was open."
    )
    return section


def judge(spells: pd.DataFrame, truth: pd.DataFrame, from_us: int) -> dict[str, float]:
    """`spells` has job, opened_us and closed_us; `truth` has job, onset_us, end_us and failure_us (or NaN)."""
    pairs = spells.reset_index(names="spell").merge(truth.reset_index(names="leak"), on="job")
    due_us = pairs["failure_us"] - AHEAD_MINUTES * MINUTE_US
    announced = pairs["leak"][due_us.between(pairs["opened_us"], pairs["closed_us"], "left")].nunique()
    pairs = pairs[pairs["opened_us"] >= from_us]
    true = pairs["spell"][pairs["opened_us"].between(pairs["onset_us"], pairs["end_us"])].nunique()
    borne_out = pairs["spell"][pairs["failure_us"].between(pairs["opened_us"], pairs["closed_us"])].nunique()
    failures, opened = int(truth["failure_us"].count()), int((spells["opened_us"] >= from_us).sum())
    return {
        "leak_failures": failures,
        "announced": share(announced, failures),
        "alerts": opened,
        "true": share(true, opened),
        "borne_out": share(borne_out, opened),
    }


def _read(path: Path, zero_us: int) -> pd.DataFrame:
    leaks = read_truth(path, ["collection_id", "onset_time", "end_time", "failure_time"])
    rows = pd.DataFrame(
        {f"{name}_us": leaks[f"{name}_time"].to_numpy() + zero_us for name in ("onset", "end", "failure")}
    )
    return rows.astype(float).fillna({"end_us": np.inf}).assign(job=_hashed(leaks["collection_id"]))


def _hashed(jobs: pd.Series) -> np.ndarray:
    """Returns the jobs as a recording knows them."""
    return hashes(pa.array([*map(str, jobs)], pa.string()))
