"""What every peer's process has: its orders, the model, a cluster of its own in Foreshock's tables, and a stopwatch."""

import gc
import json
import signal
import sys
import time
from dataclasses import dataclass, field
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from bench.peers.scoring import warm_up
from bench.rig import PATIENCE_S
from foreshock import settings
from foreshock.services.openmp import load_openmp
from models.file import Model
from records.results import Results
from storage import clusters, learning, partitioning
from storage.database import Database
from storage.rows import rows_of
from storage.writer import _copy as copy_rows

REPORT = "CPU seconds: "


@dataclass
class Peer:
    """Takes Kafka and PostgreSQL from Foreshock's settings."""

    name: str
    topic: str
    records: int
    _began_s: float = 0
    _days: set[tuple[sa.Table, date]] = field(default_factory=set)

    def __post_init__(self) -> None:
        signal.alarm(PATIENCE_S)
        load_openmp()
        configured = settings.load()
        self.kafka, self.partitions = configured.kafka.get_secret_value(), configured.partitions
        self.group, self.folder = f"{configured.prefix}-{self.name}", configured.home / self.name
        self.model, self.database = Model.starter(), Database(configured.database_url.get_secret_value())
        self.cluster = clusters.ensure(self.database, self.name, "peer", "UTC", self.partitions)
        self.model_id = learning.add_model(self.database, self.cluster, self.model.name, self.model.to_bytes())
        self.connection = self.database.connect()
        warm_up(self.model)
        # A batch is many small objects, none in a cycle, which the collector would go through again and again.
        gc.freeze()
        gc.set_threshold(1_000_000)

    @classmethod
    def from_command_line(cls) -> "Peer":
        return cls(sys.argv[1], sys.argv[2], int(sys.argv[3]))

    def at_work(self) -> None:
        """The first call ends start-up. If there is then none for long, the process is stuck, and is ended."""
        signal.alarm(PATIENCE_S)
        self._began_s = self._began_s or time.process_time()

    def report(self) -> None:
        print(REPORT + json.dumps([self._began_s, time.process_time() - self._began_s]), flush=True)

    def add_day(self, table: sa.Table, day: date) -> None:
        if table.info["by_day"] and (table, day) not in self._days:
            partitioning.add_day(self.database, table, self.cluster.id, day)
            self._days.add((table, day))

    def copy(self, results: Results) -> None:
        """Returns once the rows are committed."""
        found = rows_of(results, self.name, self.model_id)
        for table, rows in found.items():
            if table.info["by_day"]:
                for day in pc.unique(rows["time"].cast(pa.timestamp("us")).cast(pa.date32())).to_pylist():
                    self.add_day(table, day)
        with self.connection.cursor() as cursor:
            for table, rows in found.items():
                copy_rows(cursor, table, rows)
        self.connection.commit()
