"""One live cluster's way through intake: from released records to the frames that carry them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from records.broker import Broker
from records.codes import Kind
from records.frames import NO_RECORDS, Frame, Header
from records.policy import Policy
from records.schema import RECORD, column, concat
from records.sender import Sender
from replay.intake import metrics, rejects
from replay.intake.decoding import HEARTBEAT
from replay.intake.holding import Holding, only
from replay.intake.instants import Sorter
from replay.intake.repeats import Repeats
from replay.intake.silence import Listener
from replay.publisher import Publisher
from replay.routing import Router
from storage import clusters
from storage.clusters import Cluster
from storage.database import Database
from storage.intake import Tally

_FIELD_NAMES = frozenset(RECORD.names)

ChooseModel = Callable[[Cluster, int, int], int | None]
"""Takes a cluster, the time at which it began and its clock. Returns at once the model for its next records."""


@dataclass(frozen=True)
class Setup:
    broker: Broker
    database: Database
    choose_model: ChooseModel
    policy: Policy
    allowance_s: float
    partitions: int
    frame_rows: int


class Stream:
    def __init__(self, setup: Setup, sender: Sender, cluster: Cluster, tally: Tally) -> None:
        self.cluster, self.tally = cluster, tally
        self.holding = Holding(setup.allowance_s, cluster.first_us, tally.clock_us)
        self._setup = setup
        self._listener = Listener(tally, setup.policy.silent_minutes)
        self._router = Router(tally.next_seq, partial(clusters.pin_jobs, setup.database, cluster))
        self._publisher = Publisher(setup.broker, setup.database, cluster, sender, setup.frame_rows)

    def frames(self, released: pa.Table, repeats: Repeats, sorter: Sorter, flush: bool) -> list[Frame]:
        """Decides all that workers will see of these records, and counts them. Nothing is sent."""
        spells = self._listener.spells(released, self.holding.clock_us)
        return [self._frame(self._admit(spell, repeats, sorter), clock_us, flush) for spell, clock_us in spells]

    def has_fallen_silent(self, listening_since_s: float, now_s: float) -> bool:
        """All that had arrived by `now_s` must have been added to the holding."""
        if not self._listener.has_news(listening_since_s, now_s):
            return False
        return not len(self.holding) or bool((self.holding.values("kind") == Kind.REJECT).all())

    def silent_frame(self, now_s: float) -> Frame:
        """Decides on a frame that only tells that the source has fallen silent."""
        self._listener.announce(now_s)
        return self._frame(NO_RECORDS, self.tally.clock_us, flush=True)

    def publish(self, frame: Frame) -> None:
        """Queues a frame that is in the journal."""
        header, publisher = frame.header, self._publisher
        publisher.through, publisher.silence = header.through, header.silence
        publisher.publish(frame.records, header.model_id, header.policy, header.flush, header.clock_us)

    def _admit(self, released: pa.Table, repeats: Repeats, sorter: Sorter) -> pa.Table:
        tally, kind = self.tally, released["kind"].to_numpy()
        refused, usable = kind == Kind.REJECT, (kind != Kind.REJECT) & (kind != HEARTBEAT)
        time_us = released["time_us"].to_numpy()[usable]
        # The cluster's id is mixed in, so that the same records can fill a dropped cluster's namesake.
        new = repeats.admit(
            released["digest"].to_numpy()[usable] ^ np.uint64(self.cluster.id), time_us <= tally.latest_us
        )
        usable[usable] = new
        fields = [name for name in released.column_names if name in _FIELD_NAMES]
        records = only(released.select([*fields, "partition", "offset"]), usable)
        records = sorter.sort(records, self.cluster.id).select(fields)
        self._count(len(records), column(records, "late").true_count, int((~new).sum()), int(refused.sum()))
        tally.latest_us = int(time_us.max(initial=tally.latest_us))
        if refused.any():
            records = concat([rejects.as_records(released.filter(refused), self._setup.broker.topics.records), records])
        return self._router.route(records)

    def _frame(self, records: pa.Table, clock_us: int, flush: bool) -> Frame:
        tally, first_us = self.tally, self.holding.first_us
        model_id = first_us and self._setup.choose_model(self.cluster, first_us, max(tally.clock_us, first_us))
        tally.next_seq, tally.clock_us = self._router.next_seq, clock_us
        header = Header(
            cluster_id=self.cluster.id,
            through=tally.next_seq,
            clock_us=clock_us,
            model_id=model_id,
            policy=self._setup.policy,
            flush=flush,
            silence=self._listener.silence,
        )
        return Frame(header, records)

    def _count(self, records: int, late: int, repeated: int, refused: int) -> None:
        self.tally.late += late
        self.tally.repeats += repeated
        self.tally.rejects += refused
        counts = {metrics.RECORDS: records, metrics.LATE: late, metrics.REPEATS: repeated, metrics.REJECTS: refused}
        for counter, count in counts.items():
            counter.labels(self.cluster.name).inc(count)
