"""The ids, amounts and usage that a pod's records carry."""

import json
from datetime import datetime

import msgspec
import pytest

from records.public import JobEvent
from replay.collectors.kubernetes import objects
from replay.collectors.kubernetes.owners import workload_of
from tests.kubernetes.kubelet import MIB, container
from tests.kubernetes.stage import Stage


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


def test_a_resize_is_told_and_no_limit_is_not_the_request(stage):
    pod = stage.pod("web-1", containers=[container(resources={"requests": {"memory": "1e9"}})]).start()
    pod.of()["resources"] = {"requests": {"memory": "1G"}, "limits": {"memory": "1.5Gi"}}
    pod.update()
    told = [(event.type, event.memory_request, event.memory_limit) for event in stage.events()[1:]]
    assert told == [("schedule", 1e9, 0), ("update_running", 1e9, 1536 * MIB)]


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
