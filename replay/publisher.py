"""Sends a cluster's numbered records to their partitions, as frames."""

import logging
import time
from collections.abc import Callable

import pyarrow as pa

from records import frames
from records.broker import Broker
from records.frames import Frame, Header, Silence
from records.placement import by_family, by_machine
from records.policy import Policy
from records.schema import clock_after, without_empty
from records.sender import Sender
from storage import clusters
from storage.clusters import Cluster
from storage.database import WORKER, Database, is_connected

log = logging.getLogger(__name__)

FRAME_ROWS = 16_384
PATIENCE_S = 30
_LEAST_PAUSE_S = 0.05
_FASTEST_RECORDS_PER_S = 1_000_000
"""A pause between two looks at the workers ends before they could run out of records, even at this rate."""


class Publisher:
    """Sending a record again is harmless, as long as it has the same number: workers drop what they have seen.

    It starts from what is stored. `through` is the number of the next record, and `clock_us` the event time.
    """

    def __init__(
        self, broker: Broker, database: Database, cluster: Cluster, sender: Sender, frame_rows: int = FRAME_ROWS
    ) -> None:
        self.cluster = cluster
        self._topic, self._database, self._sender, self._frame_rows = broker.topics.frames, database, sender, frame_rows
        stored = clusters.progress(database, cluster)
        self.through, self.clock_us = stored.through, stored.clock_us
        self.silence = Silence()
        self.stored = stored.through
        """How far the workers were when it last looked."""

    def publish(
        self, records: pa.Table, model_id: int | None, policy: Policy, flush: bool = False, clock_us: int = 0
    ) -> None:
        """Queues one frame or more for every partition, so that time passes even on those with no records.

        `records` come from a `Router`, in order, and may be none. Call `Sender.flush` to know that Kafka has them.
        `clock_us` is the event time after them, where more than their own times has moved it.
        """
        earlier_us, self.clock_us = self.clock_us, clock_us or self.clock_us
        if records.num_rows:
            self.through = records["seq"][-1].as_py() + 1
            self.clock_us = clock_after(records, self.clock_us)
        header = Header(
            cluster_id=self.cluster.id,
            through=self.through,
            clock_us=self.clock_us,
            model_id=model_id,
            policy=policy,
            flush=flush,
            silence=self.silence,
        )
        records, partitions = without_empty(records), self.cluster.partitions
        shares = zip(by_family(records, partitions), by_machine(records, partitions, earlier_us), strict=True)
        for partition, (own, of_machines) in enumerate(shares):
            for message in frames.encode(Frame(header, own, of_machines), self._frame_rows):
                self._sender.send(self._topic, message, partition=partition)

    def wait_until_stored(self, through: int, report: Callable[[int], None]) -> None:
        """Returns once workers have stored every record numbered below `through`. Reports how far they are."""
        moved_s = time.monotonic()
        while True:
            before, self.stored = self.stored, clusters.progress(self._database, self.cluster).through
            report(self.stored)
            if self.stored >= through:
                return
            self._sender.flush()
            if self.stored != before:
                moved_s = time.monotonic()
            elif time.monotonic() - moved_s > PATIENCE_S:
                if is_connected(self._database, WORKER):
                    log.info("Waiting for the workers. On their first run they compile, which takes up to a minute.")
                else:
                    log.warning("Waiting for a worker, and none is connected. Start `foreshock worker`.")
                moved_s = time.monotonic()
            backlog_s = (self.through - self.stored) / _FASTEST_RECORDS_PER_S
            time.sleep(max(backlog_s, _LEAST_PAUSE_S))
