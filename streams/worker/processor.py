"""One partition's frames, from bytes to committed results. It blocks, so the agent runs it in a thread."""

import time
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from records import frames
from records.broker import Topics
from records.frames import BrokenFrame, Frame
from records.messages import alert_event
from records.results import Results
from records.schema import concat
from records.sender import Sender
from storage import tables
from storage.clusters import LIVE, Cluster
from storage.database import Database
from storage.ownership import Claim
from storage.rows import Batch, rows_of
from storage.views.outcomes import RISKIEST_COUNT
from storage.writer import Writer
from streams import aggregates
from streams.cluster import ClusterState
from streams.ranking import riskiest
from streams.worker import metrics, outgoing
from streams.worker.catalog import Catalog

RISKIEST_EVERY_S = 1.0
RECORDS_PER_FRAME = 100  # what a frame counts for besides its records, so that an idle stream is checkpointed too


@dataclass(frozen=True)
class Message:
    offset: int
    value: bytes
    published_s: float


class Scored(NamedTuple):
    """The results of the frames before offset `end`, and when the first of them was published."""

    batch: Batch
    end: int
    published_s: float


@dataclass(frozen=True)
class Services:
    database: Database
    catalog: Catalog
    sender: Sender
    topics: Topics


class Processor:
    """Holds a partition's state as of `offset`. Frames below `stored_offset` only rebuild that state."""

    def __init__(self, services: Services, claim: Claim, clusters: dict[int, ClusterState]) -> None:
        self.clusters = clusters
        self.offset = claim.checkpoint.offset
        self.stored_offset = claim.next_offset
        self.work_since_checkpoint = 0
        self._services = services
        self._claim = claim
        self._writer = Writer(services.database, claim)
        self._ranked_s: dict[int, float] = {}

    @property
    def live_tasks(self) -> int:
        return sum(held.state.live_tasks for held in [*self.clusters.values()])

    def score(self, messages: list[Message]) -> list[Scored]:
        """Takes the state through these frames, which follow on from `offset`. Pass the result to `store`.

        Neighbouring frames that are scored alike share one step and one transaction.
        """
        decoded, scored = [(message, _decode(message)) for message in messages], []
        for (rebuilding, *_), group in groupby(decoded, lambda pair: self._likeness(*pair)):
            run, contents = zip(*group, strict=True)
            if isinstance(contents[0], BrokenFrame):
                batch = self._rejection(run[0], contents[0])
            else:
                batch = self._step(contents, rebuilding)
            self.work_since_checkpoint += RECORDS_PER_FRAME * len(run)
            scored.append(Scored(batch, run[-1].offset + 1, run[0].published_s))
        return scored

    def store(self, scored: list[Scored]) -> None:
        """Returns once the results are stored and their alerts sent. Raises `Fenced`."""
        for batch, end, published_s in scored:
            if end > self.stored_offset:
                self._writer.commit(range(self.stored_offset, end), batch)
                self.stored_offset = end
                if batch.outgoing:
                    self.relay()
                metrics.count_stored(batch, time.time() - published_s)
            self.offset = end

    def relay(self) -> None:
        outgoing.relay(self._services.database, self._services.sender, self._claim.partition)

    def forget_dropped_clusters(self) -> None:
        existing = self._services.catalog.refresh()
        self.clusters = {cluster_id: held for cluster_id, held in self.clusters.items() if cluster_id in existing}

    def close(self) -> None:
        self._writer.close()

    def _likeness(self, message: Message, frame: Frame | BrokenFrame) -> tuple:
        rebuilding = message.offset < self.stored_offset
        if isinstance(frame, BrokenFrame):
            return rebuilding, message.offset
        return rebuilding, frame.header.cluster_id, frame.header.model_id, frame.header.policy, frame.header.silence

    def _step(self, run: tuple[Frame, ...], rebuilding: bool) -> Batch:
        header, catalog = run[-1].header, self._services.catalog
        cluster = catalog.cluster(header.cluster_id)
        if cluster is None:
            return Batch(None)
        model = None if header.model_id is None else catalog.model(header.model_id)
        if cluster.id not in self.clusters:
            self.clusters[cluster.id] = ClusterState()
        held = self.clusters[cluster.id]
        admitted = zip(*map(held.admit, run), strict=True)
        records, by_machine = (concat([*parts]).combine_chunks() for parts in admitted)
        self.work_since_checkpoint += records.num_rows
        speaks_for = cluster.name if self._claim.partition == 0 else ""
        results = held.advance(records, by_machine, model, header.policy, header.silence, speaks_for)
        if len(results.machine_windows):
            self._services.catalog.settle_cpi(cluster, held.machines.reports_cpi)
        facts = aggregates.observe(held.memory, records, held.clock_us, header.policy)
        if rebuilding:
            return Batch(None)
        batch = self._batch(cluster, held, results, header.model_id, any(frame.header.flush for frame in run))
        return replace(batch, totals=aggregates.totals(facts))

    def _batch(
        self, cluster: Cluster, held: ClusterState, results: Results, model_id: int | None, flush: bool
    ) -> Batch:
        topics = self._services.topics
        rows = rows_of(results, cluster.name, model_id)
        alerts = [alert_event(change, cluster.name, replayed=cluster.source != LIVE) for change in results.alerts]
        messages = [outgoing.alert_message(event, topics) for event in alerts]
        if tables.rejects in rows:
            messages += outgoing.reject_messages(rows[tables.rejects], topics)
        ranking = None
        if flush or time.monotonic() - self._ranked_s.get(cluster.id, 0) >= RISKIEST_EVERY_S:
            ranking, self._ranked_s[cluster.id] = riskiest(held.state, RISKIEST_COUNT), time.monotonic()
        progress = {"through": held.through, "clock_us": held.clock_us, "live_tasks": held.state.live_tasks}
        return Batch(cluster, rows, {}, ranking, alerts, messages, progress)

    def _rejection(self, message: Message, error: BrokenFrame) -> Batch:
        reject = {
            "source": f"{self._claim.topic}[{self._claim.partition}]",
            "position": message.offset,
            "reason": f"broken frame: {str(error)[:300]!a}",
            "raw": repr(message.value[:200]),
        }
        rejects = pa.Table.from_pylist([reject])
        return Batch(None, {tables.rejects: rejects}, outgoing=outgoing.reject_messages(rejects, self._services.topics))


def _decode(message: Message) -> Frame | BrokenFrame:
    try:
        return frames.decode(message.value)
    except BrokenFrame as error:
        return error
