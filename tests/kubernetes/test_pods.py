"""What pods' statuses turn into."""

import json
import random
from collections import Counter, defaultdict
from datetime import datetime
from itertools import pairwise
from types import SimpleNamespace

import msgspec
import pytest

from records.public import JobEvent
from replay.collectors.kubernetes import objects, owners
from replay.collectors.kubernetes.api import ApiError
from replay.collectors.kubernetes.owners import Owners, workload_of
from tests.kubernetes.kubelet import MIB, container, stamp
from tests.kubernetes.stage import ENDS, Stage


@pytest.fixture
def stage():
    return Stage()


def test_a_run_has_its_ids_and_amounts():
    stage = Stage(labels=["team", "absent"])
    pod = stage.pod("web-1", labels={"team": "checkout", "other": "x"}).start()
    stage.wait(20)
    pod.exit(137, "OOMKilled").back_off()
    _, start, end = stage.events()
    assert (start.job, start.task, start.owner, start.machine) == ("shop/deployment/web", "web-1/app", "shop", "node-1")
    assert (start.cpu_request, start.cpu_limit) == (0.25, 1)
    assert (start.memory_request, start.memory_limit) == (256 * MIB, 512 * MIB)
    assert (end.type, end.reason, end.exit_code, round(end.time - start.time)) == ("fail", "OOMKilled", 137, 20)
    job = stage.events(kind=JobEvent)[0]
    assert job.labels == {"team": "checkout", "namespace": "shop", "workload": "web", "workload_kind": "Deployment"}
    assert job.program == "registry.test:5000/shop/app"


@pytest.mark.parametrize(
    ("story", "ending"),
    [
        (lambda pod: pod.exit(0, phase="Succeeded"), ("finish", "Completed", 0)),
        (lambda pod: pod.exit(137), ("fail", "Error", 137)),
        (lambda pod: pod.exit(143), ("fail", "Error", 143)),
        (lambda pod: pod.exit(255, "Unknown"), ("lost", "Unknown", 255)),
        (lambda pod: pod.lose(), ("lost", "ContainerStatusUnknown", None)),
        (lambda pod: pod.terminate().exit(143, phase="Failed"), ("kill", "Deleted", 143)),
        (lambda pod: pod.terminate().exit(1), ("kill", "Deleted", 1)),
        (lambda pod: pod.terminate().exit(0, phase="Succeeded"), ("kill", "Deleted", 0)),
        (lambda pod: pod.terminate().lose(), ("kill", "Deleted", None)),
        (lambda pod: pod.terminate().exit(137, "OOMKilled"), ("fail", "OOMKilled", 137)),
        (lambda pod: pod, ("kill", "Deleted", None)),
        (lambda pod: pod.update(phase="Failed", reason="Evicted", containerStatuses=[]), ("evict", "Evicted", None)),
        (lambda pod: pod.lose(phase="Failed", reason="Evicted"), ("evict", "Evicted", None)),
        (lambda pod: pod.terminate("PreemptionByScheduler").exit(143), ("evict", "PreemptionByScheduler", 143)),
        (lambda pod: pod.terminate("EvictionByEvictionAPI"), ("evict", "EvictionByEvictionAPI", None)),
        (lambda pod: pod.condition("DisruptionTarget", "True", "EvictionByEvictionAPI").exit(2), ("fail", "Error", 2)),
        (lambda pod: pod.terminate("DeletionByTaintManager").exit(143), ("evict", "DeletionByTaintManager", 143)),
        (lambda pod: pod.terminate("DeletionByPodGC").update(phase="Failed"), ("lost", "DeletionByPodGC", None)),
        (lambda pod: pod.update(phase="Failed", reason="DeadlineExceeded"), ("fail", "DeadlineExceeded", None)),
    ],
)
def test_how_a_run_ends(stage, story, ending):
    pod = stage.pod("web-1").start()
    stage.wait(60)
    story(pod)
    stage.delete(pod)
    assert stage.ends() == [ending]
    assert len(stage.events("schedule")) == 1


