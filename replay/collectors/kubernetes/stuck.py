"""Whether a container cannot start, and why."""

from typing import NamedTuple

from replay.collectors.kubernetes.objects import ContainerStatus, Pod, seconds
from replay.collectors.kubernetes.runs import Task

HOPELESS = (
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
)

CREATING_S = 900
"""A large image takes minutes to pull. A volume that cannot be mounted looks the same, but for ever."""


class Obstacle(NamedTuple):
    reason: str
    stuck_from_s: float


def obstacle_of(
    task: Task, status: ContainerStatus | None, pod: Pod, unschedulable_s: float, now_s: float
) -> Obstacle | None:
    if task.running:
        return None
    scheduled = pod.status.condition("PodScheduled")
    since_s = (scheduled and seconds(scheduled.last_transition_time)) or seconds(pod.metadata.creation_timestamp)
    if scheduled and scheduled.reason == "Unschedulable" and scheduled.status == "False" and not pod.spec.node_name:
        return Obstacle(scheduled.reason, (since_s or now_s) + unschedulable_s)
    reason = status.state.waiting.reason if status and status.state.waiting else None
    if reason in HOPELESS:
        return Obstacle(reason, now_s)
    if reason == "ErrImagePull" and task.stuck == "ImagePullBackOff":  # they take turns, with each new try
        return Obstacle(task.stuck, now_s)
    # With init containers, all wait with this one reason, and only the first waits for no other.
    is_first = status and pod.spec.init_containers and status.name == pod.spec.init_containers[0].name
    if task.run < 0 and (reason == "ContainerCreating" or (reason == "PodInitializing" and is_first)):
        return Obstacle("ContainerCreating", (since_s or now_s) + CREATING_S)
    return None
