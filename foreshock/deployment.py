"""Kafka and PostgreSQL, ready for use: the user's own or the local ones, with their topics and tables in place."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from foreshock import topics
from foreshock.background import in_background
from foreshock.connections import open_broker, open_store
from foreshock.settings import Settings
from records.broker import Broker
from storage import clusters, ownership
from storage.database import Database
from storage.migrate import database_id

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Deployment:
    settings: Settings
    broker: Broker
    database: Database


@contextmanager
def deploy(
    settings: Settings, role: str = "client", patient: bool = False, meanwhile: Callable[[Database], None] | None = None
) -> Iterator[Deployment]:
    """Starts the local services that are needed and not running, and lets go of them on leaving.

    A `patient` caller waits for a service that is down, and any other gets an error. `role` names its database
    sessions. `meanwhile` is called as soon as the database is ready, while Kafka may still be starting.
    """
    with _left_together() as (kafka, postgres):
        with ThreadPoolExecutor(1) as pool:
            starting_kafka = pool.submit(kafka.enter_context, open_broker(settings))
            database = postgres.enter_context(open_store(settings, role, check=not patient))
            if meanwhile:
                meanwhile(database)
            broker = starting_kafka.result().serving(database_id(database))
        partitions = max([settings.partitions, *(cluster.partitions for cluster in clusters.every(database))])
        while True:
            try:
                layout = topics.prepare(broker, partitions, settings.replication_factor)
                break
            except topics.KafkaDown as error:
                if not patient:
                    raise
                log.warning("Waiting for Kafka. %s", error)
                time.sleep(1)
        ownership.register(database, broker.topics.frames, layout.topic_id, layout.spans)
        yield Deployment(settings, broker, database)


@contextmanager
def _left_together() -> Iterator[tuple[ExitStack, ExitStack]]:
    """Each local service takes a while to stop."""
    first, second = ExitStack(), ExitStack()
    try:
        yield first, second
    finally:
        leaving_second = in_background("leave", second.close)
        try:
            first.close()
        finally:
            leaving_second.result()