def test_an_evicted_container_keeps_its_exit_code(stage):
    pod = stage.pod("web-1").start()
    pod.status |= {"phase": "Failed", "reason": "Evicted"}
    pod.exit(137)
    assert stage.ends() == [("evict", "Evicted", 137)]


def test_a_failure_before_the_deletion_is_a_failure_even_if_both_are_seen_at_once(stage):
    pod = stage.pod("web-1").start()
    stage.watching = False
    pod.exit(1)
    stage.wait(5).watching = True
    pod.terminate()
    assert stage.ends() == [("fail", "Error", 1)]


def test_a_pod_on_a_silent_node_is_lost_although_it_stays(stage):
    pod = stage.pod("web-1").start().terminate("DeletionByTaintManager")
    assert stage.wait(60).ends() == []
    stage.wait(60)
    stage.delete(pod.exit(255, "Unknown"))
    assert stage.ends() == [("lost", "DeletionByTaintManager", None)]


def test_a_deletion_that_is_read_late_keeps_its_time(stage):
    pod = stage.pod("web-1").start()
    stage.wait(100).watching = False
    pod.terminate()
    stage.now_s, stage.watching = stage.now_s + 500, True
    stage.delete(pod)
    assert [event.time - stage.since_s for event in stage.events("kill")] == [130]


def test_a_pod_that_never_ran_has_no_run(stage):
    stage.delete(stage.pod("web-1").wait("ContainerCreating").terminate().lose(phase="Failed"))
    assert [event.type for event in stage.events()] == ["submit", "kill"]


def test_init_containers_are_tasks_and_a_sidecar_does_not_fail_with_its_job(stage):
    inits = [container("setup"), container("proxy", restartPolicy="Always")]
    pod = stage.pod("etl-1", "Job", initContainers=inits, restartPolicy="OnFailure")
    pod.start("setup").exit(2, name="setup").start("setup").exit(0, name="setup")
    pod.start("proxy").start().exit(1, name="proxy").start("proxy").exit(0).exit(143, name="proxy")
    pod.update(phase="Succeeded")
    assert [(event.task, event.type) for event in stage.events(*ENDS)] == [
        ("etl-1/setup", "fail"),
        ("etl-1/setup", "finish"),
        ("etl-1/proxy", "fail"),
        ("etl-1/app", "finish"),
        ("etl-1/proxy", "kill"),
    ]


def test_a_service_that_keeps_exiting_with_0_fails_once_it_is_held_back(stage):
    stage.pod("web-1").start().exit(0).start().exit(0).back_off().start().exit(0)
    assert [end[0] for end in stage.ends()] == ["finish", "finish", "fail"]


def test_a_count_that_runs_ahead_or_begins_again_neither_adds_nor_loses_a_run(stage):
    pod = stage.pod("web-1").start().exit(1).back_off()
    pod.of()["restartCount"] = 1  # the next container exists, but has not started
    pod.wait("").wait("")
    pod.of()["restartCount"] = 0
    stage.wait(10)
    pod.start()
    pod.of()["restartCount"] = 2  # the kubelet counts the loss, and the restart that follows has the same number
    pod.lose().update()
    pod.of()["restartCount"] = 1
    stage.wait(10)
    pod.start().exit(2)
    stage.wait(10)
    pod.status["containerStatuses"] = []  # the node has restarted
    pod.start().exit(3)
    assert [end[2] for end in stage.ends()] == [1, None, 2, 3]
    assert len(stage.events("schedule")) == 4


@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize("times", [False, True])
@pytest.mark.parametrize("ahead", [0, 1])
def test_sparse_statuses_give_one_run_for_each_restart(stage, ids, times, ahead):
    """Ids and times can be missing, the times can disagree, and the count can rise with the end or with the start."""
    pod, last = stage.pod("web-1"), {}

    def write(count, state, number):
        identity = {"containerID": f"c{number}"} if ids else {}
        status = {"name": "app", "restartCount": count, "state": state, "lastState": last, **identity}
        pod.update(containerStatuses=[status]).update()

    for number in range(4):
        write(number, {"running": {"startedAt": stamp(stage.now_s)} if times else {}}, number)
        assert (len(stage.events("schedule")), stage.ends()) == (number + 1, [("fail", "Error", 1)] * number)
        end = {"startedAt": stamp(stage.now_s - 7), "finishedAt": stamp(stage.now_s - 3)} if times else {}
        last = {"terminated": end | {"exitCode": 1} | ({"containerID": f"c{number}"} if ids else {})}
        write(number + ahead, {"waiting": {"reason": "CrashLoopBackOff"}}, number)


