"""Why a run ended: by the container's own doing, or because its pod was stopped."""

from typing import NamedTuple

from replay.collectors.kubernetes.objects import Container, ContainerStatus, Phase, Pod, seconds

SIGNALLED = (137, 143)
"""The exit codes of SIGKILL and SIGTERM, with which pods are stopped. Neither says that memory ran out."""

SKEW_S = 30
"""How far a node's clock may be behind that of the API server."""

MADE_UP = ("ContainerStatusUnknown", "RestartingAllContainers")
"""The kubelet writes such an end, with exit code 137, for a container that it cannot find, even if it never ran."""

FAILURES = ("fail", "lost")

_CAUSES = {"DeadlineExceeded": "fail", "NodeLost": "lost", "DeletionByPodGC": "lost"}
"""Any other cause for which Kubernetes stops a pod is an eviction: pressure, preemption, a drain, a shutdown."""


class Ending(NamedTuple):
    type: str
    reason: str | None
    exit_code: int | None = None


class Stop(NamedTuple):
    """A pod was told to stop. `since_s` is None where Kubernetes does not say when."""

    type: str
    reason: str
    since_s: float | None = None


def stop_of(pod: Pod) -> Stop | None:
    status, deadline_s = pod.status, seconds(pod.metadata.deletion_timestamp)
    if not (status.terminal or deadline_s):
        return None  # a disruption that has only been announced can still be called off
    if status.reason:
        return Stop(_CAUSES.get(status.reason, "evict"), status.reason)
    since_s = deadline_s - pod.metadata.deletion_grace_period_seconds if deadline_s else None
    if (disruption := status.condition("DisruptionTarget")) and disruption.status == "True":
        return Stop(_CAUSES.get(disruption.reason, "evict"), disruption.reason or disruption.type, since_s)
    return Stop("kill", "Deleted", since_s) if deadline_s else None


def ending_of(end: Phase, status: ContainerStatus, container: Container, pod: Pod, stop: Stop | None) -> Ending:
    """Judges `end`, which is the container's present or last state."""
    if end.reason in MADE_UP:
        if stop:
            return Ending(stop.type, stop.reason)
        return Ending("lost" if end.reason == "ContainerStatusUnknown" else "kill", end.reason)
    reason = end.reason or ("Error" if end.exit_code else "Completed")
    if reason == "OOMKilled" and end.exit_code:
        return Ending("fail", reason, end.exit_code)
    is_init, is_present = container in pod.spec.init_containers, end is status.state.terminated
    has_done_its_work = not end.exit_code and (is_init or pod.spec.restart_policy != "Always")
    if stop and _was_stopped(end, stop, is_present, has_done_its_work):
        return Ending(stop.type, stop.reason, end.exit_code)
    if not end.exit_code:
        return Ending("finish", reason, end.exit_code)
    if is_init and container.restart_policy == "Always" and is_present and _work_is_over(pod):
        return Ending("kill", "SidecarStopped", end.exit_code)
    return Ending("lost" if reason == "Unknown" else "fail", reason, end.exit_code)  # Unknown: its node restarted


def unreported_ending(pod: Pod | None, stop: Stop | None) -> Ending:
    """For a run that its pod's end has cut off, with no word from the kubelet. `pod` is None if it went unseen."""
    if stop:
        # Pods are deleted for their node's taint when it has stopped answering. One that answered would have reported.
        return Ending("lost" if stop.reason == "DeletionByTaintManager" else stop.type, stop.reason)
    if pod and pod.status.terminal:
        return Ending("finish", "Completed") if pod.status.phase == "Succeeded" else Ending("fail", "PodFailed")
    return Ending("kill", "Deleted" if pod else "Gone")


def _was_stopped(end: Phase, stop: Stop, is_present: bool, has_done_its_work: bool) -> bool:
    finished_s = seconds(end.finished_at)
    if stop.since_s is None or finished_s is None:
        return is_present and not has_done_its_work
    if end.exit_code in SIGNALLED and is_present:
        return finished_s >= stop.since_s - SKEW_S
    return finished_s > stop.since_s or (finished_s == stop.since_s and is_present and not has_done_its_work)


def _work_is_over(pod: Pod) -> bool:
    statuses = pod.status.container_statuses
    all_ended = bool(statuses) and all(status.state.terminated for status in statuses)
    return pod.status.terminal or (all_ended and pod.spec.restart_policy != "Always")
