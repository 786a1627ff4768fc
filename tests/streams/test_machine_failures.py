import random
from itertools import pairwise

import numpy as np
import pytest

from records.codes import EventType, Kind
from records.placement import by_machine
from records.policy import Policy, Rule
from records.schema import HOUR_US
from replay.routing import Router
from streams.detectors import Sight
from streams.detectors.machine_failures import MachineFailures
from tests.story import Story

MACHINES = 200


def cluster():
    story = Story()
    added = {"kind": Kind.MACHINE, "time_us": story.now_us, "type": EventType.ADD}
    story.rows += [added | {"machine": f"m{number}"} for number in range(MACHINES)]
    return story


def fail(story, owner, machine):
    return story.about(job=f"{owner}-job", owner=owner, machine=machine).start().wait(1).fail(reason="Error")


def alerts(story, policy=None):
    return [alert for alert in story.play(policy=policy).alerts if alert.kind == "machine_failures"]


def test_unrelated_failures_on_one_machine_open_one_alert_which_resolves():
    story = cluster()
    for owner in "abcde":
        fail(story, owner, "m7").wait(minutes=3)
    opened, resolved = alerts(story.wait(hours=2))
    assert (opened.subject_type, opened.subject, resolved.change) == ("machine", "m7", "resolved")
    assert (opened.evidence["owners"], opened.evidence["sample_jobs"]) == (3, ["c-job", "b-job", "a-job"])
    assert alerts(story, Policy(rules=(Rule(mute=("machine_failures",)),))) == []


def test_a_silent_source_is_no_recovery():
    story, detector = cluster(), MachineFailures()
    for owner in "abc":
        fail(story, owner, "m7")
    records, now_us = Router().route(story.table()), story.wait(minutes=2).now_us
    assert [alert.change for alert in detector.observe(Sight(records, records, now_us, Policy()))] == ["opened"]
    nothing = records[:0]
    assert detector.observe(Sight(nothing, nothing, now_us + 5 * HOUR_US, Policy(), gap_us=5 * HOUR_US)) == []
    assert len(detector.observe(Sight(nothing, nothing, now_us + 6 * HOUR_US, Policy()))) == 1


def test_machines_that_are_reported_late_do_not_change_what_was_judged_before():
    story = Story()
    for owner in "abc":
        fail(story, owner, "m7")
    story.wait(minutes=5).start()
    story.rows += [row | {"late": True} for row in cluster().rows]
    assert alerts(story) == []
    assert len(alerts(fail(story, "d", "m7").wait(minutes=2))) == 1


def test_googles_dedicated_machines_are_not_one_bad_machine():
    story = cluster()
    for owner in "abcde":
        fail(story, owner, "-1")
    assert alerts(story.wait(minutes=2)) == []


def test_one_owner_failing_often_is_no_sign_of_a_bad_machine():
    story = cluster()
    for job in range(20):
        story.about(job=f"job{job}", machine="m7").crash(3)
    assert alerts(story.wait(minutes=5)) == []


@pytest.mark.parametrize("storms", [1, 4])
def test_a_storm_sets_it_off_nowhere_and_hides_no_bad_machine(storms):
    story = cluster()
    everywhere = [(owner, number) for owner in range(storms) for number in range(MACHINES)] * 2
    for owner, number in random.Random(0).sample(everywhere, len(everywhere)):
        fail(story, f"storm{owner}", f"m{number}")
    assert alerts(story.wait(minutes=2)) == []
    for owner in "abc":
        fail(story, owner, "m7")
    assert [alert.subject for alert in alerts(story.wait(minutes=2))] == ["m7"]


def test_failures_that_are_as_common_elsewhere_raise_nothing():
    story, chance = cluster(), random.Random(0)
    for owner in range(400):
        fail(story, f"user{owner}", f"m{chance.randrange(MACHINES)}").wait(4)
    assert alerts(story.wait(minutes=5)) == []


@pytest.mark.parametrize("seed", range(4))
def test_frames_partitions_and_checkpoints_change_nothing(seed):
    story, chance = cluster(), random.Random(seed)
    for _ in range(300):
        machine = f"m{chance.choice([chance.randrange(MACHINES)] * 3 + [chance.randrange(3)])}"
        fail(story, f"user{chance.randrange(60)}", machine).wait(chance.choice([0, 9, 29, 59, 59, 400]))
        if chance.random() < 0.2:
            story.rows.append(story.rows[0] | {"time_us": story.now_us, "machine": machine, "type": EventType.REMOVE})
    expected, records = alerts(story), Router().route(story.table())
    detectors, found = [MachineFailures() for _ in range(3)], []
    cuts = [0, *sorted(chance.sample(range(MACHINES + 1, len(records)), 80)), len(records)]
    for first, last in pairwise(cuts):
        frame = records[first:last]
        clock_us = story.now_us if last == len(records) else int(np.max(frame["time_us"]))
        for partition, narrow in enumerate(by_machine(frame, len(detectors))):
            found += detectors[partition].observe(Sight(frame[:0], narrow, clock_us, Policy()))
            detectors[partition] = MachineFailures.from_bytes(detectors[partition].to_bytes())
    assert len(expected) >= 2
    assert sorted(found, key=lambda a: (a.time_us, a.id)) == sorted(expected, key=lambda a: (a.time_us, a.id))
