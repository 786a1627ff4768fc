"""A one-node Apache Kafka on loopback."""

import logging
import os
import secrets
import shutil
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from foreshock.services.cache import fetch_once, user_cache
from foreshock.services.child import run_child
from foreshock.services.class_archive import LIST, ClassArchive
from foreshock.services.java import copy_jars, find_java
from foreshock.services.keeper import Server
from foreshock.services.ports import HOST, claim_port, is_listening
from foreshock.services.sharing import hold, last_lines, server_pid
from records.errors import ForeshockError

VERSION = "4.3.2"
LOG4J_VERSION = "2.25.5"
ARTIFACTS = [
    f"org.apache.kafka:kafka_2.13:{VERSION}",
    *(f"org.apache.logging.log4j:log4j-{part}:{LOG4J_VERSION}" for part in ("api", "core", "slf4j-impl")),
]
JAVA_OPTIONS = [
    "-Xms128m",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:MetaspaceSize=128m",  # or loading classes sets off full collections
    "-XX:TieredStopAtLevel=1",  # the broker mostly moves bytes, and the optimising compiler would cost more than it won
    "-XX:+ExitOnOutOfMemoryError",  # the keeper then starts it again
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dlog4j2.level=WARN",
    "-Dlog4j2.disableJmx=true",
]
PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "log.dirs": "data",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": "2",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.num.partitions": "2",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    # Disk comes back in whole segments, a few seconds after their records are deleted.
    "log.segment.bytes": str(64 * 2**20),
    "log.retention.check.interval.ms": "2000",
    "log.initial.task.delay.ms": "2000",
    "log.segment.delete.delay.ms": "1000",
    "log.cleaner.dedupe.buffer.size": str(8 * 2**20),
    # Left to the kernel, half a minute's records go to disk at once, and every commit waits behind them.
    "log.flush.interval.ms": "1000",
    "log.flush.scheduler.interval.ms": "1000",
    # Starting and stopping each take a few heartbeats. After a crash, the dead broker's session has to expire first.
    "broker.heartbeat.interval.ms": "100",
    "broker.session.timeout.ms": "3000",
}


@contextmanager
def local_kafka(home: Path, properties: Mapping[str, str] | None = None) -> Iterator[str]:
    """Yields `127.0.0.1:PORT` once the Kafka of `home` answers, fetching and starting it if need be.

    `properties` are further broker settings, which apply if this call starts the broker. They replace the defaults,
    except that `listeners`, `advertised.listeners` and `listener.security.protocol.map` are added to.
    """
    folder = home.absolute() / "kafka"
    with hold("Kafka", folder, partial(_prepare, folder, properties or {}), partial(_answers, folder)):
        yield f"{HOST}:{_port(folder)}"
    if (folder / LIST).exists() and not server_pid(folder):
        java, archive = _java()
        archive.make(java, folder / LIST)


def _port(folder: Path) -> int:
    return int((folder / "port").read_text())


def _java() -> tuple[list[str], ClassArchive]:
    """Returns the command that runs Java with Kafka's jars, and their archive."""
    title = f"Apache Kafka {VERSION}"
    programs = fetch_once(title, user_cache() / f"kafka-{VERSION}", partial(copy_jars, title, ARTIFACTS))
    java, jars = find_java(), os.pathsep.join(sorted(map(str, programs.glob("jars/*.jar"))))
    # Java reads file names in the locale's encoding, and a home may have any name.
    return ["env", "LC_ALL=C.UTF-8", str(java), *JAVA_OPTIONS, "-cp", jars], ClassArchive.of(java, programs)


def _prepare(folder: Path, extra: Mapping[str, str]) -> Server:
    java, archive = _java()
    java += archive.options()
    properties = _properties(claim_port(folder / "port"), claim_port(folder / "controller-port"), extra)
    if not (folder / "data").exists():
        _format(folder, java, properties)
    _write_properties(folder, properties)
    return Server([*java, "kafka.Kafka", "server.properties"], signal.SIGTERM, {"cwd": str(folder)})


def _properties(port: int, controller_port: int, extra: Mapping[str, str]) -> dict[str, str]:
    lists = {
        "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller_port}",
        "advertised.listeners": f"PLAINTEXT://{HOST}:{port}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    }
    lists = {name: f"{ours},{extra[name]}" if name in extra else ours for name, ours in lists.items()}
    return {**PROPERTIES, "controller.quorum.voters": f"1@{HOST}:{controller_port}", **extra, **lists}


def _write_properties(folder: Path, properties: Mapping[str, str]) -> None:
    escaped = {name: value.replace("\\", "\\\\").replace("\n", "\\n") for name, value in properties.items()}
    (folder / "server.properties").write_text("".join(f"{name}={value}\n" for name, value in escaped.items()))


def _format(folder: Path, java: list[str], properties: Mapping[str, str]) -> None:
    """Makes `folder/data`, whole or not at all."""
    draft = folder / "data.new"
    shutil.rmtree(draft, ignore_errors=True)
    _write_properties(folder, {**properties, "log.dirs": draft.name})
    options = ["--config=server.properties", f"--cluster-id={secrets.token_urlsafe(16)}"]
    status, output = run_child([*java, "kafka.tools.StorageTool", "format", *options], cwd=folder)
    if status:
        raise ForeshockError(f"The local Kafka could not be set up in {folder}:\n{last_lines(output)}")
    draft.rename(folder / "data")


def _answers(folder: Path) -> bool:
    port = _port(folder)
    if not is_listening(port):
        return False
    silent = logging.Logger("kafka-probe", logging.CRITICAL)
    try:
        cluster = AdminClient({"bootstrap.servers": f"{HOST}:{port}"}, logger=silent).list_topics(timeout=2)
    except KafkaException:
        return False
    is_ours = f"cluster.id={cluster.cluster_id}" in (folder / "data" / "meta.properties").read_text()
    return is_ours and bool(cluster.brokers)
