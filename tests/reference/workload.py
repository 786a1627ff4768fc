"""Jobs, events and durations."""

import numpy as np
import pandas as pd

from tests.reference.history import in_trace
from tests.reference.raw import AFTER, ENDS, FAILURES, REQUESTS, SETTINGS
from tests.reference.statistics import as_text, by, distribution, histogram, share, tier_names, wilson


def views(history):
    jobs = history.jobs.reset_index().assign(tier=lambda rows: tier_names(rows.tier))
    events = pd.concat([history.job_events.assign(scope="job"), history.raw_task_events.assign(scope="task")])
    events = events[["scope", "type"]].assign(day=history.day(events.time), tier=tier_names(events.tier))
    yield "event_counts", by(events, "day", "scope", "type", "tier").size().to_frame("count")
    yield "event_totals", by(events, "scope", "type", "tier").size().to_frame("count")
    shown = ["scope", "owner", "tier", "priority", "scheduling_class", "outcome", "duration_s", "tasks", *REQUESTS]
    profiles = jobs.assign(job=as_text(jobs.job), duration_s=jobs.us / 1e6).set_index("job")
    yield "job_profiles", profiles[[*shown, "has_parent", "hosted", "scheduled", *SETTINGS]]
    yield "workload", _workload(jobs)
    yield "job_settings", _settings(jobs)
    yield "job_sizes", _sizes(jobs[jobs.tasks > 0])
    yield "job_outcomes", _outcomes(jobs)
    yield "zero_requests", _zero_requests(history.tasks[~history.tasks.alloc_set])
    lengths = _scoped(history.jobs, history.runs, "outcome")
    yield "duration_histogram", histogram(lengths, "scope", "tier", "outcome")
    yield "durations", distribution(_with_all(_with_all(lengths, "tier"), "outcome"), "scope", "tier", "outcome")
    stays = _stays(history)
    yield "state_time_histogram", histogram(stays, "scope", "tier", "state")
    yield "state_times", distribution(_with_all(stays, "tier"), "scope", "tier", "state")


def _workload(jobs):
    names = {"has_parent": "with_parent", "tasks_hosted": "instances_hosted", "tasks_scheduled": "instances_scheduled"}
    jobs = jobs.rename(columns=names).assign(collections=1, instances=jobs.tasks)
    counted = [*names.values(), "hosted", "scheduled"]
    sums = by(jobs, "scope")[["collections", "instances", *counted]].sum()
    wholes = {name: sums.instances if name.startswith("instances") else sums.collections for name in counted}
    return sums.assign(**{f"{name}_share": share(sums[name], whole) for name, whole in wholes.items()})


def _settings(jobs):
    values = {name: jobs[name].map(lambda value: str(int(value)), na_action="ignore") for name in SETTINGS}
    values["vertical_scaling"] = jobs.vertical_scaling.map({0: "unknown", 1: "off", 2: "constrained", 3: "automated"})
    counts = by(pd.DataFrame(values).melt(var_name="setting"), "setting", "value").size()
    return pd.DataFrame({"collections": counts, "share": counts / len(jobs)})


def _sizes(jobs):
    names = {1: "1", 2: "2-10", 11: "11-100", 101: "101-1,000", 1001: "1,001-10,000", 10001: "over 10,000"}
    jobs = jobs.assign(min_tasks=pd.cut(jobs.tasks, [*names, np.inf], right=False, labels=[*names]).astype(int))
    sizes = by(jobs.assign(size=jobs.min_tasks.map(names)), "scope", "size", "min_tasks")
    sizes = sizes.tasks.agg(collections="size", instances="sum")
    return sizes.assign(share=sizes.collections / sizes.groupby("scope").collections.transform("sum"))


def _outcomes(jobs):
    marks = {"collections": 1, "instances": jobs.tasks, "unfinished": jobs.outcome.isna()}
    marks |= {f"ended_{end}": jobs.outcome == end for end in ENDS}
    sums = by(jobs.assign(**marks), "scope", "tier")[[*marks]].sum()
    failed = sums[[f"ended_{end}" for end in FAILURES]].sum(axis=1)
    return sums.assign(**wilson("failure_ratio", failed, sums.collections - sums.unfinished))


def _zero_requests(tasks):
    requests = tasks[REQUESTS].rename(columns=lambda name: name.removesuffix("_request"))
    counts = pd.DataFrame({"tasks": len(tasks), "missing": requests.isna().sum(), "zero": (requests == 0).sum()})
    counts["zero_share"] = share(counts.zero, requests.count())
    return counts[counts.tasks > 0].rename_axis("resource")


def _scoped(jobs, tasks, key):
    parts = ((jobs, "job", "alloc_set"), (tasks, "task", "alloc_instance"))
    scoped = [rows[["tier", key, "us"]].assign(scope=np.where(rows.alloc_set, held, own)) for rows, own, held in parts]
    timed = pd.concat(scoped, ignore_index=True).dropna(subset="us")
    return timed.assign(tier=tier_names(timed.tier))


def _with_all(rows, key):
    return pd.concat([rows, rows.assign(**{key: "all"})], ignore_index=True)


def _stays(history):
    jobs = history.job_events
    following = jobs.groupby("job").time.shift(-1, fill_value=AFTER)
    jobs = jobs.assign(us=(following - jobs.time).where(in_trace(jobs.time) & in_trace(following)))
    tasks = history.events.assign(tier=history.events.groupby("id").tier.shift(-1))
    stays = [rows[~rows.type.isin(ENDS)].rename(columns={"type": "state"}) for rows in (jobs, tasks)]
    return _scoped(*stays, "state")
