"""Feeds one `Triage` from the alert topics, and squares it with the `alerts` table.

An alert's row is committed before its first message is sent, so one with no row is of a cluster that was dropped.
"""

import heapq
import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from confluent_kafka import KafkaError, Message, TopicPartition

from foreshock.delivery.triage import Triage
from foreshock.subscriber import alert_consumer, alert_partitions, parse_alert
from records.admin import Admin
from records.broker import ALERT_KINDS, Broker
from records.schema import SECOND_US
from storage import clusters, stored_alerts
from storage.database import Database

log = logging.getLogger(__name__)

BATCH_MESSAGES = 2000
CHORES_EVERY_S = 2
CAUGHT_UP_S = 300
PACE_SPAN_S = 120


class Feed:
    """With empty `notes` it begins with the open alerts, or with all that the topics hold if `replayed` is wanted.

    Opening it raises `KafkaException` or `ForeshockError` while Kafka is down. After that, nothing does.
    """

    def __init__(self, broker: Broker, database: Database, notes: Mapping[str, Any], replayed: bool) -> None:
        self.triage = Triage(notes, replayed)
        self._database, self._replayed = database, replayed
        self._moved: dict[str, int] = {}
        self._squared, self._chores_s = False, 0.0
        self._paces: dict[int, tuple[float, float, bool]] = {}
        admin, starts = Admin(broker), []
        for found in alert_partitions(admin, broker, ALERT_KINDS):
            span, key = admin.spans(found.topic, [found.partition])[found.partition], _key(found.topic, found.partition)
            offset = notes.get(key, span.start if notes or replayed else span.stop)
            if not span.start <= offset <= span.stop:
                log.warning("Kafka has deleted unread messages of %s. The `alerts` view stands in.", found.topic)
                offset = span.start
            self._moved[key] = offset
            starts.append(TopicPartition(found.topic, found.partition, offset))
        self._unread = set(self._moved)
        self._consumer = alert_consumer(broker)
        self._consumer.assign(starts)

    def turn(self, wait_s: float) -> dict[str, Any]:
        """Reads what has come, waiting so long if that is nothing. Returns what has changed in the notes."""
        self._hear(self._read(wait_s))
        if not self._unread and time.monotonic() >= self._chores_s:
            self._chores_s = time.monotonic() + CHORES_EVERY_S
            if not self._squared:
                self._square()
            if self.triage.open:
                self._review()
        moved, self._moved = self._moved, {}
        return moved | self.triage.take_changes()

    def close(self) -> None:
        self._consumer.close()

    def _read(self, wait_s: float) -> list[Message]:
        """Returns messages in the order of publication, and each partition's in its own."""
        read, message = defaultdict(list), self._consumer.poll(wait_s)
        for left in reversed(range(BATCH_MESSAGES)):
            if message is None:
                break
            key, error = _key(message.topic(), message.partition()), message.error()
            if not error:
                read[key].append(message)
                self._moved[key] = (message.offset() or 0) + 1
            elif error.code() == KafkaError._PARTITION_EOF:
                self._unread.discard(key)
            else:
                log.warning("Reading %s: %s", message.topic(), error.str())
            message = self._consumer.poll(1 if self._unread else 0) if left else None
        return [*heapq.merge(*read.values(), key=_published)]

    def _hear(self, messages: list[Message]) -> None:
        events = [(event, _published(message)) for message in messages if (event := parse_alert(message))]
        standing = stored_alerts.standing(self._database, {event.data.id for event, _ in events}) if events else {}
        for event, published in events:
            if row := standing.get(event.data.id):
                self.triage.hear(event, row.cluster_id, published)

    def _square(self) -> None:
        """Learns what the topics did not tell: what was open before the first start, or Kafka has deleted since."""
        for event, cluster_id in stored_alerts.latest(self._database, self.triage.open.keys(), self._replayed):
            self.triage.hear(event, cluster_id, datetime.now(UTC))
        self._squared = True

    def _review(self) -> None:
        # The clocks are read first, so an alert that is still open afterwards has outlasted the history.
        held = any(not known.page for known in self.triage.open.values())
        caught_up = self._caught_up() if held else set()
        standing, now = stored_alerts.standing(self._database, self.triage.open.keys()), datetime.now(UTC)
        for alert_id, known in sorted(self.triage.open.items(), key=lambda entry: entry[1].event.time):
            row = standing.get(alert_id)
            if row is None or row.cluster_id != known.cluster_id:
                self.triage.drop(alert_id, now)
            elif not known.page and row.is_open and row.cluster_id in caught_up:
                self.triage.release(alert_id, now)

    def _caught_up(self) -> set[int]:
        """Returns the clusters that are at the present, or keep pace with it some way behind."""
        now_s, found = time.time(), set()
        for cluster, clock_us in clusters.clocks(self._database).items():
            clock_s = clock_us / SECOND_US
            then_s, then_clock_s, steady = self._paces.setdefault(cluster.id, (now_s, clock_s, False))
            if now_s - then_s >= PACE_SPAN_S:
                steady = 0.5 <= (clock_s - then_clock_s) / (now_s - then_s) <= 2
                self._paces[cluster.id] = now_s, clock_s, steady
            if steady or now_s - clock_s < CAUGHT_UP_S:
                found.add(cluster.id)
        return found


def _key(topic: str | None, partition: int | None) -> str:
    return f"offset/{topic}/{partition}"


def _published(message: Message) -> datetime:
    return datetime.fromtimestamp(min(message.timestamp()[1] / 1000, time.time()), UTC)
