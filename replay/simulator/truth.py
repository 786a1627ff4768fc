"""The ground truth of a zone, with the trace's own ids and times.

`truth/` holds these Parquet files, with version 1 in their metadata. Times are microseconds: 0 is before the trace, and
null is what has not happened. A task is `collection_id, instance_index`.

jobs             Each job or alloc set: collection_id, behaviour, service, tasks, end_time, outcome.
runs             Each run: the task, machine_id, the task's own behaviour, start_time, end_time, outcome and cause. A
                 `fail` has the cause leak, crash_loop, flaky, sudden or bad_machine, an `evict` preempted or
                 machine_removed, a `kill` job_ended, a `finish` finished, and a `lost` lost.
leaks            Each run in which a leak began: the columns of `runs`, shape (linear, accelerating, stepwise or
                 sawtooth), onset_time, limit_time (when it would reach the limit) and failure_time (if it did).
crash_loops      Each looping task: the task, whole_job, first_failure_time, last_failure_time, failures, and ending
                 (recovered, killed or ongoing). A short loop can have fewer than 10 failures.
bad_machines     Each bad spell: machine_id, start_time, end_time.
interference     Each harmful burst: the culprit task, machine_id, start_time, end_time.
busy_neighbours  Each harmless burst, likewise.
victims          Each slowed window: the task, machine_id, start_time, end_time, cpi_norm, slowdown (the factor on CPI,
                 near 1 where a burst fills only seconds), and the worst culprit_collection_id, culprit_instance_index.

The default trace has few leaking jobs, so score on several seeds.
"""

from enum import IntEnum

import numpy as np
import pyarrow as pa

from records.codes import EventType
from replay.simulator.clock import published_us
from replay.simulator.columns import Columns, least
from replay.simulator.programs import Behaviour, Shape
from replay.simulator.runs import OUTCOMES, Cause
from replay.simulator.zone import Zone

Fields = dict[str, np.ndarray | pa.Array]


def truth_tables(zone: Zone) -> dict[str, pa.Table]:
    """Returns the tables by name."""
    bursts = _bursts(zone)
    tables = {
        "jobs": _jobs(zone),
        "runs": _runs(zone, zone.runs),
        "leaks": _leaks(zone),
        "crash_loops": _crash_loops(zone),
        "bad_machines": _bad_machines(zone),
        "interference": _episodes(zone, bursts.take(bursts.harmful)),
        "busy_neighbours": _episodes(zone, bursts.take(~bursts.harmful)),
        "victims": _victims(zone),
    }
    return {name: pa.table(fields) for name, fields in tables.items()}


def _times(time_s: np.ndarray) -> pa.Array:
    never = np.isinf(time_s)
    return pa.array(published_us(np.where(never, 0, time_s)), mask=never)


