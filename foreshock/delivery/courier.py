"""Serves one receiver, with a consumer, a lease and a notebook of its own, so that it waits for no other.

A message is in the notebook, with the offset after it, before it is sent, and leaves only once it has been taken.
"""

import logging
import threading
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import Any

from confluent_kafka import KafkaException

from foreshock.console.address import console_url
from foreshock.delivery import alertmanager, metrics, webhooks
from foreshock.delivery.feed import Feed
from foreshock.delivery.posting import post
from foreshock.delivery.receivers import ALERTMANAGER, Receiver
from foreshock.delivery.triage import Page, Triage
from foreshock.deployment import Deployment
from records.errors import ForeshockError
from storage import notebooks
from storage.leases import leased
from storage.ownership import Fenced

log = logging.getLogger(__name__)

TICK_S = 0.2
FIRST_BACKOFF_S = 0.5
LONGEST_BACKOFF_S = 30
RESEND_EVERY_S = 20
BATCH_ALERTS = 200


class _Stopping(Exception):
    pass


class Courier:
    def __init__(self, deployment: Deployment, receiver: Receiver, stop: threading.Event) -> None:
        self.receiver = receiver
        self.alive_s = time.monotonic()
        self._deployment, self._stop = deployment, stop
        self._standing_by = False
        self._problem: str | None = None
        self._backoff_s = self._retry_s = self._resend_s = 0.0
        self._to_resend: list[str] = []

    def run(self) -> None:
        """Returns soon after `stop` is set."""
        name, active = self.receiver.name, metrics.ACTIVE.labels(self.receiver.name)
        with suppress(_Stopping):
            while not self._stop.is_set():
                with leased(self._deployment.database, self.receiver.key, self._stand_by) as (_, lost):
                    try:
                        with active.track_inprogress():
                            self._serve(lost)
                    except Fenced:
                        log.warning("Standing back: another process delivers to %s.", name)
                    except (KafkaException, ForeshockError) as error:
                        log.warning("Waiting for Kafka: %s", error)
                        self._stop.wait(1)

    def _stand_by(self) -> None:
        if not self._standing_by:
            log.info("Standing by: another process delivers to %s, or did until a moment ago.", self.receiver.name)
        self._standing_by, self.alive_s = True, time.monotonic()
        if self._stop.is_set():
            raise _Stopping

    def _serve(self, lost: threading.Event) -> None:
        deployment, database = self._deployment, self._deployment.database
        self.alive_s = time.monotonic()
        notebook, notes = notebooks.take(database, self.receiver.key)
        with closing(Feed(deployment.broker, database, notes, deployment.settings.notify_replayed)) as feed:
            log.info("Delivering to %s.", self.receiver.name)
            self._standing_by, self._resend_s, triage = False, 0, feed.triage
            while not self._stop.is_set():
                if changes := feed.turn(0 if self._is_due(triage) else TICK_S):
                    notebooks.write(database, notebook, changes)
                if lost.is_set():
                    raise Fenced
                if self._is_due(triage):
                    self._deliver(triage)
                    notebooks.write(database, notebook, triage.take_changes())
                metrics.WAITING.labels(self.receiver.name).set(triage.waiting)
                self.alive_s = time.monotonic()

    def _is_due(self, triage: Triage) -> bool:
        now_s = time.monotonic()
        # Alertmanager forgets its alerts when it restarts.
        if self.receiver.kind == ALERTMANAGER and now_s >= self._resend_s and not self._to_resend:
            self._to_resend, self._resend_s = [page.event.data.id for page in triage.firing()], now_s + RESEND_EVERY_S
        return now_s >= self._retry_s and bool(triage.waiting or self._to_resend)

    def _deliver(self, triage: Triage) -> None:
        name, pages = self.receiver.name, triage.next_pages(BATCH_ALERTS if self.receiver.kind == ALERTMANAGER else 1)
        answer = post(self.receiver, self._body(pages, triage))
        if answer.problem and not answer.refused:
            metrics.FAILURES.labels(name).inc()
            if answer.problem != self._problem:
                log.warning("Cannot deliver to %s: %s. Its alerts are kept, and tried again.", name, answer.problem)
            self._problem = answer.problem
            self._backoff_s = min(2 * self._backoff_s or FIRST_BACKOFF_S, LONGEST_BACKOFF_S)
            self._retry_s = time.monotonic() + max(self._backoff_s, answer.retry_after_s)
            return
        if answer.refused:
            ids = ", ".join(page.event.data.id for page in pages[:3]) or "that are firing"
            log.error("%s refused a message about the alerts %s: %s. It is passed over.", name, ids, answer.problem)
        elif self._problem:
            log.warning("Delivering to %s again.", name)
            self._resend_s = 0
        (metrics.REFUSED if answer.refused else metrics.DELIVERED).labels(name).inc(len(pages))
        self._problem, self._backoff_s = None, 0
        triage.delivered(len(pages))
        del self._to_resend[:BATCH_ALERTS]

    def _body(self, pages: list[Page], triage: Triage) -> Any:
        console = console_url(self._deployment.settings)
        if self.receiver.kind != ALERTMANAGER:
            return webhooks.body(self.receiver, pages[0].event, console)
        # A queued page may be out of date, so whatever fires now for its subject goes with it.
        subjects, again = {_subject(page) for page in pages}, set(self._to_resend[:BATCH_ALERTS])
        firing = [page for page in triage.firing() if page.event.data.id in again or _subject(page) in subjects]
        return alertmanager.body(firing, pages, console, datetime.now(UTC))


def _subject(page: Page) -> tuple[str, str, str]:
    return page.event.data.cluster, page.event.data.kind, page.event.subject
