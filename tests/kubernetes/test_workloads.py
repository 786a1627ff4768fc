"""Which workload a pod belongs to, whose place it takes, and when a workload ends."""

from types import SimpleNamespace

import msgspec
import pytest

from replay.collectors.kubernetes import objects, owners
from replay.collectors.kubernetes.api import ApiError
from replay.collectors.kubernetes.owners import Owners, workload_of


@pytest.mark.parametrize(
    ("references", "job"),
    [
        ([{"kind": "StatefulSet", "name": "db"}], "shop/statefulset/db"),
        (
            [{"kind": "Job", "name": "etl"}, {"kind": "Workflow", "name": "night", "controller": True}],
            "shop/workflow/night",
        ),
        ([{"kind": "ConfigMap", "name": "anchor"}], "shop/pod/a"),
    ],
)
def test_an_owner_need_not_be_marked_as_the_controller(references, job):
    metadata = {"name": "a", "namespace": "shop", "ownerReferences": references}
    assert workload_of(msgspec.convert(metadata, objects.Metadata)).job == job


def test_a_moments_refusal_does_not_hide_cronjobs_for_ever(monkeypatch):
    def owned_by(kind, name):
        return objects.Metadata(namespace="shop", owner_references=(objects.Owner(kind, name, controller=True),))

    def get(collection, name):
        if name == "backup-1":
            raise ApiError("The server has just started.", 403)
        return objects.Object(owned_by("CronJob", "backup"))

    monkeypatch.setattr(owners, "FORBIDDEN_FOR_S", 0)
    found = Owners(SimpleNamespace(get=get), None)
    jobs = [found.workload(owned_by("Job", name)).job for name in ("backup-1", "backup-2")]
    assert jobs == ["shop/job/backup-1", "shop/cronjob/backup"]


@pytest.mark.parametrize(
    ("kind", "priority", "qos", "tier"),
    [
        ("DaemonSet", 2_000_001_000, "BestEffort", "monitoring"),
        ("Deployment", -10, "Guaranteed", "free"),
        ("CronJob", 1000, "Guaranteed", "batch"),
        ("Deployment", 0, "BestEffort", "mid"),
        ("Deployment", 1000, "BestEffort", "production"),
        ("StatefulSet", 0, "Burstable", "production"),
    ],
)
def test_tiers(stage, kind, priority, qos, tier):
    stage.watching = False
    pod = stage.pod("a", kind, priority=priority)
    stage.watching = True
    pod.update(qosClass=qos)
    assert [event.tier for event in stage.records] == [tier, tier]


def test_each_new_pod_takes_the_place_of_one_that_went(stage):
    first, second = stage.pod("web-a").start(), stage.pod("web-b").start()
    first.terminate()
    stage.pod("web-c")
    stage.delete(first.exit(143))
    stage.pod("web-d")
    stage.delete(second)
    stage.restart()
    stage.pod("web-e")
    assert [event.replaces for event in stage.events("submit")] == [None, None, "web-a/app", None, "web-b/app"]


def test_a_statefulsets_pod_is_the_same_task_even_if_its_deletion_was_missed(stage):
    pod = stage.pod("db-0", "StatefulSet").start().exit(1).start()
    stage.wait(50).watching = False
    stage.delete(pod)
    stage.pod("db-0", "StatefulSet").start()
    stage.wait(500).relist()
    told = [(event.type, round(event.time - stage.since_s)) for event in stage.events()[-3:]]
    assert told == [("kill", 50), ("submit", 50), ("schedule", 50)]
    assert {(event.task, event.replaces) for event in stage.events()} == {("db-0/app", None)}


def test_a_workload_ends_when_no_pod_follows_and_begins_again_with_the_next(stage):
    stage.pod("night-1", "CronJob", restartPolicy="Never").start().exit(1, phase="Failed")
    stage.wait(360)
    stage.pod("night-2", "CronJob", restartPolicy="Never").start().exit(0, phase="Succeeded")
    assert stage.wait(1).job_events() == ["submit", "schedule"]
    stage.restart()
    stage.wait(60).wait(86_400)
    pod = stage.pod("night-3", "CronJob", restartPolicy="OnFailure").start().exit(1).back_off()
    stage.delete(pod.terminate())
    assert stage.wait(600).job_events() == ["submit", "schedule", "finish", "submit", "schedule", "fail"]
    for pod in list(stage.existing.values()):
        stage.delete(pod)
    assert stage.wait(3601).memory == {}
