"""Reads every partition of the records topic, and knows when each message arrived and which partitions are behind."""

import logging
import time
from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress, filterfalse
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Consumer, IsolationLevel, KafkaError, Message, TopicCollection, TopicPartition
from confluent_kafka.admin import OffsetSpec

from records.admin import TIMEOUT_S, Admin
from records.broker import Broker
from storage.intake import Position

log = logging.getLogger(__name__)

TICK_S = 0.075
"""From one turn's start to the next. Every turn's frames cost the workers a fixed time, however few their records."""

GLANCE_S = 0.01
"""How often it notes what has arrived meanwhile. A record's allowance runs from then."""

BATCH_MESSAGES = 20_000
CATCH_UP_S = 0.5


class TopicChanged(Exception):
    """The topic was replaced, has new partitions, or has lost messages. Reading must begin anew."""


@dataclass(frozen=True)
class Survey:
    topic_id: str
    spans: dict[int, range]


@dataclass(frozen=True)
class Messages:
    values: list[bytes | None]
    partition: np.ndarray
    offset: np.ndarray
    arrived_s: np.ndarray
    """When intake first knew that the message was in the topic."""
    stamped_ms: np.ndarray
    """Kafka's timestamp, which is when it was sent."""


def survey(admin: Admin, topic: str) -> Survey:
    topic_id, partitions = _describe(admin, topic)
    return Survey(topic_id, admin.spans(topic, range(partitions)))


def _describe(admin: Admin, topic: str) -> tuple[str, int]:
    found = admin.client.describe_topics(TopicCollection([topic]), request_timeout=TIMEOUT_S)[topic].result()
    return str(found.topic_id), len(found.partitions)


