"""What the collector's threads do: each reads one thing from Kubernetes, for ever, and posts what it learns."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import Event
from typing import Any, NamedTuple

from replay.collectors import metrics
from replay.collectors.kubernetes.api import EXPIRED, FORBIDDEN_FOR_S, Api, ApiError, Collection
from replay.collectors.kubernetes.objects import Object, Pod, PodMetrics
from replay.collectors.kubernetes.owners import Owners
from replay.collectors.kubernetes.usage import WINDOW_S

log = logging.getLogger(__name__)

WATCH_S = 30
"""A watch is renewed this often, so that a connection that has died in silence is noticed."""

PULSE_S = 3
LONGEST_PAUSE_S = 10
REMIND_S = 3600
SAMPLES_AT_ONCE = 500
"""Usage is posted in parts, so that no failure waits behind that of a whole cluster."""


class Listed(NamedTuple):
    """All objects of a collection, pods with their workloads."""

    collection: Collection
    version: str
    objects: list[tuple[Any, Any]]


class Changed(NamedTuple):
    collection: Collection
    type: str
    object: Any
    workload: Any


class Behind(NamedTuple):
    """Changes may be happening that have not been posted."""

    collection: Collection


class Current(NamedTuple):
    """Changes are posted as they happen."""

    collection: Collection


class Answered(NamedTuple):
    """The API server and its store have answered a request that was made at this time."""

    asked_s: float


class Sampled(NamedTuple):
    samples: list[PodMetrics]


News = Listed | Changed | Behind | Current | Answered | Sampled


@dataclass
class Feed:
    """Its loops end when `stopping` is set."""

    api: Api
    post: Callable[[News], None]
    stopping: Event
    _complaint: tuple[int, float] | None = None
    _failures: int = 0
    _version: str = ""

    def follow(self, collection: Collection, version: str | None) -> None:
        """Lists and watches. With the `version` that an earlier collector had reached, it first reads on from there.

        That finds the pods that came and went meanwhile. The list then makes sure of the rest.
        """
        owners = Owners(self.api, collection.namespace) if collection.type is Pod else None
        self._version, is_listed, is_current = version or "", False, False

        def opened() -> None:
            self._recover(collection.path)
            self.post(Current(collection))

        while not self.stopping.is_set():
            try:
                if self._version and not is_current:
                    self._catch_up(collection, owners)
                if not is_listed:
                    self._list(collection, owners)
                is_listed, is_current, began_s = True, True, time.monotonic()
                self._watch(collection, owners, WATCH_S, opened)
                self.stopping.wait(began_s + 0.5 - time.monotonic())  # for a proxy that ends every watch at once
            except ApiError as error:
                is_current = False
                self.post(Behind(collection))
                if error.status == EXPIRED:
                    log.info("Kubernetes no longer has the changes to %s. Listing them afresh.", collection.path)
                    self._version, is_listed = "", False
                    self.stopping.wait(0.5)
                elif error.status == 403 and not owners:
                    self._complain(error, "Going on without nodes. ")
                    self.stopping.wait(LONGEST_PAUSE_S if is_listed else FORBIDDEN_FOR_S)
                else:
                    self._pause(error)

    def pulse(self, collection: Collection) -> None:
        """A watch is as silent when nothing happens as when etcd is down, so the server is asked as well."""
        while not self.stopping.is_set():
            asked_s = time.time()
            try:
                self.api.version(replace(collection, type=Object))
            except ApiError as error:
                self._pause(error)
            else:
                self._recover(self.api.address)
                self.post(Answered(asked_s))
                self.stopping.wait(PULSE_S)

    def sample(self, collection: Collection[PodMetrics], due_s: float) -> None:
        while not self.stopping.wait(min(due_s - time.time(), WINDOW_S)):
            due_s = time.time() + WINDOW_S
            try:
                samples, _ = self.api.list(collection)
            except ApiError as error:
                advice = " Is metrics-server installed and running?" if error.status in (404, 503) else ""
                self._complain(error, f"There is no usage, and so no warning of leaks; events still work.{advice} ")
                continue
            self._recover(collection.path)
            for first in range(0, len(samples), SAMPLES_AT_ONCE):
                self.post(Sampled(samples[first : first + SAMPLES_AT_ONCE]))
                self.stopping.wait(0.1)

    def _catch_up(self, collection: Collection, owners: Owners | None) -> None:
        present, before = self.api.version(replace(collection, type=Object)), None
        if _is_before(present, self._version):  # a watch from there would be accepted, and tell of nothing
            raise ApiError("Kubernetes has been restored from a backup.", EXPIRED)
        while _is_before(self._version, present) and self._version != before:
            before = self._version
            self._watch(collection, owners, 1, lambda: None)

    def _list(self, collection: Collection, owners: Owners | None) -> None:
        objects, version = self.api.list(collection)
        if owners:
            owners.prepare(found.metadata for found in objects)
        owned = [(found, owners.workload(found.metadata) if owners else None) for found in objects]
        self.post(Listed(collection, version, owned))
        self._version = version

    def _watch(self, collection: Collection, owners: Owners | None, for_s: int, opened: Callable[[], None]) -> None:
        for change, found in self.api.watch(collection, self._version, for_s, opened):
            if self.stopping.is_set():
                return
            self.post(Changed(collection, change, found, owners.workload(found.metadata) if owners else None))
            self._version = found.metadata.resource_version

    def _pause(self, error: ApiError) -> None:
        self._complain(error, "Trying again. ")
        backoff_s = min(0.25 * 2 ** min(self._failures, 10), LONGEST_PAUSE_S)
        self.stopping.wait(max(backoff_s, min(error.retry_after_s, 60)))

    def _complain(self, error: ApiError, consequence: str) -> None:
        metrics.ERRORS.inc()
        self._failures += 1
        if not self._complaint or self._complaint[0] != error.status or self._complaint[1] < time.monotonic():
            self._complaint = error.status, time.monotonic() + REMIND_S
            log.warning("%s%s", consequence, error)

    def _recover(self, what: str) -> None:
        if self._complaint:
            log.info("%s answers again.", what)
        self._complaint, self._failures = None, 0


def _is_before(version: str, other: str) -> bool:
    """Versions are decimal numbers without leading zeros."""
    return (len(version), version) < (len(other), other)
