import asyncio
import os
import signal
import time
import uuid
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from foreshock.services.class_archive import ClassArchive
from foreshock.services.kafka import local_kafka
from foreshock.services.ports import claim_port
from foreshock.services.sharing import server_pid
from records.errors import ForeshockError


async def create_topic(address, **config):
    name = uuid.uuid4().hex
    admin = AIOKafkaAdminClient(bootstrap_servers=address)
    await admin.start()
    await admin.create_topics([NewTopic(name, 1, 1, topic_configs=config)])
    await admin.close()
    return name


def send(address, topic, values):
    producer = Producer({"bootstrap.servers": address, "enable.idempotence": True})
    for value in values:
        producer.produce(topic, value)
    assert producer.flush(60) == 0


async def read_first(address, topic):
    group = {"group_id": topic, "session_timeout_ms": 3000, "heartbeat_interval_ms": 500}
    async with AIOKafkaConsumer(topic, bootstrap_servers=address, auto_offset_reset="earliest", **group) as consumer:
        return (await asyncio.wait_for(consumer.getone(), 60)).value


def test_both_clients_work_with_short_sessions(kafka):
    topic = asyncio.run(create_topic(kafka))
    send(kafka, topic, [b"hello"])
    assert asyncio.run(read_first(kafka, topic)) == b"hello"


def test_asking_for_a_topic_does_not_create_it(kafka):
    admin = AdminClient({"bootstrap.servers": kafka, "allow.auto.create.topics": True})
    assert admin.list_topics("misspelt", timeout=30).topics["misspelt"].error.name() == "UNKNOWN_TOPIC_OR_PART"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("kafka") / "Zoë's home"


def test_records_and_port_outlast_kill_9(home):
    with local_kafka(home) as address:
        topic = asyncio.run(create_topic(address))
        send(address, topic, [b"before"])
        killed = server_pid(home / "kafka")
        os.kill(killed, signal.SIGKILL)
        send(address, topic, [b"after"])
        assert server_pid(home / "kafka") != killed
        assert asyncio.run(read_first(address, topic)) == b"before"
    assert (home / "kafka" / "data" / ".kafka_cleanshutdown").exists()


@pytest.mark.timeout(60)
def test_deleted_records_leave_the_disk(home):
    with local_kafka(home) as address:
        topic = asyncio.run(create_topic(address, **{"segment.bytes": str(2**20), "retention.ms": "-1"}))
        send(address, topic, [bytes(600_000)] * 5)
        segments = home / "kafka" / "data" / f"{topic}-0"
        assert len(list(segments.glob("*.log*"))) == 5
        admin = AdminClient({"bootstrap.servers": address})
        for deletion in admin.delete_records([TopicPartition(topic, 0, 4)]).values():
            deletion.result()
        while len(list(segments.glob("*.log*"))) > 1:
            time.sleep(0.1)


def test_further_listeners_join_the_usual_one(home, tmp_path):
    guarded = f"127.0.0.1:{claim_port(tmp_path / 'port')}"
    login = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_ada="secret";'
    properties = {
        "listeners": f"GUARDED://{guarded}",
        "advertised.listeners": f"GUARDED://{guarded}",
        "listener.security.protocol.map": "GUARDED:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.guarded.plain.sasl.jaas.config": login,
    }
    client = {"security.protocol": "sasl_plaintext", "sasl.mechanism": "PLAIN"}
    client |= {"bootstrap.servers": guarded, "sasl.username": "ada", "sasl.password": "secret"}
    with local_kafka(home, properties):
        brokers = AdminClient(client).list_topics(timeout=30).brokers
    assert [f"{broker.host}:{broker.port}" for broker in brokers.values()] == [guarded]


def test_a_later_start_shares_the_classes_of_the_first(home):
    with local_kafka(home):
        pass
    with local_kafka(home):
        mapped = Path(f"/proc/{server_pid(home / 'kafka')}/maps").read_text()
    assert "/classes-" in mapped


def test_a_java_that_makes_no_archive_runs_without_and_is_asked_once(tmp_path):
    archive, listed = ClassArchive(tmp_path / "archive"), tmp_path / "listed"
    assert "DumpLoadedClassList" in archive.options()[0]
    listed.touch()
    archive.make(["sh", "-c", "echo half > classes.jsa; exit 1", "java"], listed)
    assert (archive.options(), listed.exists()) == ([], False)


@pytest.mark.parametrize("damaged", [b"who", bytes(6)], ids=["cut short", "never written out"])
def test_a_damaged_archive_is_made_anew(tmp_path, damaged):
    archive, listed = ClassArchive(tmp_path / "archive"), tmp_path / "listed"
    for _ in range(2):
        listed.touch()
        archive.make(["sh", "-c", "echo whole > classes.jsa", "java"], listed)
        assert "SharedArchiveFile" in archive.options()[0]
        (archive.folder / "classes.jsa").write_bytes(damaged)
        assert "DumpLoadedClassList" in archive.options()[0]


def test_a_bad_setting_is_named(home):
    with pytest.raises(ForeshockError, match=r"num\.io\.threads"), local_kafka(home, {"num.io.threads": "many"}):
        pass
