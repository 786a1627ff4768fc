"""A worker's life: from joining its group until it is told to stop, or cannot go on."""

import asyncio
import logging
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from aiokafka.errors import KafkaError
from confluent_kafka import KafkaException

from records.broker import Broker
from records.probes import serve_probes
from storage.database import Database
from storage.ownership import Fenced
from streams.worker.agent import Agent
from streams.worker.retention import retain
from streams.worker.watchdog import Stuck, Watchdog

log = logging.getLogger(__name__)

CHECKPOINT_ON_STOP_S = 20
LEAVE_GROUP_S = 3
THREADS = 256  # made on demand: a partition that waits for PostgreSQL holds one

CURED_BY_RESTART = (Fenced, Stuck, KafkaError, KafkaException)


def serve(broker: Broker, database: Database, probe_address: str, retention_days: int | None) -> BaseException | None:
    """Works until SIGINT or SIGTERM and returns None, or until something fails and returns that.

    Threads may still be blocked on a service, so the caller must end or replace the process without joining them.
    """
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    loop.set_default_executor(ThreadPoolExecutor(THREADS))
    return loop.run_until_complete(_serve(broker, database, probe_address, retention_days))


async def _serve(
    broker: Broker, database: Database, probe_address: str, retention_days: int | None
) -> BaseException | None:
    told_to_stop: asyncio.Future[None] = asyncio.Future()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: told_to_stop.done() or told_to_stop.set_result(None)
        )
    agent = Agent(broker, database)
    watchdog = Watchdog(agent)
    serve_probes(probe_address, watchdog.trouble, watchdog.unready)
    tasks = [agent.spawn(agent.app.start()), agent.spawn(watchdog.run()), agent.spawn(retain(agent, retention_days))]
    await asyncio.wait([told_to_stop, agent.failure], return_when=asyncio.FIRST_COMPLETED)
    for chore in tasks[1:]:
        chore.cancel()
    if told_to_stop.done():
        with suppress(TimeoutError):
            await asyncio.wait_for(agent.finish(), CHECKPOINT_ON_STOP_S)
    await asyncio.wait([agent.spawn(agent.app.leave_group())], timeout=LEAVE_GROUP_S)
    return None if told_to_stop.done() else agent.failure.result()
