"""When a pod counts as unable to start."""

from tests.kubernetes.kubelet import container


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
