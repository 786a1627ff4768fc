"""When tasks that cannot start raise an alert, and the labels that alerts carry."""

import json
import random

import pytest

from models.file import Model
from records.codes import EventType, Tier
from records.frames import NO_RECORDS
from records.policy import Policy, Rule
from records.schema import MINUTE_US, SECOND_US
from replay.routing import Router
from streams.cluster import ClusterState
from streams.detectors import Sight
from streams.step import step
from streams.worker import checkpoint
from tests.story import Story


def stuck(story, task=None, reason="ImagePullBackOff", **fields):
    return story.event(EventType.UPDATE_PENDING, task, reason=reason, **fields)


def changes(story, policy=None):
    return [(alert.subject, alert.change) for alert in story.play(policy=policy).alerts]


def labelled(story, job, **labels):
    return story.job(EventType.SUBMIT, job, labels=json.dumps(labels))


@pytest.mark.parametrize(
    ("reason", "advice"),
    [
        ('ImagePullBackOff: Back-off pulling image "web:nope"', "pull secret"),
        ("CreateContainerConfigError", "ConfigMaps"),
        ("Unschedulable: 0/3 nodes are available", "requests"),
        ("Mystery", "Remove that cause"),
    ],
)
def test_it_opens_in_seconds_and_says_what_to_do(reason, advice):
    story = stuck(Story(), reason=reason).wait(3)
    (alert,) = story.play().alerts
    assert (alert.kind, alert.job, alert.owner, alert.time_us) == ("stuck_pending", "web", "ana", story.now_us)
    assert alert.summary.startswith(f"1 task of job web cannot start ({reason}).")
    assert advice in alert.summary
    assert alert.evidence["last_reason"] == reason


def test_tasks_that_are_stuck_together_are_counted_and_a_moments_trouble_is_no_alert():
    story = stuck(Story(), "0", job="brief").wait(1).start("0")
    began_us = story.now_us
    for task in range(4):
        stuck(story, task, job="web").wait(task % 2)
    (alert,) = story.wait(minutes=5).play().alerts
    assert (alert.job, alert.tasks, alert.time_us) == ("web", 4, began_us + 3 * SECOND_US)


def test_an_update_with_no_reason_is_no_alert():
    assert changes(stuck(Story(), reason=None).fail(reason="Error")) == []


def test_a_job_has_one_alert_until_its_last_task_has_started():
    story = Story()
    for task in range(12):
        stuck(story, task).wait(5)
    for task in range(12):
        story.wait(hours=1).start(task)
    started_us = story.now_us
    opened, worsened, resolved = story.wait(minutes=5).play().alerts
    assert (opened.tasks, worsened.tasks, resolved.time_us) == (1, 10, started_us + MINUTE_US)


def test_it_does_not_flap_while_replacements_are_stuck_too():
    story = Story()
    for pod in range(5):
        stuck(story, pod, "Unschedulable").wait(minutes=20).event(EventType.KILL).event(EventType.SUBMIT, pod + 1)
        story.wait(minutes=6)
    assert changes(story) == [("web", "opened")]
    assert changes(story.start().wait(minutes=5)) == [("web", "opened"), ("web", "resolved")]


def test_the_end_of_the_job_resolves_it_and_news_of_others_does_not():
    story = stuck(Story(), "0").wait(5).start("1").start("0", job="other").job(EventType.KILL).wait(hours=9)
    assert changes(story) == [("web", "opened")]
    assert story.job(EventType.KILL, "web").play().alerts[1].evidence["resolution"] == "Job web has ended."


def test_the_last_window_of_an_earlier_run_clears_nothing():
    story = stuck(Story().start().wait(30).fail()).use(seconds=1).wait(hours=1)
    story.rows[-1]["start_us"] -= 30_000_000
    assert changes(story) == [("web", "opened")]


@pytest.mark.parametrize("match", [{"job": "web"}, {"owner": "ana"}, {"tier": "free"}])
def test_a_mute_applies_although_the_record_names_only_the_job(match):
    story = stuck(Story().job(EventType.SUBMIT, tier=Tier.FREE), owner=None).wait(5)
    assert changes(story, Policy(rules=(Rule(**match, mute=("stuck_pending",)),))) == []
    assert story.play().alerts[0].owner == "ana"


def test_an_alert_keeps_the_labels_that_its_job_had_when_it_opened():
    story = labelled(Story(), "web", team="old").wait(hours=2)
    labelled(story, "web", team="pay\0", namespace="shop").wait(hours=2).crash(3)
    labelled(story, "web", team="new").crash(40).wait(hours=2)
    assert [alert.labels for alert in story.play().alerts] == [{"namespace": "shop", "team": "pay"}] * 3


def test_an_owners_alert_has_the_labels_that_its_jobs_share():
    story = Story()
    for job in range(5):
        labelled(story, f"sweep-{job}", account="physics", name=f"sweep-{job}")
        for task in range(20):
            story.start(task).wait(1).fail()
        story.start(20)
    alerts = [alert for alert in story.wait(minutes=5).play(Model.starter()).alerts if alert.subject_type == "owner"]
    assert [alert.labels for alert in alerts] == [{"account": "physics"}]


def in_frames(story, rows):
    records, held, alerts = Router().route(story.table()), ClusterState(), []
    for part in [*(records[first : first + rows] for first in range(0, len(records), rows)), NO_RECORDS]:
        clock_us = part["time_us"][-1].as_py() if len(part) else story.now_us
        found = step(held.state, part, clock_us, None, Policy()).alerts
        found += held.detectors.observe(Sight(part, NO_RECORDS, clock_us, Policy(), held.state.recall))
        alerts += held.labels.attach(found, part, held.state)
        held = checkpoint.load(b"".join(checkpoint.dump({1: held})))[1]
    return sorted(alerts, key=repr), held


def test_frame_ends_and_checkpoints_change_no_alert_and_no_label_and_nothing_is_left_behind():
    chance, story = random.Random(0), Story()
    for number in range(200):
        story.about(chance.randrange(2), job=f"job-{chance.randrange(3)}").wait(chance.choice([1, 50, 700]))
        job = story._named["job"]
        acts = [stuck, stuck, Story.start, Story.finish, lambda story: story.crash(1)]
        acts += [lambda story, job=job, number=number: labelled(story, job, version=str(number))]
        chance.choice(acts if number % 20 else [lambda story: story.job(EventType.KILL)])(story)
    whole, _ = in_frames(story.wait(hours=24 * 31), 10_000)
    assert len({alert.labels.get("version") for alert in whole}) > 5
    for rows in (3, 41):
        alerts, held = in_frames(story, rows)
        assert alerts == whole
        assert (len(held.labels.events), held.labels.of_alerts, held.detectors.each["stuck_pending"].jobs) == (
            0,
            {},
            {},
        )
