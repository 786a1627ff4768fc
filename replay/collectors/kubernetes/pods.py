"""Follows pods from one sight of them to the next, and drafts the events of their containers.

Seeing the same pod again says nothing, so a list of all pods can be taken in at any time.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import msgspec

from records.public import TaskEvent
from replay.collectors.kubernetes import runs
from replay.collectors.kubernetes.draft import Draft, after, recall
from replay.collectors.kubernetes.endings import Ending, Stop, ending_of, stop_of, unreported_ending
from replay.collectors.kubernetes.objects import Container, ContainerStatus, Pod, amount, seconds
from replay.collectors.kubernetes.owners import Workload
from replay.collectors.kubernetes.runs import Step, Task
from replay.collectors.kubernetes.stuck import obstacle_of
from replay.collectors.kubernetes.workloads import BATCH_KINDS, Workloads, tier_of

HISTORY_S = 3700
"""What happened longer than this before the watching began is told as of then. That keeps it out of new crash loops."""

OVERDUE_S = 60
"""A pod that is still there this long after its time to stop has a node that does not answer."""


class Known(msgspec.Struct, omit_defaults=True):
    """What has been said of one pod."""

    name: str
    uid: str
    workload: Workload
    tasks: dict[str, Task]
    tier: str
    priority: int
    node: str | None = None
    stop: Stop | None = None
    over: bool = False

    @property
    def said_s(self) -> float:
        return max((task.said_s for task in self.tasks.values()), default=0)


class Pods:
    """`since_s` is when the watching began. No time that it tells is after the `now_s` that it was given, bar ties."""

    def __init__(
        self, draft: Draft, memory: Mapping[str, Any], since_s: float, labels: Sequence[str], unschedulable_s: float
    ) -> None:
        self._draft, self._since_s, self._unschedulable_s = draft, since_s, unschedulable_s
        self._horizon_s = since_s - HISTORY_S
        self.known = recall(memory, "pod", Known)
        self._workloads = Workloads(draft, memory, labels, self._horizon_s)
        self._awaited: dict[str, tuple[float, Pod]] = {}
        """Pods of which something will have to be said at that time, unless they change."""
        for known in self.known.values():
            if not known.over:
                self._workloads.count_in(known.workload.job, known.name)

    def see(self, pod: Pod, workload: Workload, now_s: float, change: str | None = None) -> None:
        """`change` is a watch's word for it. A pod that is `ADDED` with a past has been labelled into the scope."""
        key = pod.metadata.key
        if (known := self.known.get(key)) and known.uid != pod.metadata.uid:
            self._forget(key, None, min(seconds(pod.metadata.creation_timestamp) or now_s, now_s), now_s)
            known = None
        before = msgspec.msgpack.encode(known)
        known = self.known[key] = known or self._meet(pod, workload, now_s, has_joined=change == "ADDED")
        self._awaited.pop(key, None)
        if not known.over:
            self._update(known, pod, now_s)
        if change == "DELETED":
            self._forget(key, pod, _ended_s(pod) or now_s, now_s)
        elif msgspec.msgpack.encode(known) != before:
            self._draft.note("pod", key, known)

    def see_all(self, listed: Iterable[tuple[Pod, Workload]], covers: Callable[[str], bool], now_s: float) -> None:
        """Takes in all pods that exist in the namespaces which it `covers`. Any other pod of those has gone."""
        oldest_first = sorted(listed, key=lambda entry: seconds(entry[0].metadata.creation_timestamp) or now_s)
        present = {pod.metadata.key for pod, _ in oldest_first}
        # A pod that has been replaced went no later than its successor came, whose events must not wait for it.
        replaced_s: dict[Workload, float] = {}
        for pod, workload in oldest_first:
            if pod.metadata.key not in self.known:
                replaced_s.setdefault(workload, seconds(pod.metadata.creation_timestamp) or now_s)
        for key, known in list(self.known.items()):
            if key not in present and covers(known.workload.namespace):
                self._forget(key, None, min(replaced_s.get(known.workload, now_s), now_s), now_s)
        for pod, workload in oldest_first:
            self.see(pod, workload, now_s)

    def review(self, now_s: float) -> None:
        """Says what follows from the passing of time. Call it only when all pods up to `now_s` have been seen."""
        for key in [key for key, (due_s, _) in self._awaited.items() if due_s <= now_s]:
            known, (_, pod) = self.known[key], self._awaited.pop(key)
            if known.stop:
                self._end(known, pod, now_s, now_s)
            else:
                self._note_obstacles(known, pod, now_s, may_be_stuck=True)
            self._draft.note("pod", key, known)
        self._workloads.review(now_s)

    def _meet(self, pod: Pod, workload: Workload, now_s: float, has_joined: bool) -> Known:
        created_s = min(seconds(pod.metadata.creation_timestamp) or now_s, now_s)
        vacancy = self._workloads.join(workload, pod, created_s)
        known = Known(pod.metadata.name, pod.metadata.uid, workload, {}, tier_of(pod, workload.kind), pod.spec.priority)
        for container, status in _containers(pod):
            task = known.tasks[container.name] = Task(said_s=vacancy.since_s if vacancy else 0, waiting=True)
            task.resources = _resources(container, status, pod)
            replaces = f"{vacancy.pod}/{container.name}" if vacancy and vacancy.pod != known.name else None
            self._tell(known, container.name, Step("submit", created_s), now_s, replaces)
            if status and (has_joined or created_s < self._since_s):
                runs.pass_over_history(task, status, now_s)
        return known

    def _update(self, known: Known, pod: Pod, now_s: float) -> None:
        was_stopping = bool(known.stop)
        known.node = pod.spec.node_name
        if stop := stop_of(pod):
            # The last request to delete a pod moves its deadline, and with it the time from which it seems to stop.
            known.stop = stop._replace(since_s=known.stop.since_s) if known.stop and stop.since_s else stop
        for container, status in _containers(pod):
            if status and container.name in known.tasks:
                self._follow(known, container, status, pod, now_s)
        if pod.status.terminal:
            self._end(known, pod, _ended_s(pod) or now_s, now_s, was_stopping)
        elif known.stop:
            if not was_stopping:  # its successor is made at once, and does not wait for it to go
                self._workloads.vacate(
                    known.workload.job, known.name, max(known.said_s, known.stop.since_s or 0), now_s
                )
            deadline_s = seconds(pod.metadata.deletion_timestamp) or now_s
            self._awaited[pod.metadata.key] = deadline_s + OVERDUE_S, pod
        else:
            self._note_obstacles(known, pod, now_s, may_be_stuck=False)

    def _follow(self, known: Known, container: Container, status: ContainerStatus, pod: Pod, now_s: float) -> None:
        task, resources = known.tasks[container.name], _resources(container, status, pod)
        is_resized, task.resources = task.running and resources != task.resources, resources
        policy = container.restart_policy or pod.spec.restart_policy
        stays_up = policy == "Always" and container in pod.spec.containers
        judge = partial(ending_of, status=status, container=container, pod=pod, stop=known.stop)
        for step in runs.follow(task, status, judge, stays_up, now_s):
            is_resized = False
            if step.type == "schedule":
                self._workloads.start(known.workload.job, pod, min(step.time_s, now_s))
            self._tell(known, container.name, step, now_s)
        if is_resized:
            self._tell(known, container.name, Step("update_running", now_s), now_s)

    def _note_obstacles(self, known: Known, pod: Pod, now_s: float, may_be_stuck: bool) -> None:
        """Only a review finds a task stuck: a pod that is seen while catching up may have started long ago."""
        due: list[float] = []
        for container, status in _containers(pod):
            if not (task := known.tasks.get(container.name)):
                continue
            obstacle = obstacle_of(task, status, pod, self._unschedulable_s, now_s)
            reason = obstacle.reason if obstacle and obstacle.stuck_from_s <= now_s else None
            if reason != task.stuck and (may_be_stuck or not reason):
                task.stuck = reason
                self._tell(known, container.name, Step("update_pending", now_s, reason), now_s)
            if obstacle and obstacle.reason != task.stuck:
                due.append(obstacle.stuck_from_s)
        if due:
            self._awaited[pod.metadata.key] = min(due), pod

    def _end(self, known: Known, pod: Pod | None, time_s: float, now_s: float, was_stopping: bool = True) -> None:
        """Ends whatever of the pod still runs or waits. If it `was_stopping`, its place has been offered already."""
        ending = unreported_ending(pod, known.stop)
        for name, task in known.tasks.items():
            if task.running or task.waiting:
                # What was not running has neither failed nor finished.
                its_ending = ending if task.running or ending.type == "evict" else Ending("kill", ending.reason)
                self._tell(known, name, runs.close(task, its_ending, time_s), now_s)
        known.over = True
        job = known.workload.job
        if not (known.stop and was_stopping) or self._workloads.is_vacant(job, known.name):
            self._workloads.vacate(job, known.name, known.said_s, now_s)
        # A Job that gives up on a failing container deletes its pod.
        gave_up = known.workload.kind in BATCH_KINDS and any(task.failed for task in known.tasks.values())
        outcome = Ending("fail", "PodFailed") if gave_up and ending.type == "kill" else ending
        self._workloads.leave(job, known.name, outcome, known.said_s, now_s)

    def _forget(self, key: str, pod: Pod | None, time_s: float, now_s: float) -> None:
        known = self.known.pop(key)
        if not known.over:
            self._end(known, pod, time_s, now_s)
        self._awaited.pop(key, None)
        self._draft.note("pod", key, None)

    def _tell(self, known: Known, container: str, step: Step, now_s: float, replaces: str | None = None) -> None:
        task = known.tasks[container]
        task.said_s = after(task.said_s, min(max(step.time_s, self._horizon_s), now_s))
        self._draft.records.append(
            TaskEvent(
                cluster=self._draft.cluster,
                time=task.said_s,
                type=step.type,
                job=known.workload.job,
                task=f"{known.name}/{container}",
                owner=known.workload.namespace,
                machine=known.node,
                tier=known.tier,
                priority=known.priority,
                reason=step.reason,
                exit_code=step.exit_code,
                before_trace=step.guessed or task.said_s < self._horizon_s + 1 or None,
                replaces=replaces,
                **task.resources,
            )
        )


