"""`machine_failures`: the jobs of several owners fail on one machine, far more than chance would have it.

If failures had nothing to do with machines, the number of owners with a failure on any one would be Poisson, with the
mean of the other machines. An owner counts once on a machine, however often it fails there, and not at all if it fails
all over the cluster, so a storm adds nothing.
"""

import json
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from scipy.special import gammainc

from records.codes import FAILURES, EventType, Kind
from records.results import AlertChange
from records.schema import AFTER_TRACE_US, HOUR_US, column
from records.wording import counted
from streams.alerts import next_tick
from streams.detectors.contract import Sight
from streams.inputs import numbers
from streams.layout import flag, i8, layout
from streams.ledger import Ledger, Report
from streams.texts import Heap, hashes
from streams.watch import TICK_US
from streams.wording import LISTED_JOBS

KIND = "machine_failures"
SPAN_US = HOUR_US
FEWEST_OWNERS = 3
FALSE_ALARMS = 0.01
"""How many of the cluster's machines may look this bad by chance, in one span."""

WIDESPREAD_SHARE = 0.05
"""An owner that fails on more of the machines than this, and on more than `FEWEST_OWNERS`, is left out."""

_TEXTS = ("machine", "job", "reason")
_FAILURE = layout(time_us=i8, family=i8, host=i8, own=flag, **dict.fromkeys(_TEXTS, i8))
_CHANGE = layout(time_us=i8, host=i8, present=flag)


