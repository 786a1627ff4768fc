"""One claimed partition: its restore, the frames that wait their turn, and its checkpoints."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from aiokafka.errors import KafkaError
from confluent_kafka import KafkaException
from faust.exceptions import ProducerSendError

from records.admin import Admin
from storage import ownership
from storage.ownership import Claim, Pointer
from streams.cluster import ClusterState
from streams.worker import checkpoint, metrics
from streams.worker.gathering import GATHER_S
from streams.worker.processor import Message, Processor, Services

log = logging.getLogger(__name__)

BATCH_BYTES = 2 << 20
INBOX_BYTES = 6 << 20
MIN_RECORDS_PER_CHECKPOINT = 250_000
RECORDS_PER_LIVE_TASK = 5
"""Checkpoints grow with the live tasks. Spacing them likewise keeps their cost per record, and recovery, bounded."""

CHUNK_PAUSE_S = 0.04
"""While a lane keeps up with its frames, its checkpoint trickles out, and leaves the processor to their alerts."""

SaveChunk = Callable[[int, bytes, bytes], Awaitable[int]]
"""Writes (partition, key, value) to the table's changelog, and returns its offset once Kafka has it."""


def chunk_key(partition: int, name: str, number: int) -> bytes:
    return f"{partition}/{name}/{number}".encode()


