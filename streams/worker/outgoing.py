"""Alerts and rejects on their way to their topics: into the outbox with their results, and from there to Kafka."""

import pyarrow as pa

from records.broker import Topics
from records.messages import AlertEvent, Outgoing, Reject
from records.sender import Sender
from storage import outbox
from storage.database import Database


def alert_message(event: AlertEvent, topics: Topics) -> Outgoing:
    key = f"{event.data.cluster}/{event.subject}"
    return Outgoing(topics.alerts(event.data.kind), key, event.model_dump_json(), "application/cloudevents+json")


def reject_messages(rejects: pa.Table, topics: Topics) -> list[Outgoing]:
    """Takes rows of the `rejects` table."""
    parsed = (Reject.model_validate({"cluster": None, "raw": None, **row}) for row in rejects.to_pylist())
    return [
        Outgoing(
            topics.rejects, f"{reject.cluster or ''}/{reject.source}", reject.model_dump_json(), "application/json"
        )
        for reject in parsed
    ]


def relay(database: Database, sender: Sender, partition: int) -> None:
    """Returns once Kafka has all of the partition's outbox. After a crash, some of it is sent again."""
    while waiting := outbox.oldest(database, partition):
        for message in waiting.values():
            sender.send(message.topic, message.value, key=message.key, headers={"content-type": message.content_type})
        sender.flush()
        outbox.remove(database, [*waiting])
        if len(waiting) < outbox.MESSAGES_AT_A_TIME:
            return
