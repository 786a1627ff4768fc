"""Replays a trace while workers, producers and services fail, and compares every view with a clean run's."""

import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psycopg

from foreshock.services.kafka import local_kafka
from foreshock.services.postgres import local_postgres
from foreshock.services.sharing import server_pid
from tests.faults.feed import Feed
from tests.sites import Site, differences, new_database, until

SABOTAGED = [sys.executable, str(Path(__file__).with_name("sabotaged_worker.py"))]
POINTS = ("scored", "transaction", "committed", "checkpoint", "pointer", "outbox")
LONG_FREEZE_S = 18
"""Longer than both Kafka's session and PostgreSQL's patience with an idle transaction."""

FAULTS = (
    *(f"{act} worker at {point}" for act in ("kill", "freeze") for point in (*POINTS, "random")),
    *("add worker", "remove worker", "kill replay", "kill Kafka", "stop Kafka", "kill PostgreSQL", "stop PostgreSQL"),
    *("kill intake", "freeze intake"),
)


@contextmanager
def own_services(home):
    """Yields a function that makes sites on services which can be killed without disturbing anything else."""
    with local_kafka(home) as kafka, local_postgres(home) as postgres, ExitStack() as databases:
        yield lambda: Site(kafka, databases.enter_context(new_database(postgres)), home)


