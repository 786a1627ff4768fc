"""Each workaround, against a real broker. Without it, its test fails."""

import asyncio
import socket
import uuid
from contextlib import asynccontextmanager, closing
from unittest.mock import AsyncMock

import pytest
from aiokafka.errors import GroupAuthorizationFailedError
from confluent_kafka import Consumer, TopicPartition
from faust.types import TP

from foreshock import topics
from records.broker import Broker
from records.sender import Sender
from storage import ownership
from storage.database import Database
from storage.migrate import migrate
from streams.worker import watchdog
from streams.worker.agent import Agent
from streams.worker.faust_fixes import App, CheckpointTable


@pytest.fixture
def broker(kafka):
    broker = Broker.parse(kafka, f"test{uuid.uuid4().hex[:8]}")
    topics.prepare(broker, 1, None)
    sender = Sender(broker)
    for number in range(5):
        sender.send(broker.topics.frames, b"frame", partition=0)
        sender.send(broker.topics.state, b"chunk", key=str(number), partition=0)
    sender.flush()
    return broker


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


@asynccontextmanager
async def started(app):
    await app.start()
    try:
        yield
    finally:
        await app.leave_group()
        await app.stop()


def test_faust_reads_from_where_it_is_told(broker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    positions, offsets, order = {TP(broker.topics.frames, 0): 3}, [], []

    async def story():
        app = App(broker, lambda: positions)
        with closing(Consumer({"bootstrap.servers": broker.servers, "group.id": app.conf.id})) as member:
            member.commit(offsets=[TopicPartition(broker.topics.frames, 0, 5)], asynchronous=False)

        async def assigned(partitions):
            await asyncio.sleep(0.2)
            order.append(partitions)

        async def recovered(event):
            order.append(event.message.offset)

        changelog = app.topic(broker.topics.state, acks=False)
        table = CheckpointTable(
            app, name="t", key_type=bytes, value_type=bytes, changelog_topic=changelog, on_changelog_event=recovered
        )
        table.on_assigned, table.first_offset_needed = assigned, lambda _: 2
        app.tables.add(table)

        @app.agent(app.topic(broker.topics.frames, acks=False))
        async def read(stream):
            async for event in stream.events():
                offsets.append(event.message.offset)

        async with started(app):
            await until(lambda: len(offsets) >= 2)
            assert offsets[:2] == [3, 4], "it starts at our offset, not at the group's"
            assert order == [{0}, 2, 3, 4], "the claim comes first, and recovery starts at the pointer"

            table.release(keep=lambda key: key == b"4")
            assert [*table.keys()] == [b"4"]

            positions[TP(broker.topics.frames, 0)] = 1
            app.consumer._read_offset[TP(broker.topics.frames, 0)] = 4  # as a message still on its way would
            await app.consumer._thread.call_thread(app.consumer._thread._consumer.seek, TP(broker.topics.frames, 0), 1)
            await until(lambda: 1 in offsets)

            assert app.consumer._thread._consumer._fetcher._fetch_max_wait_ms < 500
            assert app.consumer._thread._consumer._coordinator._session_timeout_ms <= 10_000
            with socket.socket() as web:
                web.bind(("127.0.0.1", app.conf.web_port))
        assert not [*tmp_path.iterdir()], "it leaves no folder behind"

    asyncio.run(story())


def test_recovery_starts_without_a_pause():
    async def story():
        tables = App(Broker("unused"), dict).tables
        tables.sleep, tables._update_channels, tables.recovery.start = AsyncMock(), AsyncMock(), AsyncMock()
        await tables.on_start()
        assert (tables.sleep.await_count, tables.recovery.start.await_count) == (0, 1)

    asyncio.run(story())


def test_a_coordinator_error_and_a_blocked_partition_do_not_go_unnoticed(broker, database_url, monkeypatch):
    database = Database(database_url)
    migrate(database)
    ownership.register(database, broker.topics.frames, "id", {0: range(0)})
    monkeypatch.setattr(watchdog, "UNHEALTHY_AFTER_S", 2)

    async def story():
        agent = Agent(broker, database)
        dog = watchdog.Watchdog(agent)
        assert dog.unready() == "recovering"
        watching = asyncio.create_task(dog.run())
        async with started(agent.app):
            await until(lambda: agent.lanes and agent.lanes[0].idle and agent.lanes[0].wanted == 5)
            assert dog.unready() is None
            with database.connect() as blocker:
                blocker.execute("select from foreshock_data.partitions for update")
                sender = Sender(broker)
                sender.send(broker.topics.frames, b"frame", partition=0)
                sender.flush()
                await until(lambda: "stored nothing" in (dog.trouble() or ""))
            await until(lambda: dog.trouble() is None)

            agent.app.consumer._thread._consumer._coordinator._pending_exception = GroupAuthorizationFailedError()
            with pytest.raises(watchdog.Stuck, match="GroupAuthorizationFailedError"):
                await asyncio.wait_for(watching, 30)
            agent.app.consumer._thread._consumer._coordinator._pending_exception = None
            await agent.finish()

    asyncio.run(story())