def _names(codes: type[IntEnum], values: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
    return pa.array([code.name.lower() for code in codes]).take(pa.array(values, mask=missing))


def _task(zone: Zone, task: np.ndarray) -> Fields:
    return {"collection_id": zone.jobs.id[zone.tasks.job[task]], "instance_index": zone.tasks.index[task]}


def _placed_task(zone: Zone, run: np.ndarray) -> Fields:
    return {**_task(zone, zone.runs.task[run]), "machine_id": zone.machines.id[zone.runs.machine[run]]}


def _jobs(zone: Zone) -> Fields:
    jobs = zone.jobs
    return {
        "collection_id": jobs.id,
        "behaviour": _names(Behaviour, jobs.behaviour),
        "service": jobs.service,
        "tasks": jobs.size,
        "end_time": _times(jobs.end_s),
        "outcome": _names(EventType, jobs.outcome, np.isinf(jobs.end_s)),
    }


def _runs(zone: Zone, runs: Columns) -> Fields:
    going = np.isinf(runs.end_s)
    return {
        **_task(zone, runs.task),
        "machine_id": zone.machines.id[runs.machine],
        "behaviour": _names(Behaviour, zone.tasks.behaviour[runs.task]),
        "start_time": _times(runs.start_s),
        "end_time": _times(runs.end_s),
        "outcome": _names(EventType, OUTCOMES[runs.cause], going),
        "cause": _names(Cause, runs.cause, going),
    }


def _leaks(zone: Zone) -> Fields:
    runs = zone.runs.take(zone.runs.leak_from_s < np.minimum(zone.runs.end_s, zone.end_s))
    return {
        **_runs(zone, runs),
        "shape": _names(Shape, zone.jobs.leak_shape[runs.job]),
        "onset_time": _times(runs.leak_from_s),
        "limit_time": _times(runs.leak_full_s),
        "failure_time": _times(np.where(runs.cause == Cause.LEAK, runs.end_s, np.inf)),
    }


def _crash_loops(zone: Zone) -> Fields:
    jobs = zone.jobs
    crashes = zone.runs.take((zone.runs.cause == Cause.CRASH_LOOP) & np.isfinite(zone.runs.end_s))
    task, first, failures = np.unique(crashes.task, return_index=True, return_counts=True)
    job, last = crashes.job[first], first + failures - 1
    # A task has recovered once it starts a run after the fault has gone.
    healthy = zone.runs.take(zone.runs.start_s >= jobs.recover_s[zone.runs.job])
    recovered = np.isin(task, healthy.task) | np.isin(task, zone.runs.task[zone.runs.cause == Cause.FINISHED])
    return {
        **_task(zone, task),
        "whole_job": jobs.behaviour[job] == Behaviour.CRASH_LOOP,
        "first_failure_time": _times(crashes.end_s[first]),
        "last_failure_time": _times(crashes.end_s[last]),
        "failures": failures,
        "ending": pa.array(np.select([recovered, np.isfinite(jobs.end_s[job])], ["recovered", "killed"], "ongoing")),
    }


def _bad_machines(zone: Zone) -> Fields:
    bad = zone.machines.take(np.isfinite(zone.machines.bad_from_s))
    return {"machine_id": bad.id, "start_time": _times(bad.bad_from_s), "end_time": _times(bad.bad_until_s)}


def _bursts(zone: Zone) -> Columns:
    windows = zone.windows.take(zone.windows.burst >= 0)
    _, first, burst = np.unique(windows.burst, return_index=True, return_inverse=True)
    return Columns(
        run=windows.run[first],
        start_s=windows.start_s[first],
        end_s=-least(burst, -windows.end_s, len(first)),
        harmful=windows.harm[first] > 0,
    )


def _episodes(zone: Zone, bursts: Columns) -> Fields:
    return {**_placed_task(zone, bursts.run), "start_time": _times(bursts.start_s), "end_time": _times(bursts.end_s)}


def _victims(zone: Zone) -> Fields:
    """Where several noisy tasks burst at once, the culprit is the one that does the most harm."""
    windows = zone.windows
    slowed = windows.take((windows.slowdown > 1) & (zone.jobs.behaviour[windows.job] != Behaviour.ALLOC_SET))
    harmful = windows.take(windows.harm > 0)
    _, first, tenant = np.unique(harmful.tenant, return_index=True, return_inverse=True)
    harmful = harmful.take(first[np.lexsort((-np.bincount(tenant, harmful.harm), harmful.slot[first]))])
    worst = np.searchsorted(harmful.slot, slowed.slot)
    worst += harmful.tenant[worst] == slowed.tenant
    culprit = _task(zone, zone.runs.task[harmful.run[worst]])
    return {
        **_placed_task(zone, slowed.run),
        "start_time": _times(slowed.start_s),
        "end_time": _times(slowed.end_s),
        "cpi_norm": slowed.cpi_norm,
        "slowdown": slowed.slowdown,
        **{f"culprit_{name}": values for name, values in culprit.items()},
    }
