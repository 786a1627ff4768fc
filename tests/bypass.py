"""Carries records from the real publisher to the real processors and PostgreSQL, with lists in place of Kafka."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import pandas as pd

from records.broker import Broker
from records.policy import Policy
from replay.publisher import FRAME_ROWS, Publisher
from replay.routing import Router
from replay.trace import Selection, open_trace, parse_time, read
from storage import clusters, learning, ownership
from storage.migrate import migrate
from storage.ownership import Pointer
from streams.worker import checkpoint
from streams.worker.catalog import Catalog
from streams.worker.processor import Message, Processor, Services
from tests.reference import differences

BROKER = Broker("unused")


class Logs:
    """Stands in for a `Sender`, and keeps the frames of each partition."""

    def __init__(self):
        self.frames = defaultdict(list)

    def send(self, topic, value, partition=-1, **_):
        if topic == BROKER.topics.frames:
            self.frames[partition].append(value)

    def flush(self):
        pass


class Bypass:
    """One cluster. `publish` queues frames, and `work` stores them."""

    def __init__(self, database, name, partitions=1, frame_rows=FRAME_ROWS, model=None, source="test"):
        migrate(database)
        self.database, self.logs = database, Logs()
        self.cluster = cluster = clusters.ensure(database, name, source, "UTC", partitions)
        ownership.register(database, BROKER.topics.frames, "id", dict.fromkeys(range(partitions), range(0)))
        self._model_id = model and learning.add_model(database, cluster, model.name, model.to_bytes())
        self._router = Router(0, partial(clusters.pin_jobs, database, cluster))
        self._publisher = Publisher(BROKER, database, cluster, self.logs, frame_rows)
        self._services = Services(database, Catalog(database), self.logs, BROKER.topics)
        self._first_offsets = [self._claim(partition).next_offset for partition in range(partitions)]
        self._saved = [(offset, b"".join(checkpoint.dump({}))) for offset in self._first_offsets]
        self.processors = [self._restored(partition) for partition in range(partitions)]

    def publish(self, records, first_us=None):
        clusters.begin_at(self.database, self.cluster, first_us)
        self._publisher.publish(self._router.route(records), self._model_id, Policy())

    def publish_trace(self, folder, until_s=None):
        trace = open_trace(folder)
        with read(trace, Selection(until_us=until_s and parse_time(str(until_s), trace))) as ordered:
            for records in ordered.batches():
                self.publish(records, ordered.first_us)

    def work(self, partition, frames=1):
        """Stores the partition's next frames in one transaction. Returns False if there are none."""
        processor = self.processors[partition]
        waiting = self.logs.frames[partition][processor.offset - self._first_offsets[partition] :][:frames]
        if waiting:
            messages = [Message(offset, value, 0) for offset, value in enumerate(waiting, processor.offset)]
            processor.store(processor.score(messages) + processor.score([]))
        return bool(waiting)

    def finish(self):
        for partition, processor in enumerate(self.processors):
            while self.work(partition):
                pass
            processor.close()

    def save(self, partition):
        processor = self.processors[partition]
        self._saved[partition] = processor.offset, b"".join(checkpoint.dump(processor.clusters))
        processor.work_since_checkpoint = 0

    def crash(self, partition):
        """Replaces the partition's processor with one that starts from the latest checkpoint."""
        self.processors[partition].close()
        self.processors[partition] = self._restored(partition)

    def view(self, name):
        with self.database.connect() as connection:
            rows = connection.execute(f"SELECT * FROM {name} WHERE cluster = %s", [self.cluster.name])
            names = [column.name for column in rows.description]
            return pd.DataFrame(rows.fetchall(), columns=names).drop(columns="cluster")

    def differences(self, expected):
        """Takes the reference's views, and returns a line for each way in which the stored ones differ."""
        return [f"{name}: {line}" for name, rows in expected.items() for line in differences(rows, self.view(name))]

    def _claim(self, partition):
        return ownership.claim(self.database, BROKER.topics.frames, partition)

    def _restored(self, partition):
        offset, saved = self._saved[partition]
        claim = replace(self._claim(partition), checkpoint=Pointer(offset))
        return Processor(self._services, claim, checkpoint.load(saved))
