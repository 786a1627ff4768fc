"""A worker's life: from joining its group until it is told to stop, or cannot go on."""

import asyncio
import logging
import signal
from concurrent.futures import ThreadPoolExecutor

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
    told_to_stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, told_to_stop.set)
    agent = Agent(broker, database)
    watchdog = Watchdog(agent)
    serve_probes(probe_address, watchdog.trouble, watchdog.unready)
    agent.spawn(agent.app.start())
    chores = [agent.spawn(work) for work in (watchdog.run(), retain(agent, retention_days), told_to_stop.wait())]
    await asyncio.wait([chores[-1], agent.failure], return_when=asyncio.FIRST_COMPLETED)
    for chore in chores:
        chore.cancel()
    if told_to_stop.is_set():
        await asyncio.wait([agent.spawn(agent.finish())], timeout=CHECKPOINT_ON_STOP_S)
    await asyncio.wait([agent.spawn(agent.app.leave_group())], timeout=LEAVE_GROUP_S)
    return None if told_to_stop.is_set() else agent.failure.result()
