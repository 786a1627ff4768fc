"""Every workaround for Faust 0.15.3. The rest of the worker uses only its public interface.

Faust's offsets are not used at all: PostgreSQL holds them, and the worker says where each partition is to be read.
"""

import ssl
from collections.abc import Awaitable, Callable
from typing import Any

import faust
from aiokafka.helpers import create_ssl_context
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from records.broker import Broker

FETCH_WAIT_MS = 200
SESSION_S = 10


class _NoOffsets(dict):
    """Faust drops messages below the last offset that it read, and can overwrite that just after a seek."""

    def __missing__(self, _: TP) -> None:
        return None

    def __setitem__(self, _: TP, __: int) -> None:
        pass


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        # Fixed at 1.5 s, during which a partition that was left out of the fetch is not read. Much less costs CPU.
        consumer._fetch_max_wait_ms = FETCH_WAIT_MS
        return consumer


class _Consumer(driver.Consumer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._read_offset = _NoOffsets()

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def perform_seek(self) -> None:
        await self.app.rewind()  # type: ignore[attr-defined]

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would log errors about partitions that are quiet, or whose offsets it never commits."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class _TableManager(TableManager):
    async def on_start(self) -> None:
        """Faust first sleeps for a second, in case more tables are declared. Ours is there before the app starts."""
        await self._update_channels()
        await self.recovery.start()


class App(faust.App):
    """A Faust app that reads from where `positions` says, and creates no topic, folder or web server."""

    def __init__(self, broker: Broker, positions: Callable[[], dict[TP, int]]) -> None:
        self._positions = positions
        super().__init__(
            broker.topics.workers_group,
            broker=[f"kafka://{server}" for server in broker.servers.split(",")],
            broker_credentials=credentials(broker),
            broker_session_timeout=SESSION_S,
            broker_heartbeat_interval=1,
            broker_request_timeout=30,
            broker_rebalance_timeout=20,
            consumer_auto_offset_reset="earliest",
            consumer_max_fetch_size=2 << 20,
            consumer_metadata_max_age_ms=5_000,  # so that added partitions are noticed
            key_serializer="raw",
            value_serializer="raw",
            store="memory://",
            stream_buffer_maxsize=64,
            stream_wait_empty=False,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
            TableManager=_TableManager,
        )

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self, loop=self.loop)

    def _create_directories(self) -> None:
        pass

    async def rewind(self) -> None:
        """Moves each assigned partition to where the worker wants it. Messages already on their way still arrive."""
        assigned = self.consumer.assignment()
        await self.consumer.seek_wait({tp: offset for tp, offset in self._positions().items() if tp in assigned})

    async def leave_group(self) -> None:
        """Lets the others take over at once. Stopping the whole app would take seconds, and save nothing."""
        thread = self.consumer._thread  # type: ignore[attr-defined]
        if thread._consumer and thread._consumer._coordinator:
            self.consumer.stop_flow()
            await thread.call_thread(thread._consumer._coordinator.close)

    def coordinator_error(self) -> BaseException | None:
        """Returns the error, if any, that has left the consumer out of its group. Faust never asks for it."""
        consumer = self.consumer._thread._consumer  # type: ignore[attr-defined]
        coordinator = consumer and consumer._coordinator
        task = coordinator and coordinator._coordination_task
        if task and task.done() and not task.cancelled():
            return task.exception()
        return coordinator and coordinator._pending_exception


class CheckpointTable(faust.Table):
    """A table that is read once, after recovery, and tells its owner of an assignment before recovery starts."""

    on_assigned: Callable[[set[int]], Awaitable[None]]
    first_offset_needed: Callable[[int], int]

    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], newly_assigned: set[TP], generation_id: int = 0
    ) -> None:
        await self.on_assigned({tp.partition for tp in assigned if tp.topic == self.changelog_topic_name})
        await super().on_rebalance(assigned, revoked, newly_assigned, generation_id)

    @property
    def changelog_topic_name(self) -> str:
        return self.changelog_topic.get_topic_name()

    def persisted_offset(self, tp: TP) -> int:
        return self.first_offset_needed(tp.partition) - 1

    def release(self, keep: Callable[[bytes], bool]) -> None:
        """Frees entries in this process alone. Deleting them would write to the changelog."""
        store: Any = self.data
        for key in [key for key in store.data if not keep(key)]:
            del store.data[key], store._key_partition[key]


def credentials(broker: Broker) -> Any:
    context: ssl.SSLContext | None = None
    if "ssl" in broker.protocol:
        context = create_ssl_context(cafile=broker.ca, certfile=broker.cert, keyfile=broker.key)
    if broker.username:
        return faust.SASLCredentials(
            username=broker.username, password=broker.password, mechanism=broker.mechanism, ssl_context=context
        )
    return faust.SSLCredentials(context) if context else None
