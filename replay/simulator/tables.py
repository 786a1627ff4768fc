"""A zone as the five tables of the Google 2019 format, with their published columns and codes."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from records.codes import EventType
from replay.simulator.clock import START_S, published_us
from replay.simulator.columns import Columns, stack
from replay.simulator.draws import chance, opaque_names
from replay.simulator.machines import MACHINES_PER_SWITCH, PLATFORMS
from replay.simulator.programs import Behaviour
from replay.simulator.runs import OUTCOMES
from replay.simulator.zone import Zone

SHARD_ROWS = 150_000
MACHINE_ADD, MACHINE_REMOVE, MACHINE_UPDATE = 1, 2, 3
NOT_EQUAL = 1
PLATFORM_NAMES = opaque_names(np.random.default_rng(0), len(PLATFORMS))
ATTRIBUTE_NAMES = opaque_names(np.random.default_rng(1), 3)

CPU_DECILES = np.array([-1, -0.5, -0.35, -0.24, -0.14, -0.05, 0.05, 0.16, 0.3, 0.52, 4]) / 4
CPU_TAIL = np.array([0.56, 0.6, 0.66, 0.73, 0.82, 0.94, 1.1, 1.4, 2]) / 4
"""The percentiles of CPU within a window, as shares of the way from its average to its peak."""


def shards(rng: Generator, zone: Zone) -> Iterator[tuple[str, pa.Table]]:
    """Yields the name of a table and a shard of it. Rows are in no order, within or across shards."""
    for name, rows, publish in (
        ("machine_events", _machine_changes(rng, zone), _machine_events),
        ("machine_attributes", _attribute_changes(rng, zone), _machine_attributes),
        ("collection_events", _job_changes(zone), _collection_events),
        ("instance_events", _task_changes(zone), _instance_events),
        ("instance_usage", zone.windows, _instance_usage),
    ):
        names_seed = rng.integers(2**63)
        for part in np.array_split(rng.permutation(len(rows)), len(rows) // SHARD_ROWS + 1):
            # Every shard draws from the same seed, so that a job has the same names in all of them.
            yield name, publish(np.random.default_rng(names_seed), zone, rows.take(part))


def _events(zone: Zone, *kinds: tuple[int | np.ndarray, np.ndarray]) -> Columns:
    """Takes pairs of a type and a time for each row of a table. Returns the events that precede the trace's end."""
    parts = []
    for event_type, time_s in kinds:
        row = np.flatnonzero(time_s < zone.end_s)
        parts.append(Columns(row=row, type=np.broadcast_to(event_type, time_s.shape)[row], time_s=time_s[row]))
    return stack(parts)


def _when(condition: np.ndarray, time_s: float | np.ndarray) -> np.ndarray:
    return np.where(condition, time_s, np.inf)


def _machine_changes(rng: Generator, zone: Zone) -> Columns:
    machines = zone.machines
    there, count = machines.down_s > START_S, len(machines)
    return _events(
        zone,
        (MACHINE_ADD, _when(there, 0)),
        (MACHINE_REMOVE, _when(there, machines.down_s)),
        (MACHINE_ADD, machines.up_s),
        (MACHINE_UPDATE, _when(machines.stays & chance(rng, 0.03, count), rng.uniform(START_S, zone.end_s, count))),
    )


