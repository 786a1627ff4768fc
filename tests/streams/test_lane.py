"""Lanes share their turns, so one that ends, however it does, must leave them to the others."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest
from aiokafka.errors import KafkaConnectionError

from storage import ownership
from storage.clusters import LIVE
from storage.database import Database
from streams.worker import gathering, lane
from streams.worker.catalog import Catalog
from streams.worker.lane import Lane, Turns
from streams.worker.processor import Message, Services
from tests.bypass import BROKER, Bypass
from tests.story import Story

PATIENCE_S = 60


class Worker:
    """Its lanes take one live partition, which holds two frames of one record each."""

    def __init__(self, database):
        self.database, self.turns = database, Turns()
        self.live = Bypass(database, "live", frame_rows=1, source=LIVE)
        self.live.publish(Story().start("a").finish().table())
        self.frames = self.live.logs.frames[0]

    def claim(self):
        return ownership.claim(self.database, BROKER.topics.frames, 0)

    async def gathering_lane(self, save_chunk=None, frames=None):
        """Returns a lane, and its task, once it has scored the frames and stored nothing."""
        services = Services(self.database, Catalog(self.database), self.live.logs, BROKER.topics)
        started = Lane(services, Mock(), self.claim(), save_chunk or AsyncMock(return_value=0), self.turns)
        for offset, frame in enumerate(self.frames[:frames]):
            await started.offer(Message(offset, frame, 0))
        running = asyncio.create_task(started.run(memoryview(b"")))
        while not (started.processor and started.processor.is_gathering):
            await asyncio.sleep(0.01)
        return started, running

    def stored(self):
        """Returns how many events are stored, the offset after them, and the checkpoint's."""
        claim = self.claim()
        return len(self.live.view("events")), claim.next_offset, claim.checkpoint.offset


@pytest.fixture
def worker(database_url, monkeypatch):
    for module in (gathering, lane):
        monkeypatch.setattr(module, "GATHER_S", 3600)
    return Worker(Database(database_url))


def play(scene):
    asyncio.run(asyncio.wait_for(scene(), PATIENCE_S))


def test_a_lane_that_is_fenced_as_it_takes_a_checkpoint_lets_the_next_one_take_its_own(worker):
    async def scene():
        fenced, failing = await worker.gathering_lane()
        owner, running = await worker.gathering_lane()
        fenced.close(with_checkpoint=True)
        with pytest.raises(ExceptionGroup) as raised:
            await failing
        assert raised.group_contains(ownership.Fenced)
        assert not worker.turns.saving.locked()
        owner.close(with_checkpoint=True)
        await running

    play(scene)
    assert worker.stored() == (2, 2, 2)


def test_if_kafka_refuses_a_checkpoint_what_was_gathered_is_still_stored(worker):
    async def scene():
        owner, running = await worker.gathering_lane(AsyncMock(side_effect=KafkaConnectionError))
        owner.close(with_checkpoint=True)
        await running
        assert not worker.turns.saving.locked()

    play(scene)
    assert worker.stored() == (2, 2, 0)


def test_what_was_gathered_is_stored_before_deleted_frames_are_skipped(worker):
    async def scene():
        owner, running = await worker.gathering_lane(frames=1)
        owner.skip_to(5)
        while not owner.claim.checkpoint.chunks:
            await asyncio.sleep(0.01)
        owner.close(with_checkpoint=False)
        await running

    play(scene)
    assert worker.stored() == (1, 5, 5)
