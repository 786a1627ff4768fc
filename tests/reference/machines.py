"""Machines, and the failures on them."""

import numpy as np
import pandas as pd

from tests.reference.history import in_trace
from tests.reference.raw import AFTER
from tests.reference.statistics import as_text, by


def views(history):
    events = history.machine_events.assign(machine=as_text(history.machine_events.machine))
    marks = {"added": events.type == "add", "removed": events.type == "remove", "updated": events.type == "update"}
    events = events.assign(day=history.day(events.time), **marks)
    machines = events.groupby("machine")[["platform", "switch", "cpu_capacity", "memory_capacity"]].last()
    machines["present"] = ~events[events.time < AFTER].groupby("machine").removed.last()
    for name, mark in (("additions", events.added), ("removals", events.removed)):
        machines[name] = (mark & in_trace(events.time)).groupby(events.machine).sum()
    yield "machines", machines
    platforms = by(machines.assign(machines=1), "platform", "cpu_capacity", "memory_capacity")
    yield "machine_platforms", platforms[["machines", "present", "removals"]].sum()
    yield "machine_changes", by(events, "day")[[*marks]].sum()
    latest = history.attributes.drop_duplicates(["machine", "attribute"], keep="last")
    yield "machine_attribute_counts", by(latest[latest.deleted != 1], "attribute", "value").size().to_frame("machines")
    yield "machine_failures", _failures(history)


def _failures(history):
    runs = history.runs
    runs = runs[runs.attempt & runs.end_machine.notna() & ~runs.alloc_set]
    runs = runs.assign(machine=as_text(runs.end_machine), owner=runs.job.map(history.owners))
    runs = runs[runs.machine != "-1"]  # all of Google's dedicated machines
    counts = runs.groupby("machine").failed.agg(runs="size", failures="sum")
    firsts = runs[runs.failed & (runs.end_failures == 1)]
    firsts = firsts.assign(owner=firsts.owner.astype(object).fillna(firsts.job)).groupby("machine")
    distinct = pd.DataFrame({"failed_jobs": firsts.job.nunique(), "failed_owners": firsts.owner.nunique()})
    counts = counts.join(distinct.reindex(counts.index, fill_value=0))
    counts["expected_jobs"] = counts.runs / counts.runs.sum() * counts.failed_jobs.sum()
    seen, expected = counts.failed_jobs, counts.expected_jobs
    bound = (np.exp(-expected) * (np.e * expected / seen) ** seen).where(seen > expected, 1)
    counts["chance"] = (bound * len(counts)).clip(upper=1)
    return counts.assign(unusual=(counts.chance < 0.05) & (counts.failed_owners >= 3))
