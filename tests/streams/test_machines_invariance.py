"""Seeded random machines give the same findings however they are cut into frames and partitions."""

import random
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

from models.factors import readings
from models.file import Model
from records.codes import ENDS, EventType, Kind
from records.placement import by_machine
from records.policy import Policy
from records.schema import DAY_US, SECOND_US, moves_clock
from replay.routing import Router
from streams.cluster import ClusterState
from streams.machines import Machines, step
from streams.worker import checkpoint
from tests.story import EPOCH_US, Story

POLICY = Policy(quiet_minutes=12)
SEEDS = range(3)


@cache
def cluster(seed):
    """Machines with bursts that harm, among restarts, missing and absurd readings, late records and long gaps."""
    dice, rows = random.Random(seed), []
    for machine in range(6):
        begins_s = dice.choice([0, 0, 4000, 33 * 86400])
        harmful = {window for first in dice.sample(range(6, 40), 3) for window in range(first, first + 4)}
        for moment_s in (0, dice.randrange(9000), dice.randrange(40 * 86400)):
            event = {"type": dice.choice([EventType.ADD, EventType.REMOVE]), "platform": dice.choice("ab")}
            named = {"machine": f"m{machine}", "time_us": EPOCH_US + moment_s * SECOND_US, "cpu_capacity": 16.0}
            rows.append({"kind": Kind.MACHINE, **event, **named})
        for task in range(7):
            story = Story().wait(begins_s + dice.randrange(200)).about(task, job=f"j{task % 3}", machine=f"m{machine}")
            seconds = dice.choice([100, 300, 300])
            for _ in range(12_000 // seconds):
                if dice.random() < (0.05 if story.rows else 0.8):
                    story.start(scheduling_class=dice.randrange(4))
                harm = (story.now_us - EPOCH_US) // SECOND_US // 300 - begins_s // 300 in harmful
                cpi = dice.gauss(1, 0.04) * (dice.uniform(1.5, 2.3) if harm and task else 1)
                cpi = dice.choices([cpi, None, 1e9], [30, 2, 1])[0]
                story.use(cpu=dice.random() + 4 * (harm and not task), seconds=seconds, cpi=cpi, mai=0.01)
                if dice.random() < 0.03:
                    story.event(dice.choice(ENDS)).wait(dice.choice([0, 40, 700, 700, 2 * 86400]))
            rows += story.rows
    story = Story()
    story.rows = sorted(rows, key=lambda row: row["time_us"] + (dice.random() < 0.03) * 400 * SECOND_US)
    return Router().route(story.table())


def play(records, model, frame_rows=10**6, partitions=1, restore=False, end_us=EPOCH_US + 99 * DAY_US):
    states, found, clock_us = [Machines() for _ in range(partitions)], [], 0
    for first in range(0, len(records), frame_rows):
        frame = records.slice(first, frame_rows)
        shares = by_machine(frame, partitions, clock_us)
        clock_us = max([clock_us, *frame["time_us"].filter(moves_clock(frame)).to_pylist()])
        found += [step(state, share, clock_us, model, POLICY) for state, share in zip(states, shares, strict=True)]
        if restore:
            held = {number: ClusterState(machines=state) for number, state in enumerate(states)}
            states = [each.machines for each in checkpoint.load(b"".join(checkpoint.dump(held))).values()]
    found += [step(state, records[:0], end_us, model, POLICY) for state in states]
    tables = {name: pa.concat_tables(getattr(each, name) for each in found) for name in ("windows", "examples")}
    return tables | {"alerts": [alert for each in found for alert in each.alerts], "states": states}


def canonical(found, until_us=2**62):
    """Texts, since NaN equals nothing."""
    rows = [*found["windows"].to_pylist(), *found["examples"].to_pylist(), *map(vars, found["alerts"])]
    return sorted(repr(row) for row in rows if row["time_us"] < until_us)


@cache
def model():
    """The starter, with norms for some of the jobs."""
    norms = Model().norms.fit(readings(play(cluster(0), Model())["examples"]))
    return replace(Model.starter(), norms=replace(norms, rows=norms.rows[::2], sampling=2))


@cache
def whole(seed):
    return play(cluster(seed), model())


def test_the_random_clusters_reach_every_finding_and_leave_nothing_behind():
    assert len(model().norms.rows) and all(len(whole(seed)["examples"]) for seed in SEEDS)
    alerts = [alert for seed in SEEDS for alert in whole(seed)["alerts"]]
    assert {alert.change for alert in alerts} == {"opened", "worsened", "resolved"}
    opened, resolved = (sorted(a.id for a in alerts if a.change == change) for change in ("opened", "resolved"))
    assert opened == resolved
    assert not any(len(whole(seed)["states"][0].tenants) for seed in SEEDS)


@pytest.mark.parametrize(
    ("seed", "frame_rows", "partitions", "restore"), [(0, 3, 1, False), (1, 90, 4, False), (2, 41, 2, True)]
)
def test_frames_partitions_and_checkpoints_change_nothing(seed, frame_rows, partitions, restore):
    assert canonical(play(cluster(seed), model(), frame_rows, partitions, restore)) == canonical(whole(seed))


@pytest.mark.parametrize("seed", SEEDS)
def test_cutting_the_trace_short_changes_nothing_earlier(seed):
    short = cluster(seed)[: len(cluster(seed)) * (seed + 1) // 5]
    cut_us = int(np.max(short["time_us"].filter(moves_clock(short))))
    assert canonical(play(short, model(), end_us=cut_us)) == canonical(whole(seed), cut_us) != []


def test_no_arrays_give_a_fresh_state():
    assert len(Machines.from_arrays({}).tenants) == 0
