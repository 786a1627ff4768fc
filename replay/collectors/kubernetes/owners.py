"""Finds the workload that a pod belongs to."""

import logging
import time
from collections.abc import Iterable
from typing import NamedTuple

from replay.collectors.kubernetes.api import FORBIDDEN_FOR_S, Api, ApiError, Collection
from replay.collectors.kubernetes.objects import Metadata, Object, Owner

log = logging.getLogger(__name__)

GO_BETWEENS = {"ReplicaSet": ("/apis/apps/v1", "replicasets"), "Job": ("/apis/batch/v1", "jobs")}
"""Kinds that own pods, and are themselves often made by something that outlives them."""

MOST_KNOWN = 100_000
MOST_LOOKUPS = 20


class Workload(NamedTuple):
    namespace: str
    kind: str
    name: str

    @property
    def job(self) -> str:
        return f"{self.namespace}/{self.kind.lower()}/{self.name}"


def workload_of(pod: Metadata, above: Owner | None = None) -> Workload:
    """`above` is the controller of the pod's controller. A static pod's is its node, which is no workload."""
    owner = above or pod.controller
    if not owner or owner.kind == "Node":
        return Workload(pod.namespace, "Pod", pod.name)
    return Workload(pod.namespace, owner.kind, owner.name)


class Owners:
    """Remembers who controls each ReplicaSet and Job. Use it from one thread."""

    def __init__(self, api: Api, namespace: str | None) -> None:
        self._api, self._namespace = api, namespace
        self._above: dict[tuple[str, str], Owner | None] = {}
        self._forbidden_until_s: dict[str, float] = {}

    def prepare(self, pods: Iterable[Metadata]) -> None:
        """Lists owners where that is quicker than asking for them one by one."""
        unknown = {owner for pod in pods if (owner := pod.controller) and _key(owner) not in self._above}
        for kind, (root, plural) in GO_BETWEENS.items():
            if sum(owner.kind == kind for owner in unknown) > MOST_LOOKUPS:
                try:
                    owners, _ = self._api.list(Collection(root, plural, Object, self._namespace))
                except ApiError as error:
                    self._tolerate(error, kind)
                else:
                    self._above |= {_key(owner.metadata): owner.metadata.controller for owner in owners}

    def workload(self, pod: Metadata) -> Workload:
        owner = pod.controller
        if not owner or owner.kind not in GO_BETWEENS:
            return workload_of(pod)
        if (key := _key(owner)) not in self._above:
            if len(self._above) >= MOST_KNOWN:
                self._above = dict(list(self._above.items())[-MOST_KNOWN // 2 :])
            self._above[key] = self._look_up(owner, pod)
        return workload_of(pod, self._above[key])

    def _look_up(self, owner: Owner, pod: Metadata) -> Owner | None:
        if time.monotonic() >= self._forbidden_until_s.get(owner.kind, 0):
            try:
                collection = Collection(*GO_BETWEENS[owner.kind], Object, pod.namespace)
                return self._api.get(collection, owner.name).metadata.controller
            except ApiError as error:
                self._tolerate(error, owner.kind)
        # It is gone, or hidden. But a Deployment names its ReplicaSets after itself and a label of their pods.
        deployment, _, suffix = owner.name.rpartition("-")
        is_named_so = owner.kind == "ReplicaSet" and suffix == pod.labels.get("pod-template-hash")
        return Owner("Deployment", deployment) if is_named_so else None

    def _tolerate(self, error: ApiError, kind: str) -> None:
        if error.status not in (403, 404):
            raise error
        if error.status == 403:
            if kind not in self._forbidden_until_s:
                log.warning("A %s may be taken for a workload of its own. %s", kind, error)
            self._forbidden_until_s[kind] = time.monotonic() + FORBIDDEN_FOR_S


def _key(owner: Owner | Metadata) -> tuple[str, str]:
    return owner.name, owner.uid