@dataclass(frozen=True)
class Turns:
    """What a worker's lanes do one at a time."""

    scoring: asyncio.Lock = field(default_factory=asyncio.Lock)
    """They overlap only while they store. A lane takes its frames when its turn has come, so none waits twice."""
    saving: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Only one checkpoint is in memory."""


class Lane:
    """Takes frames in any order and any number of times, and processes each exactly once, in order."""

    def __init__(self, services: Services, admin: Admin, claim: Claim, save_chunk: SaveChunk, turns: Turns) -> None:
        self.claim = claim
        self.wanted = claim.checkpoint.offset
        self.processor: Processor | None = None
        self.active_s = time.monotonic()
        self._services, self._admin, self._save_chunk, self._turns = services, admin, save_chunk, turns
        self._inbox: deque[Message | range] = deque()
        self._inbox_bytes = 0
        self._arrived, self._drained = asyncio.Event(), asyncio.Event()
        self._closing = False
        self._checkpoint_on_close = False

    @property
    def idle(self) -> bool:
        """True if all that has arrived is processed."""
        return self.processor is not None and self.processor.offset == self.wanted

    @property
    def full(self) -> bool:
        return self._inbox_bytes > INBOX_BYTES and not self._closing

    async def offer(self, message: Message) -> None:
        """Queues the frame if it is the next one. Waits while the queue is full."""
        while self.full:
            self._drained.clear()
            await self._drained.wait()
        if message.offset == self.wanted:
            self._inbox_bytes += len(message.value)
            self._queue(message, message.offset + 1)

    def skip_to(self, offset: int) -> None:
        """Gives up on the frames below `offset`, which Kafka has deleted."""
        self._queue(range(self.wanted, offset), offset)

    def close(self, with_checkpoint: bool) -> None:
        """Makes `run` return after the transaction in hand."""
        self._closing, self._checkpoint_on_close = True, with_checkpoint
        self._arrived.set()
        self._drained.set()

    async def run(self, saved: memoryview) -> None:
        """Restores the state from its checkpoint, which it releases, and works until closed. Raises `Fenced`."""
        seeds = self.claim.checkpoint.through or {}
        empty = {int(cluster_id): ClusterState(through) for cluster_id, through in seeds.items()}
        clusters = await asyncio.to_thread(checkpoint.load, saved) if saved else empty
        saved.release()
        self.processor = processor = Processor(self._services, self.claim, clusters)
        try:
            await asyncio.to_thread(processor.relay)
            async with asyncio.TaskGroup() as background:
                await self._process(processor, background)
                if self._checkpoint_on_close and processor.work_since_checkpoint:
                    await self._checkpoint(processor, background)
        finally:
            processor.close()

    async def _process(self, processor: Processor, background: asyncio.TaskGroup) -> None:
        while True:
            await self._await_frames(GATHER_S if processor.is_gathering else None)
            if self._closing:
                return
            await self._work(processor, self._take)
            self.active_s = time.monotonic()
            due = max(MIN_RECORDS_PER_CHECKPOINT, RECORDS_PER_LIVE_TASK * processor.live_tasks)
            if self._inbox and isinstance(deleted := self._inbox[0], range):
                self._inbox.popleft()
                await self._skip(processor, deleted)
                await self._checkpoint(processor, background)
            elif processor.work_since_checkpoint >= due and not self._turns.saving.locked():
                await self._checkpoint(processor, background)

    async def _await_frames(self, patience_s: float | None) -> None:
        if not (self._inbox or self._closing):
            self._arrived.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(patience_s):  # Python 3.11's `wait_for` can swallow a cancellation
                    await self._arrived.wait()

    async def _work(self, processor: Processor, take: Callable[[], list[Message]]) -> None:
        async with self._turns.scoring:
            scored = await asyncio.to_thread(processor.score, take())
        if scored:
            await asyncio.to_thread(processor.store, scored)

    async def _settle(self, processor: Processor) -> None:
        """Returns once all that the state has seen is stored."""
        if processor.is_gathering:
            await self._work(processor, list)

    def _queue(self, item: Message | range, wanted: int) -> None:
        if self.idle:
            self.active_s = time.monotonic()
        self._inbox.append(item)
        self.wanted = wanted
        self._arrived.set()

    def _take(self) -> list[Message]:
        taken: list[Message] = []
        size = 0
        while self._inbox and isinstance(message := self._inbox[0], Message) and size < BATCH_BYTES:
            taken.append(message)
            size += len(message.value)
            self._inbox.popleft()
        self._inbox_bytes -= size
        self._drained.set()
        return taken

    async def _skip(self, processor: Processor, deleted: range) -> None:
        await self._settle(processor)
        await asyncio.to_thread(ownership.skip, self._services.database, self.claim, deleted)
        metrics.GAPS.inc()
        processor.offset, processor.stored_offset = deleted.stop, max(processor.stored_offset, deleted.stop)

    async def _checkpoint(self, processor: Processor, background: asyncio.TaskGroup) -> None:
        """Returns once the state may change again. Kafka gets the checkpoint in the background."""
        await self._turns.saving.acquire()
        try:
            await self._settle(processor)
            await asyncio.to_thread(processor.forget_dropped_clusters)
            chunks = await asyncio.to_thread(checkpoint.dump, processor.clusters)
            upload = background.create_task(self._upload(processor.offset, chunks))
        except BaseException:  # the other lanes outlive one that is fenced
            self._turns.saving.release()
            raise
        processor.work_since_checkpoint = 0
        upload.add_done_callback(lambda _: self._turns.saving.release())

    async def _upload(self, offset: int, chunks: Iterator[bytes]) -> None:
        """Chunks first, then the pointer, then the trimming: a crash at any point leaves one whole checkpoint."""
        partition, topics = self.claim.partition, self._services.topics
        name, places = f"{self.claim.epoch}-{offset}", list[int]()
        try:
            while chunk := await asyncio.to_thread(next, chunks, b""):
                places.append(await self._save_chunk(partition, chunk_key(partition, name, len(places)), chunk))
                if not self._closing and self._inbox_bytes < BATCH_BYTES:
                    await asyncio.sleep(CHUNK_PAUSE_S)
            pointer = Pointer(offset, name, len(places), min(places), max(places))
            await asyncio.to_thread(ownership.point_to, self._services.database, self.claim, pointer)
            self.claim = replace(self.claim, checkpoint=pointer)
            metrics.CHECKPOINTS.inc()
            await asyncio.to_thread(self._admin.trim, topics.frames, partition, pointer.offset)
            await asyncio.to_thread(self._admin.trim, topics.state, partition, pointer.first)
        except (KafkaError, KafkaException, ProducerSendError) as error:
            log.warning("Partition %d's checkpoint is left to the next one, as Kafka failed: %s", partition, error)
