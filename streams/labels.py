"""Gives each alert the labels that its job had when it opened, and keeps them for as long as it is open."""

import json
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from records.codes import ENDS, Kind
from records.results import AlertChange
from records.schema import RECORD, column
from streams.expiry import SWEEP_US
from streams.inputs import numbers
from streams.state import State
from streams.texts import hashes

MOST_CHUNKS = 256
_EVENTS = pa.schema(RECORD.field(name).remove_metadata() for name in ("job", "family", "time_us", "type", "labels"))


@dataclass
class Labels:
    events: pa.Table = field(default_factory=_EVENTS.empty_table)
    """Job events with labels, in order. Once an hour, those that can no longer be asked for are dropped."""
    of_alerts: dict[str, dict[str, str]] = field(default_factory=dict)
    swept_us: int = 0

    def attach(self, changes: list[AlertChange], records: pa.Table, state: State) -> list[AlertChange]:
        """Returns the changes that `records` led to, with labels. Call it after each step, with its `state`."""
        if "labels" in records.column_names and records["labels"].null_count < len(records):
            labelled = records.filter((pc.field("kind") == int(Kind.JOB)) & pc.field("labels").is_valid())
            told = pa.table([column(labelled, name) for name in _EVENTS.names], _EVENTS)
            self.events = pa.concat_tables([self.events, told])
            if self.events["job"].num_chunks > MOST_CHUNKS:
                self.events = self.events.combine_chunks()
        if not (len(self.events) or self.of_alerts):
            return changes
        history = self._history([change for change in changes if change.change == "opened"])
        changes = [self._label(change, history) for change in changes]
        if state.now_us // SWEEP_US > self.swept_us // SWEEP_US:
            self._sweep(state)
        return changes

    def arrays(self) -> dict[str, np.ndarray]:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, _EVENTS) as writer:
            writer.write_table(self.events.combine_chunks())
        saved = {"events": sink.getvalue(), "alerts": json.dumps([self.of_alerts, self.swept_us]).encode()}
        return {name: np.frombuffer(data, np.uint8) for name, data in saved.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Labels":
        if not arrays:
            return cls()
        return cls(pa.ipc.open_stream(arrays["events"].tobytes()).read_all(), *json.loads(arrays["alerts"].tobytes()))

    def _history(self, openings: list[AlertChange]) -> dict[str, list[dict]]:
        history: dict[str, list[dict]] = {job: [] for change in openings for job in _jobs(change)}
        for event in self.events.filter(pc.field("job").isin([*history])).to_pylist() if history else ():
            history[event["job"]].append(event)
        return history

    def _label(self, change: AlertChange, history: dict[str, list[dict]]) -> AlertChange:
        if change.change == "opened":
            each = [labels.items() for job in _jobs(change) if (labels := _as_of(history[job], change.opened_us))]
            if each:
                self.of_alerts[change.id] = dict(sorted(reduce(and_, each)))
        labels = self.of_alerts.pop(change.id, {}) if change.change == "resolved" else self.of_alerts.get(change.id, {})
        return replace(change, labels=labels)

    def _sweep(self, state: State) -> None:
        """Keeps, for each job that the step remembers, its last event before the present and those at it."""
        events, self.swept_us = self.events, state.now_us
        slots = state.jobs.find(hashes(column(events, "job"), numbers(events, "family")))
        kept = numbers(events, "time_us") >= state.now_us
        past = np.flatnonzero(~kept)[::-1]
        kept[past[np.unique(slots[past], return_index=True)[1]]] = True
        self.events = events.filter(kept & (slots > 0)).combine_chunks()


def _jobs(change: AlertChange) -> list[str]:
    if change.subject_type == "owner":
        return change.evidence["sample_jobs"]
    return [change.subject] if change.subject_type == "job" else []


def _as_of(events: list[dict], opened_us: int) -> dict[str, str]:
    """An event at the very instant may lie in a later frame, so it counts only if the job has no earlier one."""
    before = [event for event in events if event["time_us"] < opened_us]
    starts = [event for event in events if event["time_us"] == opened_us and event["type"] not in ENDS]
    if not (chosen := before[-1:] or starts[:1]):
        return {}
    try:
        labels = msgspec.json.decode(chosen[0]["labels"], type=dict[str, str])
    except msgspec.DecodeError:
        return {}
    # JSON can spell a NUL, which PostgreSQL would refuse for ever.
    return {name.replace("\0", ""): value.replace("\0", "") for name, value in labels.items()}