class Storm(ExitStack):
    """Keeps a replay of the trace going, into one new cluster after another, while faults are dealt."""

    def __init__(self, site, trace, speed, seed, **settings):
        super().__init__()
        self.site, self.trace, self.speed, self.settings = site, trace, speed, settings
        self.random = random.Random(seed)
        self.dealt = Counter()
        self.clusters, self.workers, self.thaws = [], [], []
        self.replay, self.intakes, self.feed = None, [], Feed(site, seed)
        site.run("db", "migrate", **settings)

    def add_worker(self):
        self.workers.append(self.enter_context(self.site.running("worker", program=SABOTAGED, **self.settings)))

    def add_intake(self):
        """The first one also starts a live cluster's records."""
        self.intakes.append(self.enter_context(self.site.running("intake", "--no-learn", **self.settings)))
        if not self.feed.is_alive():
            self.feed.start()
            self.callback(self.feed.enough.set)

    def deal(self, fault):
        """Waits until records are being stored, deals the fault, and replaces what it has killed."""
        self.wait_for_progress()
        time.sleep(self.random.uniform(0, 1))
        match fault.split():
            case [act, "worker", "at", point]:
                self._hit_worker(signal.SIGKILL if act == "kill" else signal.SIGSTOP, point)
            case ["add", "worker"]:
                self.add_worker()
                if len(self.workers) > 3:
                    self._remove_worker()
            case ["remove", "worker"]:
                self._remove_worker()
            case ["kill", "replay"]:
                self.replay.kill()
                self.replay.wait()
            case [act, "intake"]:
                self._hit_intake(act)
            case [act, service]:
                self._restart(service, act)
        self.dealt[fault] += 1

    def finish(self):
        """Returns once every replay is complete and stored, and every frozen worker has had its chance to do harm."""
        for thaw in self.thaws:
            until(lambda thaw=thaw: self._keep_replaying(more=False) or not thaw.is_alive(), "a thaw")
        until(lambda: self._keep_replaying(more=False), "the last replay", 900)
        behind = """select count(*) from foreshock_data.replays r join clusters c using (cluster)
            where c.records < r.records or exists (select from foreshock_data.outbox)"""
        until(lambda: self._ask(behind) == 0, "the workers to store everything", 600)
        if self.intakes:
            self.feed.enough.set()
            self.feed.join()
            until(lambda: self.site.stored("live") >= self.feed.sent, "the live records")
            self.feed.repeat_into("live-clean")
            until(lambda: self.site.stored("live-clean") >= self.feed.sent, "the live records' clean copy")
        time.sleep(3)

    def problems(self, expected):
        """Compares with the views of a clean run, and checks that each change of each alert is on its topic."""
        found = [f"{c}: {p}" for c in self.clusters for p in differences(expected, self.site.views(c))]
        if self.intakes:
            found += [f"live: {p}" for p in differences(self.site.views("live-clean"), self.site.views("live"))]
        for (kind,) in self.site.rows("select distinct kind from alerts"):
            sent = {(m["data"]["id"], m["data"]["change"]) for m in self.site.messages(f"alerts.{kind}")}
            for alert, resolved in self.site.rows("select id, resolved_at from alerts where kind = %s", kind):
                if (alert, "opened") not in sent or (resolved and (alert, "resolved") not in sent):
                    found.append(f"alert {alert} is not on its topic")
        return found + [f"gap: {gap}" for gap in self.site.rows("select * from gaps")]

    def wait_for_progress(self):
        query = "select coalesce(sum(through), 0) from foreshock_data.progress where cluster <> 'live'"
        before = until(lambda: (count := self._ask(query)) is not None and [count], "PostgreSQL")[0]
        until(lambda: self._keep_replaying() or (self._ask(query) or 0) > before, "records to be stored", 300)

    def _keep_replaying(self, more=True):
        """Returns True once the last replay has ended well."""
        for process in (*self.workers, *self.intakes):
            assert process.poll() is None, f"a process gave up: {process.log.read_text()[-3000:]}"
        status = self.replay.poll() if self.replay else 0
        if status == 0 and not more:
            return True
        if status == 0:
            self.clusters.append(f"round-{len(self.clusters)}")
        elif status is None:
            return False
        elif status != -signal.SIGKILL:
            # A replay that finds a service down as it starts says so and ends, and its user tries again.
            assert "Error: Cannot" in (said := self.replay.log.read_text()), said
        arguments = ("replay", self.trace, "--cluster", self.clusters[-1], "--speed", self.speed)
        self.replay = self.enter_context(self.site.running(*arguments, **self.settings))
        return False

    def _ask(self, query):
        with suppress(psycopg.OperationalError):
            return self.site.value(query)

    def _hit_worker(self, number, point):
        until(lambda: not all(map(_frozen, self.workers)), "a worker to thaw")
        awake = [worker for worker in self.workers if not _frozen(worker)]
        if point == "random":
            (victim := self.random.choice(awake)).send_signal(number)
        else:
            victim = self.sabotage(awake, point, number)
        if number == signal.SIGKILL:
            victim.wait()
            self.workers.remove(victim)
            self.add_worker()
        else:
            until(lambda: _frozen(victim), "the freeze")
            self._thaw_later(victim, LONG_FREEZE_S if len(awake) > 1 else self.random.choice([2, LONG_FREEZE_S]))

    def _hit_intake(self, act):
        """Hits the one at work. After a freeze there are two, of which one stands by."""
        stored = self.site.stored("live")
        until(lambda: self._keep_replaying() or self.site.stored("live") > stored, "live records to be stored")
        if act == "freeze" and len(self.intakes) == 1:
            self.intakes[0].send_signal(signal.SIGSTOP)
            self._thaw_later(self.intakes[0], LONG_FREEZE_S)
        elif act == "freeze":
            for intake in self.intakes:
                intake.send_signal(signal.SIGSTOP)
                self._thaw_later(intake, self.random.uniform(2, LONG_FREEZE_S))
            return
        else:
            while self.intakes:
                self.intakes.pop().kill()
        self.add_intake()

    def _thaw_later(self, process, after_s):
        self.thaws.append(threading.Timer(after_s, process.send_signal, [signal.SIGCONT]))
        self.thaws[-1].start()

    def sabotage(self, workers, point, number):
        """Returns the worker that reached the point. One that does not, for want of work, gives way to another."""
        while True:
            victim = self.random.choice(workers)
            orders = self.site.home / f"sabotage-{victim.pid}"
            orders.write_text(f"{point} {number.name}")
            self.workers.remove(victim)
            deadline_s = time.monotonic() + 15
            while orders.exists() and time.monotonic() < deadline_s:
                self._keep_replaying()
                time.sleep(0.05)
            self.workers.append(victim)
            try:
                orders.unlink()
            except FileNotFoundError:
                return victim

    def _remove_worker(self):
        victim = self.workers.pop(self.random.randrange(len(self.workers)))
        victim.send_signal(signal.SIGCONT)
        victim.terminate()
        assert victim.wait(90) in (0, 130, -signal.SIGTERM), victim.log.read_text()[-3000:]
        if not self.workers:
            self.add_worker()

    def _restart(self, service, act):
        """The service's keeper starts it again."""
        folder = self.site.home / {"Kafka": "kafka", "PostgreSQL": "postgres"}[service]
        pid = until(lambda: server_pid(folder), service)
        os.kill(
            pid, signal.SIGKILL if act == "kill" else {"Kafka": signal.SIGTERM, "PostgreSQL": signal.SIGINT}[service]
        )
        until(lambda: server_pid(folder) not in (None, pid), f"{service} to be started again")


def _frozen(process):
    return Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2].startswith("T")


def clean_run(site, trace):
    site.run("run", trace, "--cluster", "clean", "--partitions", 1)
    return site.views("clean")
