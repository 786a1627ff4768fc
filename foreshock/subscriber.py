"""Reads the alert topics, as any subscriber would."""

import logging
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition
from pydantic import ValidationError

from foreshock.terminal import printable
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
    partitions = alert_partitions(Admin(broker), broker, kinds or ALERT_KINDS)
    with closing(alert_consumer(broker)) as consumer:
        consumer.assign(partitions)
        events = _distinct(consumer, {(found.topic, found.partition) for found in partitions})
        yield from sorted(iter(lambda: next(events), None), key=lambda event: (event.data.cluster, event.time))
        if follow:
            yield from filter(None, events)


def worded(event: AlertEvent) -> str:
    """Returns one line for a terminal."""
    alert = event.data
    heading = f"{event.time:%Y-%m-%d %H:%M:%S}Z {alert.cluster} {alert.kind} {alert.change} ({event.severity})"
    return printable(f"{heading}: {alert.evidence.get('resolution', alert.summary)}".replace("\n", " "))


def parse_alert(message: Message) -> AlertEvent | None:
    """Warns of a message that is no alert."""
    try:
        return AlertEvent.model_validate_json(message.value() or b"")
    except ValidationError:
        log.warning("%s has a message at offset %d that is not an alert.", message.topic(), message.offset())
        return None


def alert_consumer(broker: Broker) -> Consumer:
    """Returns a consumer that commits nothing, and tells when it reaches a partition's end."""
    config = {
        "group.id": f"{broker.topics.prefix}.readers",  # required, though the group is never joined
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 100,
    }
    return Consumer(broker.librdkafka() | config)


def alert_partitions(admin: Admin, broker: Broker, kinds: Iterable[str]) -> list[TopicPartition]:
    names = [broker.topics.alerts(kind) for kind in kinds]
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
        if (event := parse_alert(message)) and event.id not in seen:
            seen[event.id] = None
            if len(seen) > REMEMBERED_IDS:
                seen.popitem(last=False)
            yield event
