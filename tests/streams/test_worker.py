"""A running worker, when what Kafka holds is not what it should be."""

import re
import signal
import urllib.error
import urllib.request
from dataclasses import replace

import pytest
from confluent_kafka.admin import NewTopic

from records.admin import Admin
from records.sender import Sender
from storage.database import Database
from storage.migrate import migrate
from tests.sites import new_database, until


def write_trace(folder, name, *seconds):
    (folder / "task_events").mkdir(parents=True, exist_ok=True)
    lines = "".join(f"{second}000000,,1,{second},5,1,ann,0,0,0.1,0.1,0,0\n" for second in seconds)
    (folder / "task_events" / f"part-{name}.csv").write_text(lines)


def get(worker, path):
    address = until(lambda: re.findall(r"(http://\S+)/metrics", worker.log.read_text()), "the probes")[-1]
    try:
        with urllib.request.urlopen(address + path) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()


@pytest.fixture
def broker(site):
    migrate(Database(site.database_url))
    return site.broker()


def test_broken_frames_and_deleted_ones_are_reported_and_the_stream_goes_on(site, broker, tmp_path):
    admin, topics, trace = Admin(broker), broker.topics, tmp_path / "cell"

    def replay(name, *seconds):
        write_trace(trace, name, *seconds)
        site.run("replay", trace, "--no-predict", partitions=1)

    replay("a", 700, 701)
    admin.trim(topics.frames, 0, admin.spans(topics.frames, [0])[0].stop)
    sender = Sender(broker)
    sender.send(topics.frames, b"not a frame", partition=0)
    sender.flush()
    replay("b", 702)
    with site.running("worker", partitions=1) as worker:
        until(lambda: site.stored("cell") == 3, "the frame after the gap")
        assert site.rows("select topic, from_offset, until_offset from gaps") == [(topics.frames, 0, 1)]
        assert "DATA LOST" in worker.log.read_text()
        assert site.rows("select cluster, position from rejects") == [(None, 1)]
        assert "broken frame" in until(lambda: site.messages("rejects"), "the reject's message")[0]["reason"]
        assert get(worker, "/healthz")[0] == get(worker, "/readyz")[0] == 200
        until(lambda: "foreshock_live_tasks 1.0" in get(worker, "/metrics")[1], "the gauge")
        assert 'foreshock_records_total{cluster="cell"} 1.0' in get(worker, "/metrics")[1]
        worker.send_signal(signal.SIGINT)
        assert worker.wait(60) == 0
    assert not admin.spans(topics.frames, [0])[0], "a clean stop makes a checkpoint and trims the frames"

    admin.trim(topics.state, 0, admin.spans(topics.state, [0])[0].stop)
    replay("c", 703)
    with site.running("worker", partitions=1, retention_days=1):
        until(lambda: site.stored("cell") == 4, "the frame after the lost checkpoint")
        assert site.value("select count(*) from gaps where topic = %s", topics.state) == 1
        assert site.rows("select task from attempts order by 1") == [("702",), ("703",)]
        replay("d", 300_000)
        until(lambda: site.rows("select task from attempts") == [("300000",)], "retention")

        admin.client.delete_topics([topics.frames])[topics.frames].result()
        until(lambda: site.value("select count(*) from gaps") == 3, "the deleted topic to be noticed")


def test_two_databases_on_one_prefix_share_no_private_topic(site, broker, postgres):
    with new_database(postgres) as url:
        migrate(Database(url))
        ours, theirs = broker.topics, replace(site, database_url=url).broker().topics
    assert ours.records == theirs.records
    assert not {ours.frames, ours.state, ours.workers_group} & {theirs.frames, theirs.state, theirs.workers_group}


def test_an_existing_topic_that_expires_is_refused(site, broker):
    admin = Admin(broker)
    admin.client.create_topics([NewTopic(broker.topics.frames, 1, 1)])[broker.topics.frames].result()
    assert "retention.ms is 604800000, not -1" in site.run("db", "migrate", status=1).stderr


def test_more_replicas_than_brokers_is_a_clear_error(site):
    assert "replication factor" in site.run("db", "migrate", status=1, replication_factor=3).stderr.lower()
