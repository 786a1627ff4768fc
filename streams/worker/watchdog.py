"""Compares what the worker has done with what Kafka holds, through a connection that does not depend on Faust."""

import asyncio
import logging
import time

from confluent_kafka import KafkaException

from storage import ownership
from streams.worker import metrics
from streams.worker.agent import Agent
from streams.worker.lane import Lane

log = logging.getLogger(__name__)

EVERY_S = 1
PATIENCE_S = 10
REWIND_AFTER_S = 2
RESTART_AFTER_S = 40
UNHEALTHY_AFTER_S = 60


class Stuck(Exception):
    """Faust has stopped delivering, although Kafka is there. Starting afresh is the cure."""


class Watchdog:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._ran_s = self._settled_s = self._warned_s = time.monotonic()
        self._kafka_down = False
        self._behind: dict[Lane, tuple[int, float]] = {}

    def trouble(self) -> str | None:
        """Says why the worker counts as stuck, if it does. Any thread may ask."""
        long_ago = time.monotonic() - UNHEALTHY_AFTER_S
        if self._ran_s < long_ago:
            return "the event loop is blocked"
        for partition, lane in [*self._agent.lanes.items()]:
            if lane.processor and not lane.idle and lane.active_s < long_ago:
                return f"partition {partition} has stored nothing for {UNHEALTHY_AFTER_S} s"
        return None

    def unready(self) -> str | None:
        """Says why the worker is not at work, if it is not. Any thread may ask."""
        if self._kafka_down:
            return "Kafka is down"
        if self._agent.database.down_since:
            return "PostgreSQL is down"
        return "recovering" if self._recovering() else self.trouble()

    async def run(self) -> None:
        """Never returns. Raises `Stuck` or `Fenced` when the worker must start afresh."""
        while True:
            self._ran_s = time.monotonic()
            if error := self._agent.app.coordinator_error() or self._agent.app.crash_reason:
                raise Stuck(f"Kafka's client gave up: {error!r}")
            await self._compare()
            await asyncio.sleep(EVERY_S)

    async def _compare(self) -> None:
        agent = self._agent
        lanes = dict(agent.lanes)
        # Read before asking Kafka, so that what it holds can only be newer.
        reached = {lane: max(lane.wanted, lane.claim.next_offset) for lane in lanes.values()}
        try:
            spans = await asyncio.to_thread(agent.admin.spans, agent.topics.frames, {0, *lanes})
        except KafkaException as error:
            if await asyncio.to_thread(agent.admin.lacks, agent.topics.frames):
                raise Stuck(f"the topic {agent.topics.frames} is gone") from None
            if not self._kafka_down or time.monotonic() - self._warned_s > PATIENCE_S:
                log.warning("Waiting for Kafka: %s", error.args[0].str())
                self._warned_s = time.monotonic()
            self._kafka_down = True
            return
        now = time.monotonic()
        if self._kafka_down:
            log.warning("Kafka is back.")
            self._kafka_down, self._behind, self._settled_s = False, {}, now
        if not self._recovering() or agent.database.down_since:
            self._settled_s = now
        elif now - max(self._settled_s, agent.recovery_moved_s) > RESTART_AFTER_S:
            raise Stuck("recovery has stopped")
        for partition, lane in lanes.items():
            if spans[partition].stop < reached[lane]:
                await asyncio.to_thread(ownership.disown_topic, agent.database, lane.claim)
                raise Stuck(f"Kafka has lost the end of partition {partition}")
            if lane.wanted < spans[partition].start:
                lane.skip_to(spans[partition].start)
        await self._prod(
            {lane for partition, lane in lanes.items() if lane.idle and lane.wanted < spans[partition].stop}
        )
        done = {p: lane.processor.offset if lane.processor else lane.wanted for p, lane in lanes.items()}
        metrics.LAG.set(sum(max(spans[partition].stop - offset, 0) for partition, offset in done.items()))
        metrics.LIVE_TASKS.set(sum(lane.processor.live_tasks for lane in lanes.values() if lane.processor))
        metrics.PARTITIONS.set(len(lanes))

    async def _prod(self, starved: set[Lane]) -> None:
        """Seeks again if frames that Kafka holds do not arrive: around a rebalance, Faust drops some."""
        now = time.monotonic()
        if self._recovering() or any(lane.full for lane in self._agent.lanes.values()):
            starved = set()
        self._behind = {lane: seen for lane, seen in self._behind.items() if lane in starved and seen[0] == lane.wanted}
        waited_s = max((now - self._behind.setdefault(lane, (lane.wanted, now))[1] for lane in starved), default=0)
        if waited_s > RESTART_AFTER_S:
            raise Stuck("frames have stopped arriving")
        if waited_s > REWIND_AFTER_S:
            self._agent.spawn(self._rewind())

    async def _rewind(self) -> None:
        try:
            await self._agent.app.rewind()
        except Exception as error:
            log.debug("A rebalance came between the check and the seek: %r", error)

    def _recovering(self) -> bool:
        agent = self._agent
        waiting = any(lane not in agent.running for lane in [*agent.lanes.values()])
        return waiting or agent.app.rebalancing or not agent.recovered_once
