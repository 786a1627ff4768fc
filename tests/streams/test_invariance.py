"""Seeded random clusters give the same results however they are cut into frames and partitions."""

import random
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from models.file import Model
from records.codes import ENDS, EventType
from records.policy import Policy
from records.schema import DAY_US
from replay.routing import Router
from streams.ranking import riskiest
from streams.state import State
from streams.step import step
from tests.story import Story, merged

POLICY = Policy(risk=0.4, quiet_minutes=7)
SEEDS = range(3)
TABLES = ("records", "meetings", "rescores", "killers", "examples", "labels")


@cache
def cluster(seed):
    """Jobs that are healthy, loop, fail or leak, among records that make no sense and gaps of hours and weeks."""
    dice, records = random.Random(seed), []
    for job in range(45):
        begins_s = dice.choice([0, 3000, 9000, 33 * 86400]) + dice.randrange(600)
        named = {"job": f"job{job}", "owner": dice.choice(["ana", "bo", "cy", None])}
        failing, leaking = dice.choice([0, 0.5, 1]), dice.random() < 0.15
        story = Story().wait(begins_s).about(**named).job(EventType.SCHEDULE, program=f"p{job % 4}")
        records += story.wait(dice.randrange(9000)).job(dice.choice(ENDS)).rows
        for task in range(dice.choice([1, 3, 9])):
            story = Story().wait(begins_s + dice.randrange(90)).about(task, **named)
            for _ in range(dice.choice([1, 2, 12 if failing else 1])):
                story.about(machine=dice.choice(["m1", "m2"]))
                if dice.random() < 0.95:
                    story.start()
                for window in range(22 if leaking and task == 0 else dice.choice([0, 0, 0, 2])):
                    story.use(0.4 + 0.026 * window, dice.random(), seconds=60, cut_short=dice.random() < 0.05)
                story.wait(dice.choice([0, 5, 40, 200]))
                if dice.random() < 0.9:
                    story.event(EventType.FAIL if dice.random() < failing else dice.choice(ENDS), reason=f"r{task}")
            records += story.rows
    story = Story()
    story.rows = sorted(records, key=lambda row: (row["time_us"], row["kind"]))
    return Router().route(story.table())


def play(records, frame_rows=10**6, partitions=1, restore=False, end_us=None):
    """Returns all results in a canonical order, and the riskiest tasks after the last record."""
    states, results = [State() for _ in range(partitions)], []
    for first in range(0, len(records), frame_rows):
        frame = records.slice(first, frame_rows)
        for index in range(partitions):
            own = frame.filter(frame["family"].to_numpy() % partitions == index)
            results.append(step(states[index], own, frame["time_us"][-1].as_py(), Model.starter(), POLICY))
            if restore:
                states[index] = State.from_arrays(states[index].arrays())
    top = pa.concat_tables(riskiest(state, 10**6) for state in states)
    end_us = end_us or records["time_us"][-1].as_py() + DAY_US
    all_results = merged(results + [step(state, records[:0], end_us, Model.starter(), POLICY) for state in states])
    found = {name: sorted(getattr(all_results, name).to_pylist(), key=repr) for name in TABLES}
    return found | {"alerts": sorted(all_results.alerts, key=repr), "riskiest": sorted(top.to_pylist(), key=repr)}


@cache
def whole(seed):
    return play(cluster(seed))


def assert_same(found, expected):
    for name in found:
        assert len(found[name]) == len(expected[name]), name
        for row, expected_row in zip(found[name], expected[name], strict=True):
            assert row == expected_row, name


def test_the_random_clusters_reach_every_result():
    assert all(whole(seed)[name] for seed in SEEDS for name in whole(seed))
    alerts = [alert for seed in SEEDS for alert in whole(seed)["alerts"]]
    assert {alert.kind for alert in alerts} == {"failure_risk", "crash_loop", "memory_exhaustion"}
    assert {alert.change for alert in alerts} == {"opened", "worsened", "resolved"}
    assert {alert.subject_type for alert in alerts} == {"job", "owner"}


@pytest.mark.parametrize(("seed", "frame_rows"), [(0, 5), (1, 37), (2, 500)])
def test_frame_size_changes_nothing(seed, frame_rows):
    assert_same(play(cluster(seed), frame_rows), whole(seed))


@pytest.mark.parametrize("seed", SEEDS)
def test_partition_count_changes_nothing(seed):
    assert_same(play(cluster(seed), 300, partitions=3 + seed), whole(seed))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_checkpoint_after_every_frame_changes_nothing(seed):
    assert_same(play(cluster(seed), 61, restore=True), whole(seed))


@pytest.mark.parametrize("seed", SEEDS)
def test_cutting_the_trace_short_changes_no_earlier_prediction_flag_or_alert(seed):
    records = cluster(seed)
    cut_us = records["time_us"][len(records) * (seed + 1) // 4].as_py()
    short = play(records.filter(pc.field("time_us") <= cut_us), end_us=cut_us)
    for name in ("records", "rescores", "killers"):
        assert short[name] == [row for row in whole(seed)[name] if row["time_us"] <= cut_us]
    assert short["alerts"] == [alert for alert in whole(seed)["alerts"] if alert.time_us <= cut_us]


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_listed_twice_and_every_alert_resolves(seed):
    results = whole(seed)
    for name, key in (("meetings", ["event"]), ("labels", ["subject"]), ("examples", ["head", "subject", "time_us"])):
        assert len({tuple(row[column] for column in key) for row in results[name]}) == len(results[name])
    opened, resolved = ([a.id for a in results["alerts"] if a.change == change] for change in ("opened", "resolved"))
    assert sorted(opened) == sorted(resolved) == sorted(set(opened))
    scored = [row for row in results["records"] if row["type"] in (EventType.SCHEDULE, None)]
    assert all(0 < row["risk"] < 1 and row["knn_outcome"] is not None for row in scored)


@pytest.mark.parametrize("seed", SEEDS)
def test_records_out_of_order_are_all_scored_and_leave_no_state_behind(seed):
    records = cluster(seed)
    order = np.argsort(np.arange(len(records)) + np.random.default_rng(seed).exponential(40, len(records)))
    shuffled = records.take(order).drop_columns("seq").append_column("seq", records["seq"])
    time_us = shuffled["time_us"].to_numpy()
    shuffled = shuffled.append_column("late", pa.array(time_us < np.maximum.accumulate(time_us)))
    state = State()
    found = step(state, shuffled, int(time_us.max()), Model.starter(), POLICY).records
    assert found.filter(pc.field("type").is_null() | (pc.field("type") == 3))["risk"].null_count == 0
    step(state, records[:0], int(time_us.max()) + 31 * DAY_US, None, POLICY)
    assert [len(pool) for pool in (state.tasks, state.series, state.jobs, state.groups)] == [0, 0, 0, 0]
    assert (state.heap.size, state.event_count, state.alerts.troubles, state.alerts.ledger.open) == (0, 1, {}, {})


def test_state_stays_flat_under_churn():
    story, state, router, sizes = Story(), State(), Router(), []
    for day in range(80):
        story.rows = []
        for number in range(5):
            name = f"{day:03}-{number}"
            story.about(job=name, owner=name).job(EventType.SCHEDULE, program=name).start("lost").crash(3, "0")
            story.start().use().finish().job(EventType.FINISH)
        step(state, router.route(story.table()), story.wait(hours=24).now_us, None, POLICY)
        sizes.append(sum(array.nbytes for array in state.arrays().values()))
    assert sizes[-1] <= sizes[40] * 1.02
