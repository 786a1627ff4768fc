"""Messages that were committed with their results, and are still to be sent to Kafka."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from records.messages import Outgoing
from storage.database import autocommitted, transaction
from storage.tables import outbox

MESSAGES_AT_A_TIME = 10_000


@autocommitted
def oldest(connection: sa.Connection, partition: int) -> dict[int, Outgoing]:
    """Returns a partition's unsent messages by id, in the order in which they were written."""
    rows = connection.execute(outbox.select().filter_by(partition=partition).order_by("id").limit(MESSAGES_AT_A_TIME))
    return {row.id: Outgoing(row.topic, row.key, row.value, row.content_type) for row in rows}


@autocommitted
def remove(connection: sa.Connection, ids: list[int]) -> None:
    connection.execute(outbox.delete().where(outbox.c.id == sa.any_(sa.literal(ids, ARRAY(sa.BigInteger)))))


@transaction
def holds_any_of(connection: sa.Connection, cluster: str) -> bool:
    waiting = sa.exists().where(outbox.c.key.startswith(f"{cluster}/", autoescape=True))
    return connection.execute(sa.select(waiting)).scalar_one()