def test_a_container_that_runs_again_under_the_same_count_has_a_run(stage):
    pod, status = stage.pod("web-1"), {"name": "app", "restartCount": 1, "lastState": {"terminated": {"exitCode": 1}}}
    for state in ({"waiting": {"reason": "CrashLoopBackOff"}}, {"running": {}}, {"running": {}}):
        pod.update(containerStatuses=[status | {"state": state}])
    assert [event.type for event in stage.events()[1:]] == ["schedule", "fail", "schedule", "fail", "schedule"]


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


def test_a_start_that_the_runtime_dates_in_1970_is_put_at_its_end(stage):
    pod = stage.pod("web-1")
    stage.wait(100).watching = False
    pod.start().of()["state"]["running"]["startedAt"] = stamp(0)
    stage.watching = True
    pod.exit(128, "StartError")
    assert [round(event.time) for event in stage.events("schedule", "fail")] == [stage.now_s] * 2


def test_a_resize_is_told_and_no_limit_is_not_the_request(stage):
    pod = stage.pod("web-1", containers=[container(resources={"requests": {"memory": "1e9"}})]).start()
    pod.of()["resources"] = {"requests": {"memory": "1G"}, "limits": {"memory": "1.5Gi"}}
    pod.update()
    told = [(event.type, event.memory_request, event.memory_limit) for event in stage.events()[1:]]
    assert told == [("schedule", 1e9, 0), ("update_running", 1e9, 1536 * MIB)]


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


def test_a_pod_is_stuck_once_however_its_pulls_alternate(stage):
    pod = stage.pod("web-1").wait("ErrImagePull")
    for reason in ("ImagePullBackOff", "ErrImagePull", "ImagePullBackOff"):
        stage.wait(10)
        pod.wait(reason)
    stage.restart()
    stage.relist()
    stage.wait(10)
    pod.start()
    told = [(event.type, event.reason) for event in stage.events()[1:]]
    assert told == [("update_pending", "ImagePullBackOff"), ("schedule", None)]


def test_a_pod_is_stuck_only_when_it_has_found_no_node_for_long(stage):
    pod = stage.pod("web-1", nodeName=None).condition("PodScheduled", "False", "Unschedulable")
    assert not stage.wait(299).events("update_pending")
    stage.wait(1).wait(100)
    pod.spec["nodeName"] = "node-2"
    pod.condition("PodScheduled", "True", "").wait("ContainerCreating")
    stage.wait(899).wait(1)
    told = [(event.reason, event.time - stage.since_s) for event in stage.events("update_pending")]
    assert told == [("Unschedulable", 300), (None, 400), ("ContainerCreating", 1300)]


def test_a_pod_with_init_containers_is_stuck_only_if_the_first_never_starts(stage):
    for name in ("unmounted", "migrating"):
        pod = stage.pod(name, initContainers=[container("first"), container("second")])
        for waiting in ("first", "second", "app"):
            pod.wait("PodInitializing", waiting)
    pod.start("first")
    told = [(event.task, event.reason) for event in stage.wait(900).events("update_pending")]
    assert told == [("unmounted/first", "ContainerCreating")]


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