def _machine_events(rng: Generator, zone: Zone, events: Columns) -> pa.Table:
    machines = zone.machines.take(events.row)
    return pa.table(
        {
            "time": published_us(events.time_s),
            "machine_id": machines.id,
            "type": events.type,
            "switch_id": opaque_names(rng, len(zone.machines)).take(events.row // MACHINES_PER_SWITCH),
            "capacity": _resources(machines.cpus, machines.memory),
            "platform_id": PLATFORM_NAMES.take(machines.platform),
            "missing_data_reason": pa.nulls(len(events), pa.int64()),
        }
    )


def _attribute_changes(rng: Generator, zone: Zone) -> Columns:
    """Here an event's type is the number of its attribute. Some machines lose the last one."""
    machines, count = zone.machines, len(zone.machines)
    added_s = np.where(machines.down_s > START_S, 0, machines.up_s)
    added = _events(zone, *((number, added_s) for number in range(len(ATTRIBUTE_NAMES))))
    deleted_s = _when(machines.stays & chance(rng, 0.05, count), rng.uniform(START_S, zone.end_s, count))
    deleted = _events(zone, (len(ATTRIBUTE_NAMES) - 1, deleted_s))
    added.deleted, deleted.deleted = np.zeros(len(added), bool), np.ones(len(deleted), bool)
    return stack([added, deleted])


def _machine_attributes(rng: Generator, zone: Zone, events: Columns) -> pa.Table:
    value = np.where(events.type == 0, zone.machines.platform[events.row], rng.integers(3, size=len(events))) + 1
    return pa.table(
        {
            "time": published_us(events.time_s),
            "machine_id": zone.machines.id[events.row],
            "name": ATTRIBUTE_NAMES.take(events.type),
            "value": pa.array(value, mask=events.deleted).cast(pa.string()),
            "deleted": events.deleted,
        }
    )


def _life(zone: Zone, rows: Columns, queued: np.ndarray, update_s: np.ndarray, outcome: np.ndarray) -> Columns:
    """Returns the events of jobs, or of tasks' submissions, from submit to end."""
    return _events(
        zone,
        (EventType.SUBMIT, rows.submit_s),
        (EventType.QUEUE, _when(queued, np.minimum(rows.submit_s + 0.01, (rows.submit_s + rows.enable_s) / 2))),
        (EventType.ENABLE, _when(rows.enable_s < rows.end_s, rows.enable_s)),
        (EventType.SCHEDULE, rows.start_s),
        (
            np.where(update_s < rows.start_s, EventType.UPDATE_PENDING, EventType.UPDATE_RUNNING),
            _when((rows.enable_s < update_s) & (update_s < rows.end_s), update_s),
        ),
        (outcome, rows.end_s),
    )


def _job_changes(zone: Zone) -> Columns:
    return _life(zone, zone.jobs, zone.jobs.queued, zone.jobs.update_s, zone.jobs.outcome)


def _task_changes(zone: Zone) -> Columns:
    jobs, rows = zone.jobs, zone.submissions
    return _life(zone, rows, jobs.queued[rows.job] & (rows.attempt == 0), jobs.update_s[rows.job], OUTCOMES[rows.cause])


def _event_columns(jobs: Columns, job: np.ndarray, events: Columns) -> dict[str, np.ndarray | pa.Array]:
    return {
        "time": published_us(events.time_s),
        "type": events.type,
        "collection_id": jobs.id[job],
        "scheduling_class": jobs.scheduling_class[job],
        "missing_type": pa.nulls(len(job), pa.int64()),
        "collection_type": (jobs.behaviour[job] == Behaviour.ALLOC_SET).astype(np.int64),
        "priority": jobs.priority[job],
        "alloc_collection_id": np.where(jobs.hosted[job], jobs.id[jobs.alloc[job]], 0),
    }


def _collection_events(rng: Generator, zone: Zone, events: Columns) -> pa.Table:
    jobs, job = zone.jobs, events.row
    after = jobs.after[job]
    after_offsets = np.append(0, np.cumsum(after >= 0)).astype(np.int32)
    per_machine = -(-jobs.size[job] // zone.machines.stays.sum())
    per_switch = np.minimum(per_machine * MACHINES_PER_SWITCH, jobs.size[job])
    return pa.table(
        {
            **_event_columns(jobs, job, events),
            "user": opaque_names(rng, jobs.owner.max() + 1).take(jobs.owner[job]),
            "collection_name": opaque_names(rng, len(jobs)).take(job),
            "collection_logical_name": opaque_names(rng, jobs.program.max() + 1).take(jobs.program[job]),
            "parent_collection_id": pa.array(jobs.id[jobs.parent[job]], mask=jobs.parent[job] < 0),
            "start_after_collection_ids": pa.ListArray.from_arrays(after_offsets, jobs.id[after[after >= 0]]),
            "max_per_machine": pa.array(per_machine, mask=~jobs.spread_out[job]),
            "max_per_switch": pa.array(per_switch, mask=~(jobs.spread_out & jobs.service)[job]),
            "vertical_scaling": jobs.vertical_scaling[job],
            "scheduler": jobs.queued[job].astype(np.int64),
        }
    )


def _instance_events(rng: Generator, zone: Zone, events: Columns) -> pa.Table:
    jobs, rows = zone.jobs, zone.submissions.take(events.row)
    job, index = rows.job, zone.tasks.index[rows.task]
    placed = (events.type >= EventType.SCHEDULE) & (events.time_s >= rows.start_s)
    cpu_request = np.where(events.time_s >= jobs.update_s[job], jobs.updated_cpu_request[job], jobs.cpu_request[job])
    # No machine has this value, so every placement meets the constraint.
    constraints = pa.array([[], [{"name": ATTRIBUTE_NAMES[0].as_py(), "value": "0", "relation": NOT_EQUAL}]])
    return pa.table(
        {
            **_event_columns(jobs, job, events),
            "instance_index": index,
            "machine_id": np.where(placed, zone.machines.id[rows.machine], 0),
            "alloc_instance_index": np.where(jobs.hosted[job], index, -1),
            "resource_request": _resources(cpu_request, jobs.memory_request[job]),
            "constraint": constraints.take(jobs.constrained[job].astype(int)),
        }
    )


def _instance_usage(rng: Generator, zone: Zone, windows: Columns) -> pa.Table:
    jobs, job, count = zone.jobs, windows.job, len(windows)
    index = zone.tasks.index[zone.runs.task[windows.run]]
    average, excess = windows.cpu_avg[:, None], (windows.cpu_peak - windows.cpu_avg)[:, None]
    deciles = np.maximum(average + excess * CPU_DECILES, 0)
    sample = deciles[np.arange(count), rng.integers(1, 10, count)]
    return pa.table(
        {
            "start_time": published_us(windows.start_s),
            "end_time": published_us(windows.end_s),
            "collection_id": jobs.id[job],
            "instance_index": index,
            "machine_id": zone.machines.id[zone.runs.machine[windows.run]],
            "alloc_collection_id": np.where(jobs.hosted[job], jobs.id[jobs.alloc[job]], 0),
            "alloc_instance_index": np.where(jobs.hosted[job], index, -1),
            "collection_type": (jobs.behaviour[job] == Behaviour.ALLOC_SET).astype(np.int64),
            "average_usage": _resources(windows.cpu_avg, windows.memory_avg),
            "maximum_usage": _resources(windows.cpu_peak, windows.memory_peak),
            "random_sample_usage": _resources(sample, np.full(count, np.nan)),
            "assigned_memory": _coarse(windows.memory_assigned),
            "page_cache_memory": _coarse(windows.page_cache),
            "cycles_per_instruction": _coarse(windows.cpi),
            "memory_accesses_per_instruction": _coarse(windows.mai),
            "sample_rate": np.ones(count),
            "cpu_usage_distribution": _lists(deciles),
            "tail_cpu_usage_distribution": _lists(average + excess * CPU_TAIL),
        }
    )


def _coarse(values: np.ndarray) -> pa.Array:
    """Keeps ten bits of each value, much as the published trace does. NaN becomes null."""
    kept = values.astype(np.float32).view(np.uint32) & np.uint32(0xFFFFE000)
    return pa.array(kept.view(np.float32).astype(np.float64), from_pandas=True)


def _resources(cpus: np.ndarray, memory: np.ndarray) -> pa.Array:
    return pa.StructArray.from_arrays([_coarse(cpus), _coarse(memory)], ["cpus", "memory"])


def _lists(rows: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(0, rows.size + 1, rows.shape[1], dtype=np.int32), _coarse(rows.ravel()))
