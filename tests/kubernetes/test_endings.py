"""How a container's run is judged to have ended."""

import pytest

from tests.kubernetes.kubelet import container
from tests.kubernetes.stage import ENDS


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
