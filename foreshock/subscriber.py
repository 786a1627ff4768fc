"""Reads the alert topics, as any subscriber would."""

import logging
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
from pydantic import ValidationError

from records.admin import TIMEOUT_S, Admin
from records.broker import ALERT_KINDS, Broker
from records.errors import ForeshockError
from records.messages import AlertEvent

log = logging.getLogger(__name__)

REMEMBERED_IDS = 100_000


def read_alerts(broker: Broker, kinds: list[str] | None, follow: bool) -> Iterator[AlertEvent]:
    """Yields what the topics hold, by cluster and event time, and with `follow` then each message as it comes."""
    if unknown := set(kinds or ()) - ALERT_KINDS.keys():
        raise ForeshockError(f"There is no alert of kind {unknown.pop()!r}. The kinds are {', '.join(ALERT_KINDS)}.")
    partitions = _partitions(broker, [broker.topics.alerts(kind) for kind in kinds or ALERT_KINDS])
    config = {
        **broker.librdkafka(),
        "group.id": f"{broker.topics.prefix}.readers",  # required, though the group is never joined
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 50,
    }
    with closing(Consumer(config)) as consumer:
        consumer.assign(partitions)
        events = _distinct(consumer, {(found.topic, found.partition) for found in partitions})
        yield from sorted(iter(lambda: next(events), None), key=lambda event: (event.data.cluster, event.time))
        if follow:
            yield from filter(None, events)


def _partitions(broker: Broker, names: list[str]) -> list[TopicPartition]:
    admin = Admin(broker)
    try:
        topics = admin.client.list_topics(timeout=TIMEOUT_S).topics
    except KafkaException as error:
        raise ForeshockError(admin.explain(error)) from None
    if not (present := [name for name in names if name in topics]):
        raise ForeshockError(
            f"Kafka has no topic {broker.topics.alerts('*')} yet. Start `foreshock run` or `foreshock up`."
        )
    return [TopicPartition(name, number, OFFSET_BEGINNING) for name in present for number in topics[name].partitions]


def _distinct(consumer: Consumer, unread: set[tuple]) -> Iterator[AlertEvent | None]:
    """Never ends. Yields None whenever it is up to date with every partition."""
    seen: OrderedDict[str, None] = OrderedDict()
    while True:
        if (message := consumer.poll(0.5)) is None:
            continue
        if error := message.error():
            if error.code() != KafkaError._PARTITION_EOF:
                raise ForeshockError(f"Cannot read {message.topic()}: {error.str()}")
            unread.discard((message.topic(), message.partition()))
            if not unread:
                yield None
            continue
        try:
            event = AlertEvent.model_validate_json(message.value() or b"")
        except ValidationError:
            log.warning("%s has a message at offset %d that is not an alert.", message.topic(), message.offset())
            continue
        if event.id not in seen:
            seen[event.id] = None
            if len(seen) > REMEMBERED_IDS:
                seen.popitem(last=False)
            yield event
