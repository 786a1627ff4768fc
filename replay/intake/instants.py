"""Sorts released records in memory, into the order that a replay gives them."""

from itertools import groupby
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from records.codes import ENDS, EventType, Kind
from records.schema import column
from replay.intake.hashing import hashes
from replay.ordering import JOB_ENDS, LANES
from replay.places import TYPES_IN_ORDER
from replay.task_order import Event, steps

REMEMBERED_TASKS = 1 << 21

_LANE = np.array([LANES.index(kind) for kind in Kind], np.int8)
_PHASE = np.array([TYPES_IN_ORDER.index(event) for event in EventType], np.int8)
_IS_END = np.isin([*EventType], ENDS)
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
        time_us, offset = records["time_us"].to_numpy(), records["offset"].to_numpy()
        ordinal = records["partition"].to_numpy() * (offset.max(initial=0) + 1) + offset
        lane = np.where((kind == Kind.JOB) & _IS_END[types], JOB_ENDS, _LANE[kind])
        order = np.lexsort((ordinal, _PHASE[types], lane, time_us))
        if len(places := np.flatnonzero(kind[order] == Kind.TASK)):
            rows = order[places]
            job, task, machine, late = (column(records, name).take(rows) for name in ("job", "task", "machine", "late"))
            events = {
                "task": hashes(pc.binary_join_element_wise(job, task, "\0")) ^ np.uint64(cluster_id),
                "time_us": time_us[rows],
                "type": types[rows],
                "machine": hashes(machine).astype(np.uint32),
                "ordinal": ordinal[rows],
            }
            played = self._play(events)
            order[places] = rows[played]
            self._remember(events, played[late.is_null().to_numpy(zero_copy_only=False)[played]])
        return records.take(order)

    def _play(self, events: dict[str, np.ndarray]) -> np.ndarray:
        """Takes task events by time, phase and ordinal, and returns their true order.

        Only those that are tied with an end of their task are played through, with the event before them.
        """
        order = np.argsort(events["task"], kind="stable")
        task, time_us = events["task"][order], events["time_us"][order]
        instant = np.cumsum(np.r_[False, (task[1:] != task[:-1]) | (time_us[1:] != time_us[:-1])])
        tied = ((np.bincount(instant) > 1) & (np.bincount(instant, _IS_END[events["type"][order]]) > 0))[instant]
        if not tied.any():
            return np.arange(len(order))
        step = _PHASE[events["type"]]
        needed = order[tied | np.r_[tied[1:] & (task[1:] == task[:-1]), False]]
        row_of = dict(zip(events["ordinal"][order[tied]].tolist(), order[tied].tolist(), strict=True))
        fields = zip(*(events[name][needed].tolist() for name in Event._fields), strict=True)
        played = (Event(task, time, type_, machine or None, ordinal) for task, time, type_, machine, ordinal in fields)
        for _, group in groupby(played, attrgetter("task")):
            history = list(group)
            for ordinal, place in steps([*self._before(history), *history]):
                if ordinal in row_of:
                    step[row_of[ordinal]] = place
        return np.lexsort((events["ordinal"], step, events["time_us"]))

    def _before(self, history: list[Event]) -> list[Event]:
        """Returns the task's event before these, if there is a sign of one."""
        task = history[0].task
        known = self._latest[task % REMEMBERED_TASKS]
        if known["task"] == task:
            return [Event(task, 0, int(known["type"]), int(known["machine"]) or None, -1)]
        first_sent = min(history, key=attrgetter("time_us", "ordinal"))
        return [Event(task, 0, EventType.SCHEDULE, first_sent.machine, -1)] if first_sent.type in ENDS else []

    def _remember(self, events: dict[str, np.ndarray], in_order: np.ndarray) -> None:
        places = events["task"][in_order] % REMEMBERED_TASKS
        for name in ("task", "machine", "type"):
            self._latest[name][places] = events[name][in_order]  # where a place is repeated, the last value stays
