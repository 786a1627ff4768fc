"""When alerts open, worsen and resolve, and what they say."""

import json

import pytest

from models.file import Model
from records.codes import EventType, Tier
from records.policy import Policy, Rule
from records.schema import MINUTE_US
from tests.story import Story


def changes(story, model=None, policy=None):
    return [(alert.kind, alert.subject, alert.change) for alert in story.play(model, policy).alerts]


def doomed(story, job, tasks=60, running=10):
    """A job whose tasks fail one after another, each once, and some of which are left running."""
    for task in range(tasks):
        story.start(task, job=job).wait(1).fail()
    for task in range(tasks, tasks + running):
        story.start(task)
    return story


def leak(story, seconds=300, step=0.02, until=0.98):
    story.start()
    for window in range(round((until - 0.4) / step)):
        story.use(0.4 + step * window, seconds=seconds)
    return story


def test_a_crash_loop_opens_at_the_third_failure_and_resolves_after_recovery():
    story = Story().crash(3, reason="OOMKilled", exit_code=137)
    third_us = story.rows[-1]["time_us"]
    opened, resolved = story.crash(5).start().wait(hours=2).play(Model.starter()).alerts
    assert (opened.kind, opened.job, opened.owner, opened.time_us) == ("crash_loop", "web", "ana", third_us)
    assert "1 task of job web is in a crash loop: 3 failures so far (last: OOMKilled, exit code 137)" in opened.summary
    assert opened.evidence["wasted_cpu_hours"] == pytest.approx(2 * 60 / 3600, rel=1e-3)
    assert (resolved.change, resolved.id) == ("resolved", opened.id)
    assert 30 * MINUTE_US < resolved.time_us - story.rows[-2]["time_us"] <= 31 * MINUTE_US


@pytest.mark.parametrize("restarts", [1, 2])
def test_a_restart_or_two_is_no_alert(restarts):
    story = Story().start("1").start("2").crash(restarts, "0").start()
    for _ in range(12):
        story.use()
    assert changes(story, Model.starter()) == []


def test_evictions_kills_and_rare_failures_are_no_loop():
    story = Story()
    for outcome in [EventType.EVICT, EventType.KILL] * 4:
        story.start().wait(20).event(outcome)
    assert changes(story.crash(5, seconds=3 * 3600)) == []


def test_a_slow_loop_does_not_flap():
    assert changes(Story().crash(9, seconds=45 * 60)) == [("crash_loop", "web", "opened")]


def test_a_loop_is_sent_again_when_it_is_ten_times_worse():
    alerts = Story().crash(100).play().alerts
    assert [alert.change for alert in alerts] == ["opened", "worsened"]
    assert 30 <= alerts[1].evidence["failures"] <= 33


def test_the_end_of_a_job_resolves_its_alert_for_good():
    story = Story().crash(3).start().job(EventType.KILL).wait(1).fail().wait(hours=1)
    _, resolved = story.play().alerts
    assert (resolved.time_us, resolved.evidence["resolution"]) == (story.rows[-2]["time_us"], "Job web has ended.")


def test_a_task_is_flagged_as_a_killer_once_and_early():
    (flag,) = Story().crash(30).play(Model.starter()).killers.to_pylist()
    assert (flag["job"], flag["task"]) == ("web", "0")
    assert flag["failures"] == 4
    assert Story().crash(30).play(policy=Policy(killer_failures=20)).killers["failures"].to_pylist() == [20]


def test_a_long_run_that_was_evicted_does_not_make_a_killer():
    story = Story().crash(3).start().wait(minutes=20).event(EventType.EVICT).wait(1).start()
    assert story.play(Model.starter()).killers.num_rows == 0


def test_failure_risk_says_which_job_how_many_tasks_and_why():
    story = doomed(Story(), "etl").wait(minutes=5)
    for task in range(60, 70):
        story.finish(task)
    opened, resolved = story.wait(hours=1).play(Model.starter()).alerts
    assert (opened.kind, opened.severity, opened.tasks) == ("failure_risk", "warning", 10)
    assert opened.summary.startswith("10 tasks of job etl are likely to fail")
    assert "100% of the job's latest runs failed" in opened.summary
    assert opened.evidence["similar_runs"][0]["fail"] > 0
    assert json.loads(json.dumps(opened.evidence, allow_nan=False)) == opened.evidence
    assert resolved.change == "resolved"


