"""The Faust agent and its table: hands frames to the partitions that this worker owns, and their state to Kafka."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

import faust
from faust.types import TP

from records.admin import Admin
from records.broker import Broker
from records.sender import Sender
from storage import ownership
from storage.database import Database
from storage.ownership import Claim
from streams.worker import metrics
from streams.worker.catalog import Catalog
from streams.worker.faust_fixes import App, CheckpointTable
from streams.worker.lane import Lane, Turns, chunk_key
from streams.worker.processor import Message, Services

log = logging.getLogger(__name__)

NEWS_OF_REBALANCE_S = 2


class Agent:
    """Create it inside the event loop. `failure` gets the first exception that anything in it raises."""

    def __init__(self, broker: Broker, database: Database) -> None:
        self.topics = broker.topics
        self.admin = Admin(broker)
        self.database = database
        self.lanes: dict[int, Lane] = {}
        self.running: dict[Lane, asyncio.Task] = {}
        self.failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self.recovery_moved_s = time.monotonic()
        self.recovered_once = False
        self._tasks: set[asyncio.Task] = set()
        self._turns = Turns()
        self._services = Services(database, Catalog(database), Sender(broker), broker.topics)

        self.app = App(broker, self._positions)
        changelog = self.app.topic(self.topics.state, acks=False)
        self.table = CheckpointTable(
            self.app,
            name="tasks",
            key_type=bytes,
            value_type=bytes,
            changelog_topic=changelog,
            recovery_buffer_size=16,
            on_recover=self._start_lanes,
            on_changelog_event=self._note_recovery,
        )
        self.table.on_assigned = self._assign
        self.table.first_offset_needed = self._first_chunk_needed
        self.app.tables.add(self.table)
        frames = self.app.topic(self.topics.frames, acks=False, allow_empty=True)
        self.app.agent(frames, name="tasks")(self._read_frames)

    def fail(self, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if not self.failure.done():
            self.failure.set_result(error)

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task:
        """Runs `work` in the background. If it raises, the worker fails."""
        task = asyncio.create_task(work)
        self._tasks.add(task)  # the event loop's own reference is weak
        task.add_done_callback(self._on_done)
        return task

    def _on_done(self, task: asyncio.Task) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)

    async def finish(self) -> None:
        """Returns once every partition has completed its transaction and saved a checkpoint."""
        for lane in self.lanes.values():
            lane.close(with_checkpoint=True)
        await asyncio.gather(*self.running.values(), return_exceptions=True)

    async def _read_frames(self, stream: faust.StreamT) -> None:
        """If this raises, Faust drops the message and carries on. That loses nothing: a lane waits for its offset."""
        async for event in stream.events():
            message = event.message
            if (lane := self.lanes.get(message.partition)) and lane in self.running:
                await lane.offer(Message(message.offset, message.value or b"", message.timestamp))

    async def _assign(self, partitions: set[int]) -> None:
        """Claims before recovery starts, so that no checkpoint can be newer than what recovery will read."""
        try:
            for partition, lane in [*self.lanes.items()]:
                if partition not in partitions or not await asyncio.to_thread(
                    ownership.holds, self.database, lane.claim
                ):
                    del self.lanes[partition]
                    lane.close(with_checkpoint=False)
            for partition in sorted(partitions - self.lanes.keys()):
                claim = await asyncio.to_thread(self._claim, partition)
                self.lanes[partition] = Lane(self._services, self.admin, claim, self._save_chunk, self._turns)
            self.recovery_moved_s = time.monotonic()
        except Exception as error:
            self.fail(error)

    def _claim(self, partition: int) -> Claim:
        claim = ownership.claim(self.database, self.topics.frames, partition)
        if claim.checkpoint.chunks:
            held = self.admin.spans(self.topics.state, [partition])[partition]
            if claim.checkpoint.first not in held or claim.checkpoint.last not in held:
                claim = replace(claim, checkpoint=ownership.abandon_checkpoint(self.database, claim, self.topics.state))
                metrics.GAPS.inc()
        return claim

    def _first_chunk_needed(self, partition: int) -> int:
        if (lane := self.lanes.get(partition)) is None:
            return 0
        return lane.claim.checkpoint.last + 1 if lane in self.running else lane.claim.checkpoint.first

    async def _note_recovery(self, _: object) -> None:
        self.recovery_moved_s = time.monotonic()

    async def _start_lanes(self) -> None:
        still_needed = set()
        for partition, lane in self.lanes.items():
            if lane in self.running:
                continue
            pointer = lane.claim.checkpoint
            keys = [chunk_key(partition, pointer.name, number) for number in range(pointer.chunks)]
            if all(key in self.table for key in keys):
                saved = memoryview(b"".join(self.table[key] for key in keys))
                self.running[lane] = self.spawn(self._run(lane, saved))
            else:  # it was assigned while this recovery was under way, and the next one will read it
                still_needed.update(keys)
        self.recovered_once = True
        self.table.release(keep=still_needed.__contains__)
        log.info("Working on partitions: %s.", ", ".join(map(str, sorted(self.lanes))) or "none")

    async def _run(self, lane: Lane, saved: memoryview) -> None:
        try:
            await lane.run(saved)
        except* ownership.Fenced:
            await asyncio.sleep(NEWS_OF_REBALANCE_S)  # the new owner may merely have heard first
            if self.lanes.get(lane.claim.partition) is lane:
                raise
        finally:
            del self.running[lane]

    async def _save_chunk(self, partition: int, key: bytes, value: bytes) -> int:
        # Not `table[key] = value`, which would keep a second copy of the state in memory and not say when it is safe.
        sent = await self.table.changelog_topic.send(key=key, value=value, partition=partition, force=True)
        return (await sent).offset

    def _positions(self) -> dict[TP, int]:
        return {TP(self.topics.frames, partition): lane.wanted for partition, lane in self.lanes.items()}