@dataclass
class MachineFailures:
    """Judges a machine on the minute after each failure on it. A `host` is the hash of a machine's id."""

    failures: np.ndarray = field(default_factory=lambda: np.zeros(0, _FAILURE))
    """In order of time. Of those already judged, only the latest of each owner on each machine."""
    changes: np.ndarray = field(default_factory=lambda: np.zeros(0, _CHANGE))
    """Machine events that are not yet in `fleet`."""
    fleet: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    """The hosts that are in the cluster, sorted."""
    heap: Heap = field(default_factory=Heap)
    until_us: dict[str, int] = field(default_factory=dict)
    """When each machine's alert resolves, unless it is found bad again."""
    ledger: Ledger = field(default_factory=Ledger)
    judged_us: int = 0

    def observe(self, sight: Sight) -> list[AlertChange]:
        for machine in self.until_us if sight.gap_us else ():
            self.until_us[machine] += sight.gap_us
        if len(sight.by_machine):
            self._take(sight.by_machine)
        now_us = max(sight.clock_us, self.failures["time_us"].max(initial=0))
        if now_us < next_tick(self.judged_us):
            return []
        for minute_us in np.unique(self._crowded_us() // TICK_US * TICK_US).tolist():
            if self.judged_us < (tick_us := next_tick(minute_us)) <= now_us and not sight.policy.mutes(KIND):
                self._resolve_due(tick_us - 1)
                self._judge(tick_us)
        self._resolve_due(now_us)
        self._forget(_last_tick(now_us))
        return self.ledger.take_changes()

    def to_bytes(self) -> bytes:
        arrays = [self.failures.tolist(), self.changes.tolist(), self.fleet.tolist()]
        heap = self.heap.data[: self.heap.size].tobytes().decode()
        return json.dumps([*arrays, heap, self.until_us, self.ledger.saved(), int(self.judged_us)]).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "MachineFailures":
        failures, changes, fleet, heap, until_us, ledger, judged_us = json.loads(data)
        rows = np.array([*map(tuple, failures)], _FAILURE), np.array([*map(tuple, changes)], _CHANGE)
        texts = Heap(np.frombuffer(heap.encode(), np.uint8))
        return cls(*rows, np.array(fleet, np.int64), texts, until_us, Ledger.restored(ledger), judged_us)

    def _take(self, records: pa.Table) -> None:
        kind, types, time_us = (numbers(records, name, -1) for name in ("kind", "type", "time_us"))
        if len(at := np.flatnonzero(kind == Kind.MACHINE)):
            rows = np.zeros(len(at), _CHANGE)
            # A late event counts from its arrival, or it would reach back to the minutes that share its frame.
            rows["time_us"] = np.maximum(time_us[at], numbers(records, "arrived_us")[at])
            rows["present"] = types[at] != EventType.REMOVE
            rows["host"] = hashes(column(records, "machine").take(at))
            self.changes = np.concatenate([self.changes, rows])
        if not (failed := ((types == FAILURES[0]) | (types == FAILURES[1])) & (time_us < AFTER_TRACE_US)).any():
            return
        for mark in ("late", "before_trace", "alloc_set"):
            failed &= numbers(records, mark) == 0
        needed = [name for name in (*_TEXTS, "family", "elsewhere") if name in records.column_names]
        records = records.select(needed).filter(failed)
        rows = np.zeros(len(records), _FAILURE)
        rows["time_us"], rows["family"] = time_us[failed], numbers(records, "family")
        rows["host"], rows["own"] = hashes(column(records, "machine")), numbers(records, "elsewhere") == 0
        for name in _TEXTS:
            rows[name] = self.heap.add(column(records, name)) * rows["own"]
        self.failures = np.concatenate([self.failures, rows])

    def _crowded_us(self) -> np.ndarray:
        """Returns the times of failures on those of its own machines where enough owners have failed to matter."""
        own = self.failures[self.failures["own"]]
        hosts, owners = np.unique(_latest(own)["host"], return_counts=True)
        return own["time_us"][owners[hosts.searchsorted(own["host"])] >= FEWEST_OWNERS]

    def _judge(self, now_us: int) -> None:
        first, end = self.failures["time_us"].searchsorted([now_us - SPAN_US, now_us])
        recent = _latest(self.failures[first:end])
        self._update_fleet(now_us)
        machines = max(len(self.fleet), 1 + int(np.count_nonzero(np.diff(np.sort(recent["host"])))))
        _, family, spread = np.unique(recent["family"], return_inverse=True, return_counts=True)
        recent = recent[spread[family] <= max(WIDESPREAD_SHARE * machines, FEWEST_OWNERS)]
        hosts, owners = np.unique(recent["host"], return_counts=True)
        hosts, owners = hosts[owners >= FEWEST_OWNERS], owners[owners >= FEWEST_OWNERS]
        expected = (len(recent) - owners + 1) / max(machines - 1, 1)
        for index in np.flatnonzero(machines * gammainc(owners, expected) < FALSE_ALARMS):
            here = recent[recent["host"] == hosts[index]]
            if here["own"][-1] and next_tick(here["time_us"][-1]) == now_us:
                machine = self.heap.text(int(here["machine"][-1])) or ""
                self.ledger.send((KIND, "machine", machine), self._report(machine, here, expected[index]), now_us)
                self.until_us[machine] = now_us + SPAN_US

    def _report(self, machine: str, failures: np.ndarray, expected: float) -> Report:
        jobs = self.heap.texts(failures["job"][::-1][:LISTED_JOBS]).to_pylist()
        evidence = {"owners": len(failures), "expected_owners": float(f"{expected:.2g}"), "sample_jobs": jobs}
        if reason := self.heap.text(int(failures["reason"][-1])):
            evidence["last_reason"] = reason
        summary = (
            f"Jobs of {counted(len(failures), 'unrelated owner')} have failed on machine {machine} within an hour, "
            f"against {expected:.2g} on an average machine. Drain it, and look at its hardware and system logs."
        )
        return Report("warning", len(failures), summary, evidence)

    def _resolve_due(self, now_us: int) -> None:
        for until_us, machine in sorted((until_us, machine) for machine, until_us in self.until_us.items()):
            if until_us <= now_us:
                del self.until_us[machine]
                resolution = f"Failures on machine {machine} have not stood out for an hour."
                self.ledger.resolve((KIND, "machine", machine), until_us, resolution)

    def _update_fleet(self, now_us: int) -> None:
        if (past := self.changes["time_us"] < now_us).any():
            newest_first, self.changes = self.changes[past][::-1], self.changes[~past]
            hosts, latest = np.unique(newest_first["host"], return_index=True)
            first, end = self.fleet.searchsorted(hosts), self.fleet.searchsorted(hosts, "right")
            unchanged = np.delete(self.fleet, first[end > first])
            self.fleet = np.sort(np.concatenate([unchanged, hosts[newest_first["present"][latest]]]), kind="stable")

    def _forget(self, now_us: int) -> None:
        self.judged_us = now_us
        self._update_fleet(now_us)
        first, end = self.failures["time_us"].searchsorted([now_us - SPAN_US, now_us])
        self.failures = np.concatenate([_latest(self.failures[first:end]), self.failures[end:]])
        heap = Heap()
        for name in _TEXTS if len(self.failures) else ():
            self.failures[name] = heap.add(self.heap.texts(self.failures[name]))
        self.heap = heap


def _latest(failures: np.ndarray) -> np.ndarray:
    """Returns the last failure of each owner on each machine, in order of time."""
    _, from_end = np.unique((failures["host"] ^ failures["family"])[::-1], return_index=True)
    return failures[np.sort(len(failures) - 1 - from_end)]


def _last_tick(time_us: int) -> int:
    return time_us // TICK_US * TICK_US
