"""Runs each contestant in processes of its own, and measures them."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from bench import rig
from bench.peers.peer import REPORT
from bench.peers.topic import CLUSTER, lines, publish
from foreshock.services.child import run_child
from records.admin import Admin
from tests.sites import Site

PARTITIONS = 4
QUIX_FOLDER = rig.CACHE / "quix"
"""Quix Streams wants older libraries than Foreshock is tested with. Only its own process sees what is in here."""


@dataclass(frozen=True)
class Turn:
    """CPU seconds. Start-up is imports, loading and compiling the models, and joining the consumer group."""

    records: int
    work_s: dict[str, float]
    start_up_s: float
    servers_s: dict[str, float]
    wall_s: float

    @property
    def rate(self) -> float:
        return self.records / sum(self.work_s.values())


@dataclass(frozen=True)
class Memory:
    idle_mib: float
    peak_mib: float
    tasks: int


def foreshock(site: Site, trace: Path) -> tuple[Turn, Memory]:
    """Also fills the topic, which afterwards holds the trace's records alone."""
    site.run("db", "migrate", partitions=PARTITIONS)
    broker = site.broker()
    topic, admin = broker.topics.records, Admin(broker)
    with (
        site.running("worker", partitions=PARTITIONS) as worker,
        site.running("intake", "--no-learn", partitions=PARTITIONS) as intake,
    ):
        processes = {"intake": intake, "worker": worker}

        def cpu_s() -> dict[str, float]:
            return {name: rig.cpu_s(process.pid) for name, process in processes.items()}

        def fill(source: Path) -> int:
            """Intake is held meanwhile, so that it meets a backlog as the peers do."""
            intake.send_signal(signal.SIGSTOP)
            return publish(site.kafka, topic, PARTITIONS, lines(source))

        rig.await_log(intake, "Reading")
        count = fill(rig.warm_up_trace())
        intake.send_signal(signal.SIGCONT)
        rig.await_stored(site, CLUSTER, count, processes.values())
        start_up_s, idle_mib = sum(cpu_s().values()), rig.memory_mib(worker.pid)
        for partition, span in admin.spans(topic, range(PARTITIONS)).items():
            admin.trim(topic, partition, span.stop)
        site.run("db", "drop", CLUSTER)
        rig.await_log(intake, "Reading", times=2)

        count = fill(trace)
        before, servers, began_s = cpu_s(), rig.servers_cpu_s(site), time.perf_counter()
        intake.send_signal(signal.SIGCONT)
        tasks = rig.await_stored(site, CLUSTER, count, processes.values())
        work_s, servers_s = rig.since(before, cpu_s()), rig.since(servers, rig.servers_cpu_s(site))
        turn = Turn(count, work_s, start_up_s, servers_s, time.perf_counter() - began_s)
        memory = Memory(idle_mib, rig.memory_mib(worker.pid, "VmHWM"), tasks)
        worker.kill()  # its last checkpoint would be of no use
    return turn, memory


def peer(site: Site, name: str, module: str, topic: str, records: int) -> Turn:
    """The peer's rows go to the cluster of that name."""
    site.rows("checkpoint")  # or PostgreSQL would still be writing out the turn before
    servers, began_s = rig.servers_cpu_s(site), time.perf_counter()
    environment = site.environment(partitions=PARTITIONS) | (_with_quix() if "quix" in module else {})
    command = [sys.executable, "-m", f"bench.peers.{module}", name, topic, str(records)]
    status, printed = run_child(command, env=environment)
    if status or REPORT not in printed:
        raise SystemExit(f"{name} ended with status {status}:\n{printed[-3000:]}")
    start_up_s, work_s = json.loads(printed.partition(REPORT)[2].splitlines()[0])
    servers_s = rig.since(servers, rig.servers_cpu_s(site))
    return Turn(records, {name: work_s}, start_up_s, servers_s, time.perf_counter() - began_s)


def quix_version() -> str:
    """Ends the benchmark, saying what to do, if Quix Streams is not installed."""
    command = [sys.executable, "-c", "from importlib.metadata import version; print(version('quixstreams'))"]
    found = subprocess.run(command, env=os.environ | _with_quix(), capture_output=True, text=True, check=False)
    if found.returncode:
        raise SystemExit(f"Quix Streams is missing. Run: python -m pip install --target {QUIX_FOLDER} quixstreams")
    return found.stdout.strip()


def _with_quix() -> dict[str, str]:
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(QUIX_FOLDER), os.environ.get("PYTHONPATH")]))}
