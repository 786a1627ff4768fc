"""Creates the topics that are missing, and checks those that exist."""

import time
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import ConfigResource, NewPartitions, NewTopic, ResourceType

from records.admin import TIMEOUT_S, Admin
from records.broker import ALERT_KINDS, Broker
from records.errors import ForeshockError
from records.frames import MAX_MESSAGE_BYTES

NEVER_EXPIRES = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
"""Workers trim these topics themselves, once a checkpoint has made the messages needless."""

SEGMENTS = {"segment.bytes": str(32 << 20), "max.message.bytes": "1048588"}  # only whole segments leave the disk


class KafkaDown(ForeshockError):
    pass


@dataclass(frozen=True)
class Layout:
    """What workers need to know of the frames topic."""

    topic_id: str
    spans: dict[int, range]


def prepare(broker: Broker, partitions: int, replication_factor: int | None) -> Layout:
    """Returns once all topics exist, with at least that many partitions for frames. Safe to run concurrently."""
    admin, topics = Admin(broker), broker.topics
    private = [topics.frames, topics.state]
    public = {topics.records: partitions, topics.rejects: 1, **{topics.alerts(kind): 1 for kind in ALERT_KINDS}}
    try:
        metadata = admin.client.list_topics(timeout=TIMEOUT_S)
        replicas = replication_factor or min(3, len(metadata.brokers))
        sizes = {name: len(metadata.topics[name].partitions) for name in private if name in metadata.topics}
        partitions = max([partitions, *sizes.values()])
        # With one replica, only the disk stands between a power cut and a log shorter than PostgreSQL remembers.
        durable = {"flush.messages": "1"} if replicas == 1 else {"min.insync.replicas": str(max(replicas - 1, 1))}
        wanted = [NewTopic(name, partitions, replicas, config=NEVER_EXPIRES | SEGMENTS | durable) for name in private]
        wanted += [NewTopic(name, count, replicas) for name, count in public.items()]
        if missing := [topic for topic in wanted if topic.topic not in metadata.topics]:
            _await(admin.client.create_topics(missing).values(), unless=KafkaError.TOPIC_ALREADY_EXISTS)
        if small := [NewPartitions(name, partitions) for name, size in sizes.items() if size < partitions]:
            _await(admin.client.create_partitions(small).values(), unless=KafkaError.INVALID_PARTITIONS)
        return _check(admin, private, partitions, replication_factor)
    except KafkaException as error:
        cause = error.args[0]
        passing = cause.retriable() or cause.code() in (KafkaError._TRANSPORT, KafkaError._TIMED_OUT)
        raise (KafkaDown if passing else ForeshockError)(admin.explain(error)) from None


def _await(answers: Iterable[Future], unless: int) -> None:
    """`unless` is the error that means that another process got there first."""
    for answer in answers:
        if (error := answer.exception()) and error.args[0].code() != unless:
            raise error


def _check(admin: Admin, names: list[str], partitions: int, replication_factor: int | None) -> Layout:
    deadline_s = time.monotonic() + TIMEOUT_S
    while True:  # a new topic takes a moment to reach every broker
        try:
            found = [answer.result() for answer in admin.client.describe_topics(TopicCollection(names)).values()]
            spans = [admin.spans(name, range(partitions)) for name in names]
            break
        except KafkaException:
            if time.monotonic() > deadline_s:
                raise
            time.sleep(0.05)
    for topic in found:
        resource = ConfigResource(ResourceType.TOPIC, topic.name)
        config = {
            name: entry.value for name, entry in admin.client.describe_configs([resource])[resource].result().items()
        }
        problems = [
            f"{name} is {config[name]}, not {value}" for name, value in NEVER_EXPIRES.items() if config[name] != value
        ]
        if int(config["max.message.bytes"]) <= MAX_MESSAGE_BYTES:
            problems.append(f"max.message.bytes is {config['max.message.bytes']}, not over {MAX_MESSAGE_BYTES}")
        replicas = min(len(partition.replicas) for partition in topic.partitions)
        if replicas < (replication_factor or 1):
            problems.append(f"it has {replicas} replicas, not {replication_factor}")
        if problems:
            raise ForeshockError(f"The topic {topic.name} could lose data: {'; '.join(problems)}. Change it in Kafka.")
    return Layout(str(next(topic.topic_id for topic in found if topic.name == names[0])), spans[0])
