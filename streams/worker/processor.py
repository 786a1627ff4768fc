"""One partition's frames, from bytes to committed results. It blocks, so the agent runs it in a thread."""

import time
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from records import frames
from records.broker import Topics
from records.frames import BrokenFrame, Frame
from records.messages import alert_event
from records.results import Results, joined
from records.schema import concat
from records.sender import Sender
from storage import tables
from storage.clusters import LIVE, Cluster
from storage.database import Database
from storage.ownership import Claim
from storage.rows import Batch, rows_of
from storage.totals import Totals
from storage.views.outcomes import RISKIEST_COUNT
from storage.writer import Writer
from streams import aggregates
from streams.cluster import ClusterState
from streams.ranking import riskiest
from streams.worker import metrics, outgoing
from streams.worker.catalog import Catalog
from streams.worker.gathering import Run

RISKIEST_EVERY_S = 1.0
RANKED_A_SECOND = 50_000
"""Ranking reads every task, so a partition that has more than this is ranked less often."""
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
    """Holds a partition's state, with results stored up to `offset`. Frames below `stored_offset` only rebuild it."""

    def __init__(self, services: Services, claim: Claim, clusters: dict[int, ClusterState]) -> None:
        self.clusters = clusters
        self.offset = claim.checkpoint.offset
        self.stored_offset = claim.next_offset
        self.work_since_checkpoint = 0
        self._services = services
        self._claim = claim
        self._writer = Writer(services.database, claim)
        self._ranked_s: dict[int, float] = {}
        self._run: Run | None = None

    @property
    def live_tasks(self) -> int:
        return sum(held.state.live_tasks for held in [*self.clusters.values()])

    @property
    def is_gathering(self) -> bool:
        """True while the state is ahead of all that `score` has returned."""
        return self._run is not None

    def score(self, messages: list[Message]) -> list[Scored]:
        """Takes the state through the frames that come next, and returns what is to be passed to `store`.

        Neighbouring frames that are scored alike share one step. Results that can wait are held back for the next
        call, and a call with no frames returns them.
        """
        decoded, scored = [(message, _decode(message)) for message in messages], []
        catalog = self._services.catalog
        for likeness, group in groupby(decoded, lambda pair: self._likeness(*pair)):
            alike, contents = zip(*group, strict=True)
            self.work_since_checkpoint += RECORDS_PER_FRAME * len(alike)
            if self._run and self._run.likeness != likeness:
                scored.append(self._finish(self._run))
            end, published_s = alike[-1].offset + 1, alike[0].published_s
            if isinstance(contents[0], BrokenFrame):
                scored.append(Scored(self._rejection(alike[0], contents[0]), end, published_s))
            elif cluster := self._run.cluster if self._run else catalog.cluster(contents[0].header.cluster_id):
                self._run = self._run or Run(likeness, cluster, contents[0].header, published_s)
                self._run.add(contents, end, *self._step(cluster, contents))
            else:
                scored.append(Scored(Batch(None), end, published_s))
        if self._run and not (messages and self._run.can_wait()):
            scored.append(self._finish(self._run))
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

    def _step(self, cluster: Cluster, alike: tuple[Frame, ...]) -> tuple[pa.Table, Results]:
        header, catalog = alike[-1].header, self._services.catalog
        model = None if header.model_id is None else catalog.model(header.model_id)
        if cluster.id not in self.clusters:
            self.clusters[cluster.id] = ClusterState()
        held = self.clusters[cluster.id]
        admitted = zip(*map(held.admit, alike), strict=True)
        records, by_machine = (concat([*parts]).combine_chunks() for parts in admitted)
        self.work_since_checkpoint += records.num_rows
        speaks_for = cluster.name if self._claim.partition == 0 else ""
        results = held.advance(records, by_machine, model, header.policy, header.silence, speaks_for)
        if len(results.machine_windows):
            catalog.settle_cpi(cluster, held.machines.reports_cpi)
        return records, results

    def _finish(self, run: Run) -> Scored:
        self._run, held = None, self.clusters[run.cluster.id]
        facts = aggregates.observe(held.memory, concat(run.records).combine_chunks(), held.clock_us, run.header.policy)
        if run.end <= self.stored_offset:
            return Scored(Batch(None), run.end, run.published_s)
        return Scored(self._batch(run, held, aggregates.totals(facts)), run.end, run.published_s)

    def _batch(self, run: Run, held: ClusterState, totals: Totals) -> Batch:
        cluster, results, topics = run.cluster, joined(run.results), self._services.topics
        rows = rows_of(results, cluster.name, run.header.model_id)
        alerts = [alert_event(change, cluster.name, replayed=cluster.source != LIVE) for change in results.alerts]
        messages = [outgoing.alert_message(event, topics) for event in alerts]
        if tables.rejects in rows:
            messages += outgoing.reject_messages(rows[tables.rejects], topics)
        ranking, every_s = None, max(RISKIEST_EVERY_S, held.state.live_tasks / RANKED_A_SECOND)
        if run.flush or time.monotonic() - self._ranked_s.get(cluster.id, 0) >= every_s:
            ranking, self._ranked_s[cluster.id] = riskiest(held.state, RISKIEST_COUNT), time.monotonic()
        progress = {"through": held.through, "clock_us": held.clock_us, "live_tasks": held.state.live_tasks}
        return Batch(cluster, rows, totals, ranking, alerts, messages, progress)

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
