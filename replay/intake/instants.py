"""Sorts released records in memory, into the order that a replay gives them."""

from itertools import groupby
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from records.codes import ENDS, EventType, Kind
from records.schema import column
from replay.ordering import JOB_ENDS, LANES
from replay.places import TYPES_IN_ORDER
from replay.task_order import Event, steps

REMEMBERED_TASKS = 1 << 21

_LANE = np.array([LANES.index(kind) for kind in Kind])
_PHASE = np.array([TYPES_IN_ORDER.index(event) for event in EventType])
_LATEST = np.dtype([("task", np.uint64), ("machine", np.uint32), ("type", np.int8)])


class Sorter:
    """Whether a tied end comes before or after a start depends on what the task was doing, so that is remembered.

    Tasks share a fixed number of places, by hash. Of one that is forgotten, the order of sending is the best sign.
    """

    def __init__(self) -> None:
        self._latest = np.zeros(REMEMBERED_TASKS, _LATEST)

    def sort(self, records: pa.Table, cluster_id: int) -> pa.Table:
        """Takes records with `partition` and `offset`, which stand for the position in the source."""
        kind, types = records["kind"].to_numpy(), column(records, "type").fill_null(0).to_numpy()
        time_us, ends = records["time_us"].to_numpy(), np.isin(types, ENDS)
        ordinal = np.argsort(np.lexsort((records["offset"].to_numpy(), records["partition"].to_numpy())))
        lane, step = np.where((kind == Kind.JOB) & ends, JOB_ENDS, _LANE[kind]), _PHASE[types]
        if len(rows := np.flatnonzero(kind == Kind.TASK)):
            job, task, machine = (column(records, name).take(rows) for name in ("job", "task", "machine"))
            events = {
                "task": _hashes(pc.binary_join_element_wise(job, task, "\0")) ^ np.uint64(cluster_id),
                "time_us": time_us[rows],
                "type": types[rows],
                "machine": _hashes(machine).astype(np.uint32),
                "ordinal": ordinal[rows],
            }
            step[rows] = self._steps(events)
            timely = np.flatnonzero(column(records, "late").is_null().to_numpy(zero_copy_only=False)[rows])
            self._remember(
                events, timely[np.lexsort((ordinal[rows][timely], step[rows][timely], time_us[rows][timely]))]
            )
        return records.take(np.lexsort((ordinal, step, lane, time_us)))

    def _steps(self, events: dict[str, np.ndarray]) -> np.ndarray:
        """Returns each task event's place within its instant. Only those tied with their task's end are played."""
        step = _PHASE[events["type"]]
        order = np.lexsort((events["ordinal"], step, events["time_us"], events["task"]))
        task, time_us = events["task"][order], events["time_us"][order]
        instant = np.cumsum(np.r_[False, (task[1:] != task[:-1]) | (time_us[1:] != time_us[:-1])])
        tied = ((np.bincount(instant) > 1) & (np.bincount(instant, np.isin(events["type"][order], ENDS)) > 0))[instant]
        needed = order[tied | np.r_[tied[1:] & (task[1:] == task[:-1]), False]]
        row_of = dict(zip(events["ordinal"][order[tied]].tolist(), order[tied].tolist(), strict=True))
        fields = zip(*(events[name][needed].tolist() for name in Event._fields), strict=True)
        played = (Event(task, time, type_, machine or None, ordinal) for task, time, type_, machine, ordinal in fields)
        for _, group in groupby(played, attrgetter("task")):
            history = list(group)
            for ordinal, place in steps([*self._before(history), *history]):
                if ordinal in row_of:
                    step[row_of[ordinal]] = place
        return step

    def _before(self, history: list[Event]) -> list[Event]:
        """Returns the task's event before these, if there is a sign of one."""
        task = history[0].task
        known = self._latest[task % REMEMBERED_TASKS]
        if known["task"] == task:
            return [Event(task, 0, int(known["type"]), int(known["machine"]) or None, -1)]
        first_sent = min(history, key=attrgetter("time_us", "ordinal"))
        return [Event(task, 0, EventType.SCHEDULE, first_sent.machine, -1)] if first_sent.type in ENDS else []

    def _remember(self, events: dict[str, np.ndarray], in_order: np.ndarray) -> None:
        places, last = np.unique(events["task"][in_order[::-1]] % REMEMBERED_TASKS, return_index=True)
        for name in ("task", "machine", "type"):
            self._latest[name][places] = events[name][in_order[::-1][last]]


def _hashes(texts: pa.Array) -> np.ndarray:
    """Null gives 0."""
    encoded = texts.cast(pa.binary()).dictionary_encode()
    distinct = np.fromiter(map(xxh3_64_intdigest, encoded.dictionary.to_numpy(zero_copy_only=False)), np.uint64)
    return np.append(distinct, np.uint64(0))[encoded.indices.fill_null(-1).to_numpy()]
