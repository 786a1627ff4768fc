"""The collector's loop. Threads read from Kubernetes; this one alone keeps what is known, and sends."""

import logging
import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, Queue
from threading import Event, Thread

from records.errors import ForeshockError
from records.public import MOST_LABELS
from replay.collectors.kubernetes import feeds
from replay.collectors.kubernetes.api import Api, ApiError, Collection
from replay.collectors.kubernetes.draft import Draft, recall
from replay.collectors.kubernetes.feeds import Feed, News
from replay.collectors.kubernetes.nodes import Nodes
from replay.collectors.kubernetes.objects import Node, Pod, PodMetrics
from replay.collectors.kubernetes.pods import Pods
from replay.collectors.kubernetes.usage import WINDOW_S, Windows
from replay.collectors.outlet import Outlet

log = logging.getLogger(__name__)

MEMORY_VERSION = 1
SEND_EVERY_S = 0.15
"""A change is sent at once, unless another was sent this recently."""

BEAT_LAG_S = 5
"""The kubelet reports a second or two after the fact. A heartbeat ahead of its reports would make them late."""

MOST_WAITING = 10_000
OWN_LABELS = 3


@dataclass(frozen=True)
class Scope:
    """What is watched. With no `namespaces`, all are."""

    namespaces: tuple[str, ...] = ()
    selector: str | None = None
    labels: tuple[str, ...] = ()
    unschedulable_s: float = 300

    def __post_init__(self) -> None:
        for namespace in self.namespaces:
            if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
                raise ForeshockError(f"{namespace!r} is not a namespace's name, which has only a-z, 0-9 and hyphens.")
        if len(self.labels) > MOST_LABELS - OWN_LABELS:
            raise ForeshockError(f"An alert can carry {MOST_LABELS - OWN_LABELS} pod labels, not {len(self.labels)}.")

    def collections(self, root: str = "/api/v1", kind: type = Pod) -> list[Collection]:
        return [Collection(root, "pods", kind, name, self.selector) for name in self.namespaces or [None]]


def check(api: Api, scope: Scope) -> None:
    """Raises if the pods cannot be listed and watched. A server that is only busy is left to the collector."""
    for collection in scope.collections():
        try:
            api.try_out(collection)
        except ApiError as error:
            if error.status < 429:
                raise


class Collector:
    def __init__(self, api: Api, scope: Scope, outlet: Outlet) -> None:
        self._api, self._scope, self._outlet = api, scope, outlet
        self._draft, memory = Draft(outlet.cluster), outlet.memory
        if memory.get("own/version", MEMORY_VERSION) != MEMORY_VERSION:
            raise ForeshockError(f"A later version of Foreshock has watched {outlet.cluster}. Upgrade this one.")
        # Pods that a wider scope brings in have a past, as all have at the first start.
        watched = [sorted(scope.namespaces), scope.selector]
        self._versions, since_s = recall(memory, "version", str), memory.get("own/since", 0)
        if memory.get("own/scope") != watched:
            for path in self._versions:  # reading on from these could show pods as they were, long after they went
                self._draft.note("version", path, None)
            self._versions, since_s = {}, _now_s()
        for name, value in {"version": MEMORY_VERSION, "scope": watched, "since": since_s}.items():
            self._draft.note("own", name, value)
        self._pods = Pods(self._draft, memory, since_s, scope.labels, scope.unschedulable_s)
        self._nodes = Nodes(self._draft, memory)
        self._measured_s = memory.get("own/measured", 0)
        self._windows = Windows(outlet.cluster, self._pods.known, self._measured_s)
        self._behind = set(scope.collections())
        self._news: Queue[News | Exception] = Queue(MOST_WAITING)
        self._stopping = Event()
        self._is_sampling = False
        memory.clear()  # it is as large as all that has been made of it

    def run(self) -> None:
        """Works until `stop`. It outlasts any trouble with Kubernetes, during which it sends no heartbeats."""
        if namespaces := self._scope.namespaces:
            self._pods.see_all([], lambda namespace: namespace not in namespaces, _now_s())
        for collection in self._scope.collections():
            self._start(Feed.follow, collection, self._versions.get(collection.path))
        self._start(Feed.follow, Collection("/api/v1", "nodes", Node), None)
        self._start(Feed.pulse, self._scope.collections()[0])
        try:
            while not self._stopping.is_set():
                self._turn()
        finally:
            self.stop()

    def stop(self) -> None:
        self._stopping.set()

    def _start(self, loop: Callable[..., None], *arguments: object) -> None:
        def work() -> None:
            try:
                loop(Feed(self._api, self._news.put, self._stopping), *arguments)
            except Exception as error:
                self._news.put(error)

        Thread(target=work, name=f"kubernetes-{loop.__name__}", daemon=True).start()

    def _turn(self) -> None:
        batch: list[News | Exception] = []
        with suppress(Empty):
            batch.append(self._news.get(timeout=1))
            batch += [self._news.get_nowait() for _ in range(self._news.qsize())]
        samples: list[PodMetrics] = []
        answered_s = None
        for news in batch:
            if isinstance(news, Exception):
                raise news
            if isinstance(news, feeds.Sampled):
                samples += news.samples
            elif isinstance(news, feeds.Answered):
                answered_s = news.asked_s
            else:
                self._take_in(news)
        if not self._behind:
            self._pods.review(_now_s())
            self._start_sampling()
        windows = list(self._windows.measure(samples, _now_s()))
        if windows:
            self._draft.note("own", "measured", windows[0].time)
        # Versions alone are worth a write only now and then, to keep them from expiring.
        if has_sent := bool(self._draft.notes or answered_s):
            for path, version in self._versions.items():
                self._draft.note("version", path, version)
            self._versions.clear()
            self._outlet.send(*self._draft.take())
        if windows:
            self._outlet.send(windows)
        if answered_s and not self._behind:
            self._outlet.beat(answered_s - BEAT_LAG_S)
        self._stopping.wait(SEND_EVERY_S if has_sent else SEND_EVERY_S / 5)

    def _take_in(self, news: feeds.Listed | feeds.Changed | feeds.Behind | feeds.Current) -> None:
        collection, now_s = news.collection, _now_s()
        match news:
            case feeds.Listed(objects=objects) if collection.type is Node:
                self._nodes.see_all((node for node, _ in objects), now_s)
            case feeds.Changed(type=change, object=node) if collection.type is Node:
                if change != "BOOKMARK":
                    self._nodes.see(node, now_s, deleted=change == "DELETED")
            case feeds.Listed(version=version, objects=objects):
                log.info("Pods in %s: %d.", collection.namespace or "all namespaces", len(objects))
                self._pods.see_all(objects, partial(_covers, collection), now_s)
                self._versions[collection.path] = version
            case feeds.Changed(type=change, object=pod, workload=workload):
                if change != "BOOKMARK":
                    self._pods.see(pod, workload, now_s, change)
                self._versions[collection.path] = pod.metadata.resource_version
            case feeds.Behind() if collection.type is Pod:
                self._behind.add(collection)
            case feeds.Current():
                self._behind.discard(collection)

    def _start_sampling(self) -> None:
        """A sample is of use only once its pod is known."""
        if not self._is_sampling:
            self._is_sampling = True
            for collection in self._scope.collections("/apis/metrics.k8s.io/v1beta1", PodMetrics):
                self._start(Feed.sample, collection, self._measured_s + WINDOW_S)


def _covers(collection: Collection, namespace: str) -> bool:
    return collection.namespace in (None, namespace)


def _now_s() -> float:
    """In whole seconds, as Kubernetes' times are: a finer one would be ahead of what happens next."""
    return math.floor(time.time())