def test_a_job_in_a_crash_loop_does_not_also_page_as_failure_risk():
    story = doomed(Story(), "etl").crash(40, "0").wait(hours=8)
    assert {kind for kind, _, _ in changes(story, Model.starter())} == {"crash_loop"}


def test_a_burst_across_one_owners_jobs_is_one_alert():
    story = Story()
    for job in range(30):
        doomed(story, f"sweep-{job}", tasks=20, running=2)
    alerts = story.wait(hours=8).play(Model.starter()).alerts
    opened = [alert for alert in alerts if alert.change == "opened"]
    assert [(alert.subject_type, alert.subject) for alert in opened] == [("owner", "ana")]
    assert alerts[-1].change == "resolved"


@pytest.mark.parametrize("seconds", [60, 300])
def test_a_leak_is_announced_with_the_time_left(seconds):
    story = leak(Story(), seconds)
    results = story.play(Model.starter())
    opened = results.alerts[0]
    assert {alert.kind for alert in results.alerts} == {"memory_exhaustion"}
    full_us = story.now_us + 2 * seconds * 1_000_000
    assert opened.evidence["minutes_left"] == pytest.approx((full_us - opened.time_us) / MINUTE_US, rel=0.3)
    assert results.alerts[-1].severity == "critical"
    assert results.records["risk"][-1].as_py() >= 0.8


def test_a_task_that_sits_near_its_limit_is_left_alone():
    story = Story().start()
    for window in range(30):
        story.use(0.97 + 0.002 * (window % 3))
    assert changes(story, Model.starter()) == []


def test_the_limit_is_the_one_that_kills():
    story = leak(Story().event(EventType.SUBMIT, memory_limit=8.0))
    assert changes(story, Model.starter()) == []


@pytest.mark.parametrize(
    ("rules", "opens"),
    [
        ([Rule(job="web", mute=("crash_loop",))], False),
        ([Rule(job="other", mute=("crash_loop",))], True),
        ([Rule(owner="ana", mute=("failure_risk",))], True),
        ([Rule(tier="batch", loop_failures=6)], False),
        ([Rule(tier="batch", owner="bo", loop_failures=6)], True),
        ([Rule(owner="ana", mute=("crash_loop",)), Rule(job="web", mute=())], True),
    ],
)
def test_rules_set_thresholds_and_mutes(rules, opens):
    story = Story().event(EventType.SUBMIT, tier=Tier.BATCH).crash(5)
    assert bool(changes(story, policy=Policy(rules=tuple(rules)))) == opens


@pytest.mark.parametrize(("seconds", "hours"), [(300, 24), (60, 3), (15, 1)])
def test_a_slow_leak_or_short_windows_still_give_a_quarter_of_an_hour(seconds, hours):
    story, count = Story().start(), hours * 3600 // seconds
    for number in range(count):
        story.use(memory=0.3 + 0.7 * number / count, seconds=seconds)
    opened = story.play(Model.starter()).alerts[0]
    assert opened.kind == "memory_exhaustion"
    assert story.now_us - opened.time_us >= 15 * MINUTE_US


def test_a_less_urgent_sibling_does_not_hide_a_critical_leak():
    story = Story().start("0").start("1")
    for number in range(16):
        story.about("0").use(memory=0.5 + 0.03 * number).about("1").used(memory=0.41 + 0.03 * number)
    assert story.play(Model.starter()).alerts[-1].severity == "critical"


def test_a_siblings_failure_does_not_lower_a_leaking_tasks_risk():
    story = leak(Story().start("sibling").about("0"), 300).fail("sibling")
    assert min(story.play(Model.starter()).rescores["risk"].to_pylist()) >= 0.8


def test_a_job_that_is_submitted_again_can_alert_again():
    story = Story().job(EventType.SCHEDULE).wait(1).job(EventType.FINISH).wait(1).job(EventType.SUBMIT).crash(5)
    assert [alert.kind for alert in story.play().alerts] == ["crash_loop"]


def test_a_task_of_a_killed_job_does_not_count_in_its_next_alert():
    story = leak(Story().job(EventType.SCHEDULE).about("old"), until=0.96)
    story = leak(story.wait(1).job(EventType.KILL).wait(1).job(EventType.SCHEDULE).about("new"), until=0.96)
    assert [alert.tasks for alert in story.play(Model.starter()).alerts if alert.change == "opened"] == [1, 1]
