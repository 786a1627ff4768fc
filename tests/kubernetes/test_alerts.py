"""From pods to alerts, through the step, with no waiting."""

import random

import pytest

from models.file import Model
from records.schema import SECOND_US
from tests.kubernetes.kubelet import MIB, container
from tests.kubernetes.stage import Stage

LIMIT = 512 * MIB


def changes(stage, model=None):
    return [(change.kind, change.subject, change.change) for change in stage.alerts(model)]


def crash(stage, pod, times):
    for _ in range(times):
        pod.start()
        stage.wait(2)
        pod.exit(1).back_off()
        stage.wait(10)


def test_the_third_failure_alerts_and_recovery_resolves():
    stage = Stage()
    pod = stage.pod("web-1")
    crash(stage, pod, 2)
    assert changes(stage) == []
    crash(stage, pod, 1)
    assert changes(stage) == [("crash_loop", "shop/deployment/web", "opened")]
    crash(stage, pod, 3)
    pod.start()
    assert [change for *_, change in changes(stage.wait(32 * 60))] == ["opened", "resolved"]


@pytest.mark.parametrize("kind", ["Job", "CronJob"])
def test_a_job_whose_pods_are_replaced_is_in_a_loop(kind):
    stage = Stage()
    for number in range(3):
        assert not number or changes(stage) == []
        stage.pod(f"etl-{number}", kind, "etl", restartPolicy="Never").start().exit(1, phase="Failed")
        stage.wait(0 if kind == "Job" else 620).wait(0 if kind == "Job" else 280)
    assert changes(stage) == [("crash_loop", f"shop/{kind.lower()}/etl", "opened")]


def test_a_pod_that_is_made_again_within_the_second_can_still_alert():
    stage = Stage()
    stage.delete(stage.pod("solo", "Pod", "solo").start())
    assert stage.wait(0).job_events()[-1] == "kill"
    crash(stage, stage.pod("solo", "Pod", "solo"), 3)
    assert changes(stage) == [("crash_loop", "shop/pod/solo", "opened")]


def test_rollouts_raise_nothing():
    stage, model = Stage(), Model.starter()
    pods = [stage.pod(f"web-0-{number}").start() for number in range(5)]
    for revision in range(1, 6):
        for number, old in enumerate(pods):
            pods[number] = stage.pod(f"web-{revision}-{number}").start()
            old.terminate()
            stage.wait(30).delete(old.exit(137 if number % 2 else 143, phase="Failed"))
    assert changes(stage.wait(600), model) == []


def test_the_first_start_alerts_on_present_loops_and_not_on_past_ones():
    stage = Stage()
    stage.watching = False
    recovered, looping = stage.pod("old-1", workload="old"), stage.pod("web-1")
    crash(stage, recovered, 9)
    recovered.start()
    for number in range(6):
        stage.pod(f"etl-{number}", "Job", "etl", restartPolicy="Never").start().exit(1, phase="Failed")
    crash(stage.wait(1800), looping, 40)
    stage.begin()
    assert changes(stage.wait(300), Model.starter()) == [("crash_loop", "shop/deployment/web", "opened")]
    evidence = stage.alerts()[0].evidence
    assert (evidence["last_reason"], evidence["last_exit_code"]) == ("Error", 1)


def test_a_pod_that_is_labelled_into_the_scope_brings_no_loop_of_its_old_restarts():
    stage = Stage()
    pod = stage.pod("db-0", "StatefulSet").start()
    for _ in range(5):
        stage.wait(86_400)
        pod.exit(1).start()
    stage.wait(86_400).see(pod, "DELETED")
    stage.wait(60).see(pod, "ADDED")
    assert changes(stage.wait(60)) == []


def test_stuck_pods_make_one_alert_with_the_reason():
    stage = Stage()
    pods = [stage.pod(f"web-{number}").wait("CreateContainerConfigError") for number in range(3)]
    stage.wait(1).wait(60)
    for pod in pods:
        pod.start()
    opened, resolved = stage.wait(120).alerts()
    assert (opened.kind, opened.tasks, resolved.change) == ("stuck_pending", 3, "resolved")
    assert "CreateContainerConfigError" in opened.summary


def use(stage, pod, share_at, minutes, seed=0):
    """Each sample is 5 to 25 s old, and a little noisy. Returns the minute of the OOM kill, if there is one."""
    chance = random.Random(seed)
    for minute in range(1, minutes + 1):
        if share_at(minute) >= 1:
            return minute
        age_s = chance.uniform(5, 25)
        memory = LIMIT * (share_at(minute - age_s / 60) + chance.gauss(0, 0.001))
        stage.wait(60).measure(pod.sample(memory, stage.now_s - age_s))
    return None


@pytest.mark.parametrize(("minutes", "notice_minutes"), [(15, 3), (30, 10), (120, 15), (480, 0)])
def test_a_leak_is_announced_before_its_kill(minutes, notice_minutes):
    stage = Stage()
    killed = use(stage, stage.pod("web-1").start(), lambda minute: 0.3 + 0.7 * minute / minutes, minutes + 1)
    first = stage.alerts(Model.starter())[0]
    assert (first.kind, first.change) == ("memory_exhaustion", "opened")
    assert killed - (first.time_us / SECOND_US - stage.since_s) / 60 >= notice_minutes


def test_steady_warming_and_unlimited_containers_raise_nothing():
    stage = Stage()
    shapes = {
        "steady": lambda minute: 0.92,
        "warming": lambda minute: 0.85 - 0.65 * 0.7**minute,
        "slowly-warming": lambda minute: 0.85 - 0.65 * 0.93**minute,
        "collecting": lambda minute: 0.6 + 0.05 * (minute % 5),
    }
    for name, share_at in shapes.items():
        use(stage, stage.pod(name, workload=name).start(), share_at, 90)
    unlimited = stage.pod("unlimited", containers=[container(resources={"requests": {"memory": "400Mi"}})]).start()
    use(stage, unlimited, lambda minute: 0.2 + 0.02 * minute, 39)
    assert changes(stage, Model.starter()) == []
