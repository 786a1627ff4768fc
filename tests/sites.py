"""A deployment for one test or benchmark: a database and a topic prefix of its own, used as a user would use them."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import psycopg
from confluent_kafka import Consumer, TopicPartition

from foreshock.services.child import child_process
from records.broker import Broker
from storage.views import VIEWS

FORESHOCK = [sys.executable, "-m", "foreshock"]


@dataclass
class Site:
    kafka: str
    database_url: str
    home: Path
    prefix: str = field(default_factory=lambda: f"test{uuid.uuid4().hex[:8]}")

    def environment(self, **settings):
        ours = {"kafka": self.kafka, "database_url": self.database_url, "home": self.home, "prefix": self.prefix}
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("FORESHOCK_")}
        return inherited | {f"FORESHOCK_{name.upper()}": str(value) for name, value in (ours | settings).items()}

    def run(self, *arguments, status=0, **settings):
        """Runs a command to its end, checks its exit status, and returns it with what it printed."""
        command = [*FORESHOCK, *map(str, arguments)]
        done = subprocess.run(command, env=self.environment(**settings), capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done

    @contextmanager
    def running(self, *arguments, program=FORESHOCK, **settings):
        """Yields a process that runs in the background. Its `log` is the file with all that it prints."""
        self.home.mkdir(parents=True, exist_ok=True)
        log = self.home / f"{arguments[0]}-{uuid.uuid4().hex[:6]}.log"
        with log.open("w") as output:
            options = {"env": self.environment(**settings), "stdout": output, "stderr": output}
            with child_process([*program, *map(str, arguments)], **options) as process:
                process.log = log
                yield process

    def broker(self):
        """With the names of the private topics, which are known once the database is set up."""
        return Broker.parse(self.kafka, self.prefix).serving(self.value("select id from foreshock_data.identity"))

    def rows(self, query, *values):
        with psycopg.connect(self.database_url, options="-c TimeZone=UTC") as connection:
            cursor = connection.execute(query, values or None)
            return cursor.fetchall() if cursor.description else None

    def value(self, query, *values):
        rows = self.rows(query, *values)
        return rows[0][0] if rows else None

    def stored(self, cluster):
        return self.value("select records from clusters where cluster = %s", cluster) or 0

    def messages(self, topic):
        """Reads a topic of JSON messages from beginning to end, with a plain Kafka consumer."""
        topic = f"{self.prefix}.{topic}"
        config = {"bootstrap.servers": self.kafka, "group.id": "test", "enable.partition.eof": True}
        with closing(Consumer(config | {"fetch.wait.max.ms": 10})) as consumer:
            partitions = consumer.list_topics(topic, timeout=30).topics[topic].partitions
            consumer.assign([TopicPartition(topic, partition, 0) for partition in partitions])
            found, unread = [], len(partitions)
            while unread:
                message = consumer.poll(30)
                if message.error():
                    unread -= 1
                else:
                    found.append(json.loads(message.value()))
            return found

    def views(self, cluster):
        """Returns every view's rows for the cluster, sorted, without the columns that derive from its name."""
        tables = {}
        for view in VIEWS:
            names = [c.name for c in view.columns if c.name != "cluster" and (view.name, c.name) != ("alerts", "id")]
            table = pd.DataFrame(
                self.rows(f"select {', '.join(names)} from {view.name} where cluster = %s", cluster), columns=names
            )
            scores = [name for name in names if table[name].dtype == float]
            exact = [name for name in names if name not in scores]
            table[exact] = table[exact].astype(str)
            tables[view.name] = table.sort_values(exact + scores, ignore_index=True)
        return tables


def differences(expected, found):
    """Says how two results of `Site.views` differ, allowing 1e-4 in scores. Empty if they agree."""
    problems = []
    for name, table in expected.items():
        try:
            pd.testing.assert_frame_equal(table, found[name], rtol=1e-4, atol=1e-9)
        except AssertionError as error:
            problems.append(f"{name}: {str(error)[:600]}")
    return problems


def until(condition, what, timeout_s=180):
    """Returns the condition's first true value."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"gave up waiting for {what}"
        time.sleep(0.1)
    return value


@contextmanager
def new_database(postgres, options=""):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} {options}")
    yield f"{postgres.rpartition('/')[0]}/{name}"
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