def test_samples_are_windows_only_if_they_are_new_and_of_the_present_run(stage):
    pod = stage.pod("web-1").start()
    first = pod.sample(100 * MIB, stage.now_s + 20)
    stage.wait(30).measure(first)
    stage.wait(60).measure(first)
    stage.wait(60).measure(pod.sample(110 * MIB))
    stage.wait(61).measure(pod.sample(120 * MIB))
    before_the_crash = pod.sample(500 * MIB, stage.now_s + 10)
    stage.wait(20)
    pod.exit(137, "OOMKilled").start()
    stage.wait(40).measure(before_the_crash)
    windows = [record for record in stage.records if hasattr(record, "memory_avg")]
    assert [(round(w.start - stage.since_s), w.time - stage.since_s, w.memory_avg / MIB) for w in windows] == [
        (0, 30, 100),
        (90, 150, 110),
        (150, 211, 120),
    ]
    assert windows[0].cpu_avg == 0.12


def test_old_restarts_are_passed_over_at_the_first_start(stage):
    stage.watching = False
    pod = stage.pod("web-1").start()
    for _ in range(50):
        stage.wait(86_400)
        pod.exit(1).start()
    stage.wait(86_400).begin()
    assert [event.type for event in stage.events()] == ["submit", "schedule", "fail", "schedule"]
    assert all(event.before_trace and event.time > stage.now_s - 4000 for event in stage.records)


@pytest.mark.parametrize(
    ("file", "job", "endings"),
    [
        (
            "crash-loop.json",
            "message-pod-crashloop-backoff/pod/init-demo",
            [("fail", "NotSeen: a later run ended with ContainerCannotRun, exit code 127", None)] * 2
            + [("fail", "ContainerCannotRun", 127)],
        ),
        ("oom-killed.json", "message-oomkill-pod/job/oom-kill-job3", [("fail", "OOMKilled", 137)]),
    ],
)
@pytest.mark.parametrize("days_later", [0, 400])
def test_captured_pods(traces, file, job, endings, days_later):
    [captured] = json.loads((traces / "kubernetes" / file).read_text())["items"]
    captured_s = datetime.fromisoformat(captured["metadata"]["managedFields"][-1]["time"]).timestamp()
    stage, pod = Stage(captured_s + 86_400 * days_later), msgspec.convert(captured, objects.Pod)
    for _ in range(2):
        stage.pods.see(pod, workload_of(pod.metadata), stage.now_s)
        stage.send()
    assert stage.ends() == endings
    assert {event.job for event in stage.records} == {job}


@pytest.mark.parametrize("seed", range(40))
def test_restarts_and_relists_neither_lose_nor_repeat_a_run(seed):
    """Every run of a pod that is seen afterwards is told once. Only one that fell between two sights is `NotSeen`."""
    chance, stage, truth, codes = random.Random(seed), Stage(), defaultdict(list), iter(range(200, 9999))
    for step in range(150):
        stage.wait(chance.choice([0, 0, 0, 1, 7, 400]))
        name = f"db-{chance.randrange(3)}"
        pod = stage.existing.get(name) or stage.pod(name, "StatefulSet" if seed % 2 else "Job")
        state, runs = pod.of()["state"], truth[f"{name}/app"]
        if "running" not in state:
            if "terminated" in state and chance.random() < 0.5:
                pod.back_off()
            else:
                pod.start()
                runs.append(None)
        elif stage.watching and chance.random() < 0.15:
            stage.delete(pod.terminate().exit(143))
            runs[-1] = 143
        else:
            runs[-1] = next(codes)
            pod.exit(runs[-1])
        if chance.random() < 0.12 or step == 149:
            stage.watching = chance.random() < 0.5 or step == 149
            if chance.random() < 0.5:
                stage.restart()
            if stage.watching:
                stage.relist()
    for task, runs in truth.items():
        events = [event for event in stage.events("schedule", *ENDS) if event.task == task]
        assert all(earlier.time < later.time for earlier, later in pairwise(events))
        assert [event.type == "schedule" for event in events] == [index % 2 == 0 for index in range(len(events))]
        assert len(events[::2]) == len(runs)
        for end, code in zip(events[1::2], filter(None, runs), strict=True):
            assert (end.type, end.exit_code) in ((("kill" if code == 143 else "fail"), code), ("fail", None))
            assert (end.exit_code is None) == end.reason.startswith("NotSeen")
    assert max(Counter(map(msgspec.json.encode, stage.records)).values()) == 1
