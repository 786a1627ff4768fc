"""Intake's life: standing by until it holds the lease, then working, and waiting out what is down."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from typing import NoReturn, TypeVar

from confluent_kafka import KafkaException
from sqlalchemy.exc import IntegrityError, NoResultFound

from records.admin import Admin
from records.errors import ForeshockError
from records.sender import Sender
from replay.intake import metrics
from replay.intake.reader import TopicChanged
from replay.intake.session import Session
from replay.intake.stream import Setup
from storage.leases import Lease, leased
from storage.ownership import Fenced

log = logging.getLogger(__name__)

T = TypeVar("T")

CHORES_EVERY_S = 1
PATIENCE_S = 10
STUCK_AFTER_S = 120


class Intake:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._topic = setup, setup.broker.topics.records
        self._admin, self._sender = Admin(setup.broker), Sender(setup.broker)
        self._alive_s = time.monotonic()
        self._waiting_for: str | None = "starting"
        self._warned_s = 0.0

    def trouble(self) -> str | None:
        """For `/healthz`. Waiting for a service is no fault of intake's."""
        still_s = time.monotonic() - self._alive_s
        return f"stuck for {still_s:.0f} s" if still_s > STUCK_AFTER_S and not self.unready() else None

    def unready(self) -> str | None:
        """For `/readyz`."""
        return "waiting for PostgreSQL" if self._setup.database.down_since else self._waiting_for

    def run(self) -> NoReturn:
        """Works until it is interrupted, which is safe at any moment."""
        while True:
            with (
                leased(self._setup.database, self._topic, self._stand_by) as (lease, lost),
                metrics.ACTIVE.track_inprogress(),
            ):
                try:
                    while True:
                        self._work(lease, lost)
                except Fenced as error:
                    log.warning("Standing back: %s.", error)

    def _stand_by(self) -> None:
        if self._waiting_for != "standing by":
            log.info("Standing by: another intake reads %s, or did until a moment ago.", self._topic)
        self._waiting_for = "standing by"

    def _work(self, lease: Lease, lost: threading.Event) -> None:
        """Returns when a new session is needed."""
        session = self._patiently(lambda: Session(self._setup, lease, self._admin, self._sender))
        log.info("Reading %s.", lease.topic)
        with closing(session.reader):
            try:
                session.republish()
                while not (dropped := session.roster.dropped()):
                    if lost.is_set():
                        raise Fenced("another intake has taken over")
                    self._patiently(lambda: self._spell(session))
            except TopicChanged as error:
                log.warning("%s.", error)
                return
            except (IntegrityError, NoResultFound, ForeshockError):
                if not (dropped := session.roster.dropped()):
                    raise
        log.info("%s was dropped. Its next record begins a new cluster of that name.", ", ".join(dropped))

    def _spell(self, session: Session) -> None:
        """Works from one round of chores to the next."""
        session.reader.check()
        has_room = session.workers_keep_up()
        self._waiting_for = "waiting for Kafka to take frames"
        self._sender.flush()  # last, since the latest frames are acknowledged during the other chores
        if not has_room:
            self._wait("Waiting for workers to store what has been sent. If none runs, start `foreshock worker`.")
            return
        self._waiting_for, until_s = None, time.monotonic() + CHORES_EVERY_S
        while time.monotonic() < until_s:
            session.turn()
        self._alive_s = time.monotonic()

    def _patiently(self, attempt: Callable[[], T]) -> T:
        while True:
            try:
                return attempt()
            except KafkaException as error:
                self._wait(f"Waiting for Kafka. {self._admin.explain(error)}")

    def _wait(self, why: str) -> None:
        self._waiting_for = why
        if time.monotonic() > self._warned_s + PATIENCE_S:
            log.warning("%s", why)
            self._warned_s = time.monotonic()
        time.sleep(0.25)