class Reader:
    """Offsets are kept in PostgreSQL, so it joins no group. Methods raise `KafkaException` while Kafka is down."""

    def __init__(self, broker: Broker, admin: Admin, topic_id: str, positions: dict[int, Position]) -> None:
        self.topic, self.topic_id = broker.topics.records, topic_id
        self.next_offsets = {partition: position.first_offset for partition, position in positions.items()}
        self.looked_s = 0.0
        """A partition that is not `behind` has given all that it held at this time."""
        self._admin, self._began_at = admin, positions
        self._ends: dict[int, list[tuple[int, float]]] = {partition: [] for partition in positions}
        """Offsets that each partition is known to have reached, and since when."""
        self._paused: set[int] = set()
        self._unclaimed: list[Message] = []
        self._places: list[tuple[np.ndarray, np.ndarray]] = []
        """The partitions and offsets of the unclaimed messages."""
        self._tick_s = 0.0
        self._consumer = Consumer(
            {
                **broker.librdkafka(),
                "group.id": f"{broker.topics.prefix}.intake",
                "enable.auto.commit": False,
                "auto.offset.reset": "error",
                "enable.partition.eof": True,  # the only sign of having passed an aborted transaction
                "fetch.wait.max.ms": 20,
                "fetch.queue.backoff.ms": 10,
                "reconnect.backoff.max.ms": 1000,
            }
        )
        self._consumer.assign([TopicPartition(self.topic, *start) for start in self.next_offsets.items()])

    @property
    def behind(self) -> set[int]:
        return {partition for partition, unread in self._lags().items() if unread}

    @property
    def lag(self) -> int:
        return sum(self._lags().values())

    def read(self, full: Collection[int], expecting: bool) -> Messages:
        """Returns the next messages of the partitions that are not `full`, at the next tick unless there is a backlog.

        It finds out how far the topic reaches, unless nothing came and the caller is not `expecting` to release.
        """
        self._pause(set(full))
        self._consume(0)
        while self.behind <= self._paused and self._has_room() and (left_s := self._tick_s - time.monotonic()) > 0:
            time.sleep(min(left_s, GLANCE_S))
            self._consume(0)
        self._tick_s = time.monotonic() + TICK_S
        if self._unclaimed or expecting:
            self._look()
        while self.behind - self._paused and self._has_room() and time.time() < self.looked_s + CATCH_UP_S:
            self._consume(0.002)
        return self._claim()

    def check(self) -> None:
        """Raises `TopicChanged` if the topic is no longer the one that is being read."""
        if _describe(self._admin, self.topic) != (self.topic_id, len(self.next_offsets)):
            raise TopicChanged(f"{self.topic} was replaced, or has new partitions")

    def position(self, partition: int, waiting: np.ndarray) -> Position:
        """Returns where to begin again, given the offsets that were read and are still held."""
        began, next_offset = self._began_at[partition], self.next_offsets[partition]
        not_read_again = began.waiting[began.waiting.searchsorted(next_offset) :]
        return Position(max(next_offset, began.next_offset), np.sort(np.concatenate([waiting, not_read_again])))

    def close(self) -> None:
        self._consumer.close()

    def _lags(self) -> dict[int, int]:
        return {p: max(ends[-1][0] - self.next_offsets[p], 0) for p, ends in self._ends.items() if ends}

    def _has_room(self) -> bool:
        return len(self._unclaimed) < BATCH_MESSAGES

    def _pause(self, full: set[int]) -> None:
        self._consumer.pause([TopicPartition(self.topic, partition) for partition in full - self._paused])
        self._consumer.resume([TopicPartition(self.topic, partition) for partition in self._paused - full])
        self._paused = full

    def _look(self) -> None:
        asked_s = time.time()
        request = {TopicPartition(self.topic, partition): OffsetSpec.latest() for partition in self._ends}
        options = {"isolation_level": IsolationLevel.READ_COMMITTED, "request_timeout": TIMEOUT_S}
        for asked, answer in self._admin.client.list_offsets(request, **options).items():
            self._note_end(asked.partition, answer.result().offset)
        self.looked_s = asked_s

    def _note_end(self, partition: int, end: int) -> None:
        ends = self._ends[partition]
        if not ends or end > ends[-1][0]:
            ends.append((end, time.time()))

    def _consume(self, wait_s: float) -> None:
        messages: list[Any] = self._consumer.consume(max(BATCH_MESSAGES - len(self._unclaimed), 1), wait_s)
        notices: list[Any] = [*filter(Message.error, messages)]
        if notices:
            messages = [*filterfalse(Message.error, messages)]
        partitions = np.fromiter(map(Message.partition, messages), np.int32, len(messages))
        offsets = np.fromiter(map(Message.offset, messages), np.int64, len(messages))
        self._unclaimed += messages
        self._places.append((partitions, offsets))
        for partition in np.unique(partitions).tolist():
            self.next_offsets[partition] = int(offsets[partitions == partition][-1]) + 1
            self._note_end(partition, self.next_offsets[partition])
        for notice in notices:
            code = notice.error().code()
            if code == KafkaError._PARTITION_EOF:
                self.next_offsets[notice.partition()] = max(self.next_offsets[notice.partition()], notice.offset())
            elif code == KafkaError._AUTO_OFFSET_RESET:
                raise TopicChanged(f"{self.topic} no longer holds the next message of partition {notice.partition()}")
            else:
                log.warning("Reading %s: %s", self.topic, notice.error().str())

    def _claim(self) -> Messages:
        """Hands over what was consumed, less what was released before the last restart."""
        messages, places, self._unclaimed, self._places = self._unclaimed, self._places, [], []
        partitions, offsets = map(np.concatenate, zip(*places, strict=True))
        stamped_ms = np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64, len(messages))
        arrived_s = np.zeros(len(messages))
        fresh = np.ones(len(messages), bool)
        for partition in np.unique(partitions).tolist():
            rows = np.flatnonzero(partitions == partition)
            began, ends = self._began_at[partition], self._ends[partition]
            limits, seen_s = zip(*ends, strict=True)
            arrived_s[rows] = np.array(seen_s)[np.searchsorted(limits, offsets[rows], "right")]
            del ends[: min(int(np.searchsorted(limits, offsets[rows[-1]], "right")), len(ends) - 1)]
            if offsets[rows[0]] < began.next_offset:
                fresh[rows] = (offsets[rows] >= began.next_offset) | np.isin(offsets[rows], began.waiting)
        values = [*map(Message.value, messages if fresh.all() else compress(messages, fresh))]
        return Messages(values, partitions[fresh], offsets[fresh], arrived_s[fresh], stamped_ms[fresh])
