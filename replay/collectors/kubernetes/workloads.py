"""Workloads as jobs: when each begins and ends, and which pod a new one takes the place of."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from records.public import JobEvent
from replay.collectors.kubernetes.draft import TIE_S, Draft, after, recall
from replay.collectors.kubernetes.endings import Ending
from replay.collectors.kubernetes.objects import Pod
from replay.collectors.kubernetes.owners import Workload

BATCH_KINDS = ("Job", "CronJob")
SYSTEM_PRIORITY = 2_000_000_000

GRACE_S = {"finish": 30, "kill": 120}
LONGEST_GRACE_S = 600
"""A workload with no pod has ended, unless another comes in this time. A Job waits up to 6 minutes after a failure."""

VACANCY_S = 3600
"""After this long, a pod's failures could no longer be part of its successor's crash loop."""

STALE_S = 900
"""A pod that had been over for this long when it was first seen leaves no vacancy: old loops raise no alerts."""


class Job(Struct, omit_defaults=True):
    workload: Workload
    labels: dict[str, str]
    said_s: float = 0
    started: bool = False
    ending: Ending | None = None
    """That of the pod that ended last."""
    ended_s: float = 0
    closes_s: float = 0


class Vacancy(Struct):
    job: str
    pod: str
    since_s: float


def tier_of(pod: Pod, kind: str) -> str:
    if pod.spec.priority >= SYSTEM_PRIORITY:
        return "monitoring"
    if pod.spec.priority < 0:
        return "free"
    if kind in BATCH_KINDS:
        return "batch"
    return "mid" if pod.status.qos_class == "BestEffort" and not pod.spec.priority else "production"


class Workloads:
    def __init__(self, draft: Draft, memory: Mapping[str, Any], labels: Sequence[str], horizon_s: float) -> None:
        self._draft, self._label_names, self._horizon_s = draft, labels, horizon_s
        self._jobs = recall(memory, "job", Job)
        self._live: dict[str, set[str]] = defaultdict(set)
        self._idle = set(self._jobs)
        self._reviewed_s = 0.0
        self._vacancies: dict[str, dict[str, Vacancy]] = defaultdict(dict)
        for vacancy in sorted(recall(memory, "vacancy", Vacancy).values(), key=lambda vacancy: vacancy.since_s):
            self._vacancies[vacancy.job][vacancy.pod] = vacancy

    def count_in(self, job: str, pod_name: str) -> None:
        self._live[job].add(pod_name)
        self._idle.discard(job)

    def join(self, workload: Workload, pod: Pod, time_s: float) -> Vacancy | None:
        """Takes in a new pod. Returns the place that it fills, if any."""
        chosen = {name: pod.metadata.labels[name] for name in self._label_names if name in pod.metadata.labels}
        labels = chosen | {"namespace": workload.namespace, "workload": workload.name, "workload_kind": workload.kind}
        vacancies = self._vacancies.get(workload.job, {})
        if not (job := self._jobs.get(workload.job)):
            # If it has just ended, it must be seen to begin again after that, or it would raise no more alerts.
            ended_s = max((vacancy.since_s + TIE_S for vacancy in vacancies.values()), default=0)
            job = self._jobs[workload.job] = Job(workload, labels, ended_s)
            self._tell(job, "submit", time_s, pod)
        elif job.labels != labels:
            job.labels = labels
            self._tell(job, "update_running", time_s, pod)
        self.count_in(workload.job, pod.metadata.name)
        if pod.metadata.name in vacancies:
            return self._drop(vacancies[pod.metadata.name])
        if vacancies and workload.kind != "StatefulSet":  # whose pods come back under their own names
            return self._drop(next(reversed(vacancies.values())))
        return None

    def start(self, name: str, pod: Pod, time_s: float) -> None:
        if (job := self._jobs.get(name)) and not job.started:
            job.started = True
            self._tell(job, "schedule", time_s, pod)

    def vacate(self, job: str, pod_name: str, time_s: float, now_s: float) -> None:
        if time_s > now_s - STALE_S:
            vacancy = self._vacancies[job][pod_name] = Vacancy(job, pod_name, time_s)
            self._draft.note("vacancy", f"{job}/{pod_name}", vacancy)

    def is_vacant(self, job: str, pod_name: str) -> bool:
        return pod_name in self._vacancies.get(job, ())

    def leave(self, name: str, pod_name: str, ending: Ending, time_s: float, now_s: float) -> None:
        """Takes note of a pod that will run no more."""
        job = self._jobs[name]
        if time_s >= job.ended_s:
            job.ending, job.ended_s = ending, time_s
        assert job.ending
        job.closes_s = now_s + (0 if job.workload.kind == "Pod" else GRACE_S.get(job.ending.type, LONGEST_GRACE_S))
        self._draft.note("job", name, job)
        self._live[name].discard(pod_name)
        if not self._live[name]:
            del self._live[name]
            self._idle.add(name)

    def review(self, now_s: float) -> None:
        """Ends the workloads whose time is up. Call it only when all pods up to `now_s` have been seen."""
        if now_s == self._reviewed_s:
            return
        self._reviewed_s = now_s
        for name in sorted(name for name in self._idle if self._jobs[name].closes_s <= now_s):
            job = self._jobs.pop(name)
            assert job.ending
            self._tell(job, job.ending.type, job.ended_s, reason=job.ending.reason, exit_code=job.ending.exit_code)
            self._draft.note("job", name, None)
            self._idle.remove(name)
        for vacancies in list(self._vacancies.values()):
            while vacancies and (oldest := next(iter(vacancies.values()))).since_s < now_s - VACANCY_S:
                self._drop(oldest)

    def _drop(self, vacancy: Vacancy) -> Vacancy:
        del self._vacancies[vacancy.job][vacancy.pod]
        if not self._vacancies[vacancy.job]:
            del self._vacancies[vacancy.job]
        self._draft.note("vacancy", f"{vacancy.job}/{vacancy.pod}", None)
        return vacancy

    def _tell(self, job: Job, event_type: str, time_s: float, pod: Pod | None = None, **fields: Any) -> None:
        workload = job.workload
        job.said_s = after(job.said_s, max(time_s, self._horizon_s))
        if pod:
            fields |= {"priority": pod.spec.priority, "tier": tier_of(pod, workload.kind), "program": _program(pod)}
            fields |= {"job_name": workload.name, "labels": job.labels}
        self._draft.note("job", workload.job, job)
        self._draft.records.append(
            JobEvent(
                cluster=self._draft.cluster,
                time=job.said_s,
                type=event_type,
                job=workload.job,
                owner=workload.namespace,
                before_trace=time_s <= self._horizon_s or None,
                **fields,
            )
        )


def _program(pod: Pod) -> str | None:
    """The first container's image, without its tag or digest."""
    image = pod.spec.containers[0].image.partition("@")[0] if pod.spec.containers else ""
    folder, slash, name = image.rpartition("/")
    return f"{folder}{slash}{name.partition(':')[0]}"[:255] or None