def _containers(pod: Pod) -> list[tuple[Container, ContainerStatus | None]]:
    statuses = {status.name: status for status in pod.status.init_container_statuses + pod.status.container_statuses}
    return [(container, statuses.get(container.name)) for container in pod.spec.init_containers + pod.spec.containers]


def _resources(container: Container, status: ContainerStatus | None, pod: Pod) -> dict[str, float]:
    """After a resize, the status has what is in force. A limit of the whole pod also holds for each container."""
    resources = (status and status.resources) or container.resources
    requests, limits = resources.requests, pod.spec.resources.limits | resources.limits
    quantities = {
        "cpu_request": requests.get("cpu"),
        "memory_request": requests.get("memory"),
        "disk_request": container.resources.requests.get("ephemeral-storage"),
        "cpu_limit": limits.get("cpu"),
        "memory_limit": limits.get("memory", "0"),  # if it were unknown, the request would be taken for the limit
    }
    return {name: value for name, quantity in quantities.items() if (value := amount(quantity)) is not None}


def _ended_s(pod: Pod) -> float | None:
    """When a pod that is over or deleted ended. That can be long before now, while catching up."""
    ends = [status.state.terminated for _, status in _containers(pod) if status and status.state.terminated]
    times = [end.finished_at for end in ends]
    if not pod.status.terminal or not times or None in times:
        disruption = pod.status.condition("DisruptionTarget")
        times = [pod.metadata.deletion_timestamp or (disruption.last_transition_time if disruption else None)]
    return max(filter(None, map(seconds, times)), default=None)
