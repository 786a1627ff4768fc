import json
import random

import numpy as np
import pyarrow as pa
import pytest

from records.codes import EventType, Kind
from records.schema import column
from replay.intake import repeats
from replay.intake.decoding import decode
from replay.intake.hashing import hashes
from replay.intake.holding import DOUBT_S, Holding
from replay.intake.instants import Sorter
from replay.intake.repeats import Repeats
from replay.ordering import order

NOW_S = 1_800_000_000
PAST_S = 1_304_000_000
DAY_S = 86_400


def arrivals(records, arrived_s, partition=0, first_offset=0):
    table = decode([json.dumps(record).encode() for record in records], arrived_s).sort_by("row")
    places = {"partition": partition, "arrived_s": float(arrived_s), "stamped_ms": 0}
    for name, value in places.items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table.append_column("offset", pa.array(first_offset + np.arange(len(table))))


def task(time_s, event="submit", name="t", **more):
    return {"kind": "task", "time": time_s, "type": event, "job": "j", "task": name, **more}


class Desk:
    """A holding with an allowance of 1 s, and a wall clock that the test moves."""

    def __init__(self):
        self.holding, self.now_s, self.sent = Holding(1, None, 0), NOW_S, 0

    def send(self, *times_s, partition=0):
        self.holding.add(arrivals(map(task, times_s), self.now_s, partition, self.sent))
        self.sent += len(times_s)
        return self

    def after(self, seconds, behind=()):
        """Returns the sorted times that leave; "late" and "reject" stand for such records."""
        self.now_s += seconds
        released = self.holding.release(self.now_s, behind) if len(self.holding) else None
        rows = released.sort_by("time_us").to_pylist() if released else []
        return ["reject" if r["kind"] == Kind.REJECT else "late" if r["late"] else r["time_us"] // 10**6 for r in rows]


def test_a_record_waits_for_the_allowance_and_takes_earlier_ones_along():
    desk = Desk().send(NOW_S - 5)
    assert desk.after(0.75) == []
    assert desk.send(NOW_S - 9, NOW_S - 1, partition=1).after(0.25) == [NOW_S - 9, NOW_S - 5]
    assert desk.send(NOW_S - 6, NOW_S - 5).after(1) == ["late", NOW_S - 5, NOW_S - 1]


def test_a_clock_that_is_a_little_fast_makes_nothing_late():
    desk = Desk().send(NOW_S + 30)
    assert desk.after(10) == []
    assert desk.send(NOW_S + 10).after(1) == [NOW_S + 10]
    assert desk.after(20) == [NOW_S + 30]


@pytest.mark.parametrize("place", [0, 1, 50])
@pytest.mark.parametrize("wrong_s", [PAST_S + 3 * DAY_S, PAST_S + 3000 * DAY_S, NOW_S, PAST_S - 3000 * DAY_S])
def test_one_wrong_clock_in_history_is_rejected(place, wrong_s):
    times = [*range(PAST_S, PAST_S + 100)]
    desk = Desk().send(*times[:place], wrong_s, *times[place:])
    assert desk.after(1) == ["reject", *times]
    assert desk.send(PAST_S + 100).after(1) == [PAST_S + 100]
    assert desk.holding.first_us == PAST_S * 10**6


def test_a_wrong_first_record_waits_for_others():
    desk = Desk().send(PAST_S + 9 * DAY_S)
    assert desk.after(5) == []
    assert desk.send(PAST_S, PAST_S + 1, PAST_S + 2, partition=1).after(1) == ["reject", PAST_S, PAST_S + 1, PAST_S + 2]


@pytest.mark.parametrize(("days", "fate"), [(2, PAST_S + 2 * DAY_S), (400, "reject")])
def test_a_lone_jump_that_nothing_follows(days, fate):
    desk = Desk().send(PAST_S, PAST_S, PAST_S, PAST_S + days * DAY_S)
    assert desk.after(1) == [PAST_S] * 3
    assert desk.after(DOUBT_S) == [fate]


def test_history_may_be_followed_by_the_present():
    desk = Desk().send(PAST_S, PAST_S, PAST_S)
    desk.after(1)
    assert desk.send(NOW_S, NOW_S, NOW_S).after(1) == [NOW_S] * 3


def test_a_partition_that_is_behind_holds_back_later_records():
    desk = Desk().send(*range(PAST_S, PAST_S + 5)).send(*range(PAST_S + 1, PAST_S + 99), partition=1)
    assert max(desk.after(1, behind={0})) == PAST_S + 2
    assert "late" not in desk.send(PAST_S + 5).after(1)


def test_the_order_is_a_replays_however_the_records_are_batched(tmp_path):
    chance = random.Random(0)
    records = [task(PAST_S, "submit", str(name)) for name in range(20)]
    for time_s in range(PAST_S + 1, PAST_S + 30):
        events = ["submit", "schedule", "fail", "kill", "update_running"]
        instant = [task(time_s, chance.choice(events), str(chance.randrange(20)), machine=n % 2) for n in range(30)]
        instant += [{"kind": "job", "time": time_s, "type": event, "job": "j"} for event in ("finish", "schedule")]
        instant += [{"kind": "usage", "time": time_s, "start": PAST_S, "job": "j", "task": "1"}]
        instant += [{"kind": "machine", "time": time_s, "type": event, "machine": 1} for event in ("add", "remove")]
        records += chance.sample(instant, len(instant))
    table = arrivals(records, NOW_S)
    table = table.append_column("position", table["offset"])
    shared = table.select(["time_us", "type", "job", "task", "machine", "position"])
    kinds = [(kind, shared.filter(table["kind"].to_numpy() == kind)) for kind in Kind]
    replayed = order(kinds, tmp_path, 1000, in_order=False, repeats=False)
    expected = [position for batch in replayed.batches() for position in batch["position"].to_pylist()]
    for seconds in (1, 7, 100):
        sorter, batches = Sorter(), (table["time_us"].to_numpy() // 10**6 - PAST_S) // seconds
        found = [sorter.sort(table.filter(batches == batch), 5)["position"].to_pylist() for batch in np.unique(batches)]
        assert [position for batch in found for position in batch] == expected


def test_a_restart_of_an_unknown_task_keeps_the_order_of_sending():
    for events in (["fail", "schedule"], ["schedule", "fail"]):
        ordered = Sorter().sort(arrivals([task(NOW_S, event, machine="m") for event in events], NOW_S), 1)
        assert [EventType(code).name.lower() for code in column(ordered, "type").to_pylist()] == events


def test_a_texts_hash_is_its_own_wherever_it_stands():
    texts = [f"{'é' * (number % 11)}{number}{'-' * (number % 7)}{number % 13}" for number in range(50_000)]
    found = hashes(pa.array([None, *texts]))
    assert found[0] == 0
    assert len(set(found)) == len(set(texts)) + 1
    assert hashes(pa.array(texts[::-1])[5:]).tolist() == found[:0:-1][5:].tolist()
    assert hashes(pa.nulls(2, pa.string())).tolist() == [0, 0]


def test_repeats_are_dropped_within_a_bounded_horizon_that_survives_a_restart(monkeypatch):
    monkeypatch.setattr(repeats, "BLOCK_DIGESTS", 10)
    horizon, memory, stored = 10 * repeats.BLOCKS, Repeats({}), {}
    digests = np.random.default_rng(0).integers(2**64, size=1001, dtype=np.uint64)
    for some in np.array_split(digests, 77):
        assert memory.admit(np.tile(some, 2), np.ones(2 * len(some), bool)).tolist() == [
            *[True] * len(some),
            *[False] * len(some),
        ]
        unsaved = memory.take_unsaved()
        replaced = {block for seen in unsaved for block in seen.replaces}
        stored = {block: kept for block, kept in stored.items() if block not in replaced}
        for seen in unsaved:
            stored[seen.block] = np.append(stored.get(seen.block, digests[:0]), seen.digests)
    assert sum(map(len, stored.values())) <= horizon + 10
    for survivor in (memory, Repeats(stored)):
        new = survivor.admit(digests, np.ones(len(digests), bool))
        assert not new[-horizon + 13 :].any()  # one call's digests have no order among them
        assert new[: -horizon - 30].all()
