"""Intake against the real Kafka and PostgreSQL."""

import json
import random
import re
import signal
import time
from contextlib import ExitStack, closing, contextmanager
from urllib.request import urlopen

import numpy as np
import pyarrow as pa
import pytest
import sqlalchemy as sa
from jsonschema import Draft202012Validator

from foreshock.deployment import deploy
from foreshock.settings import Settings
from models.file import Model
from records import frames
from records.admin import Admin
from records.asyncapi import documents
from records.broker import Broker
from records.errors import ForeshockError
from records.policy import Policy
from records.schema import column, concat
from records.sender import Sender
from replay.intake import roster, session
from replay.intake.session import Session
from replay.intake.stream import Setup
from storage import clusters, intake, learning, leases
from storage.database import Database
from storage.intake import Commit, Entry, Position, Seen, Tally
from storage.ownership import Fenced
from tests.sites import Site, new_database, until

PAST_S = 1_304_000_000


def task(cluster, time_s, event="submit", name=0, **more):
    return {"kind": "task", "cluster": cluster, "time": time_s, "type": event, "job": "j", "task": name, **more}


def send(site, records, partition=None):
    sender = Sender(Broker(site.kafka))
    for number, record in enumerate(records):
        value = json.dumps(record) if isinstance(record, dict) else record
        sender.send(f"{site.prefix}.records", value, partition=number % 4 if partition is None else partition)
    sender.flush()


def extremes(now_s):
    """The largest and oddest values that intake accepts, which frames and PostgreSQL must take too."""
    chance = random.Random(0)
    job, name, other = ("".join(map(chr, chance.choices(range(1, 128), k=1024))) for _ in range(3))
    ids = {"cluster": "extremes", "job": job, "task": name, "machine": other, "owner": other, "job_name": name}
    amounts = ("cpu_request", "memory_limit", "cpu_avg", "memory_avg", "memory_peak", "cpi", "cpu_capacity")
    more = {"priority": -(2**31), "exit_code": 2**31 - 1, "reason": "\U0001f4a5" * 3000, "start": now_s - 300 * 86_400}
    kinds = [("machine", "add"), ("job", "schedule"), ("task", "schedule"), ("usage", None), ("task", "fail")]
    return [
        {
            "kind": kind,
            "type": event,
            "time": now_s - 60 + 5 * lap + step,
            **ids,
            **more,
            **dict.fromkeys(amounts, size),
        }
        for lap, size in enumerate([1e18, 0, 5e-324, 1e18])
        for step, (kind, event) in enumerate(kinds)
    ]


def counts(site, cluster):
    return site.rows("select records, late, repeats, rejects from intake_counts where cluster = %s", cluster)


@pytest.fixture(scope="module")
def live(kafka, postgres, tmp_path_factory):
    """A site with a worker, shared by tests that each take clusters of their own."""
    with new_database(postgres) as url:
        site = Site(kafka, url, tmp_path_factory.mktemp("intake"))
        with deployed(site), site.running("worker"):
            yield site


def deployed(site):
    return deploy(Settings(kafka=site.kafka, database_url=site.database_url, prefix=site.prefix))


def test_a_live_cluster_from_its_first_record_to_its_drop(live):
    database, now_s = Database(live.database_url), int(time.time())
    clusters.ensure(database, "replayed", "google2011", "UTC", 4)
    loop = [task("lab", now_s - 100 + n, ("schedule", "fail")[n % 2], machine="m") for n in range(9)]
    bad = [b"\xff\0", task("lab", now_s, cpu_limit=-1), task("lab", now_s + 10**6), task("replayed", now_s)]
    with live.running("intake") as process:
        send(live, [*reversed(loop), *bad, loop[0]])
        until(lambda: live.stored("lab") == 11 and live.stored("(unknown)") == 2, "the records")
        send(live, [task("lab", now_s - 92.5, "kill", machine="m"), loop[3]])
        until(lambda: live.stored("lab") == 12, "the late record")
        assert counts(live, "lab") == [(10, 1, 2, 2)]
        assert live.rows("select type from events where late and cluster = 'lab'") == [("kill",)]
        runs = live.rows("select outcome, risk_at_start >= 0 from attempts where cluster = 'lab' order by started_at")
        assert runs == [*[("fail", True)] * 4, (None, True)]

        schemas = documents(Broker("").topics)
        until(lambda: len(live.messages("rejects")) == 4 and live.messages("alerts.crash_loop"), "the outbox")
        for name, messages in {
            "record": loop,
            "alert": live.messages("alerts.crash_loop"),
            "reject": live.messages("rejects"),
        }.items():
            for message in messages:
                Draft202012Validator(schemas[name], format_checker=Draft202012Validator.FORMAT_CHECKER).validate(
                    message
                )
        assert {"source": f"{live.prefix}.records[1]", "raw": "\\xff\\x00"}.items() <= next(
            reject for reject in live.messages("rejects") if reject["position"] == 2 and "[1]" in reject["source"]
        ).items()
        address = re.search(r"(http://\S+)/metrics", process.log.read_text())[1]
        assert b'foreshock_intake_late_total{cluster="lab"} 1.0' in urlopen(f"{address}/metrics").read()

        send(live, extremes(now_s))
        until(lambda: live.stored("extremes") == len(extremes(now_s)), "the extreme records")
        assert counts(live, "extremes") == [(len(extremes(now_s)), 0, 0, 0)]

        clusters.drop(database, clusters.named(database, "lab"))
        send(live, loop)
        until(lambda: live.stored("lab") == 9, "the same records in a new cluster")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    assert "Traceback" not in process.log.read_text()


def test_heartbeats_bring_a_refit_and_a_pin_takes_effect(live):
    database, beats = Database(live.database_url), iter(range(PAST_S + 3600, PAST_S + 7200))

    def beat_and_find(cause):
        send(live, [{"kind": "heartbeat", "cluster": "learner", "time": next(beats)}])
        return live.value("select count(*) from model_history where cluster = 'learner' and cause = %s", cause)

    with live.running("intake"):
        send(live, [task("learner", PAST_S, "schedule", name) for name in range(3)])
        until(lambda: live.stored("learner") == 3, "the first records")
        until(lambda: beat_and_find("kept"), "a refit")
        cluster, other = clusters.named(database, "learner"), Model()
        learning.pin(database, cluster, learning.add_model(database, cluster, other.name, other.to_bytes()))
        until(lambda: beat_and_find("pinned"), "the pin")
        send(live, [task("learner", next(beats), "schedule", 9)])
        until(lambda: live.stored("learner") == 4, "a record after the pin")
    models = live.rows("select model from predictions where cluster = 'learner' and kind = 'start' order by time")
    assert models[0] != models[-1] == (other.name,)


def test_each_record_is_stored_once_through_kills_and_a_freeze(live):
    chance, sent = random.Random(0), []

    def feed_until(condition):
        def feed():
            fresh = [task("faults", PAST_S + number, name=number) for number in range(len(sent), len(sent) + 50)]
            sent.extend(fresh)
            send(live, fresh + chance.sample(sent, 2))
            return condition()

        until(feed, "intake to make progress")

    def feed_until_more_is_passed_on():
        before = counts(live, "faults")
        feed_until(lambda: counts(live, "faults") != before)

    with ExitStack() as stack:
        first = stack.enter_context(live.running("intake", "--no-learn"))
        feed_until_more_is_passed_on()
        second = stack.enter_context(live.running("intake", "--no-learn"))
        feed_until(lambda: "Standing by" in second.log.read_text())
        first.send_signal(signal.SIGSTOP)
        feed_until(lambda: "Reading" in second.log.read_text())
        feed_until_more_is_passed_on()
        first.send_signal(signal.SIGCONT)
        feed_until(lambda: "Standing back" in first.log.read_text())
        second.kill()
        until(lambda: live.stored("faults") >= len(sent), "all records")
        until(lambda: not live.value("select count(*) from foreshock_data.intake_journal"), "an empty journal")
    stored = live.rows("select task::int, late from events where cluster = 'faults' order by 1")
    assert stored == [(number, False) for number in range(len(sent))]


@pytest.fixture
def opened(site):
    """Opens a session in this process, as after a crash of the one before. No worker runs, so the journal keeps all."""
    with deployed(site) as deployment:
        broker, database = deployment.broker, deployment.database
        setup = Setup(broker, database, lambda *_: None, Policy(), 0.2, 4, 1000)

        @contextmanager
        def open_session():
            site.rows("update foreshock_data.intake_lease set expires_at = now()")
            one = Session(setup, leases.acquire(database, broker.topics.records), Admin(broker), Sender(broker))
            with closing(one.reader):
                yield one

        yield open_session


def journal(site):
    return concat([frames.decode(frame).records for frame in intake.unstored(Database(site.database_url))])


def turn_until(one, site, records):
    total = "select coalesce(sum(records + rejects), 0) from intake_counts"
    until(lambda: [one.turn() for _ in range(3)] and site.value(total) >= records, "records to be passed on")


def test_a_backlog_larger_than_memory_is_merged_by_time_across_a_restart(site, opened, monkeypatch):
    monkeypatch.setattr(session, "HELD_BYTES", 400_000)
    monkeypatch.setattr("replay.intake.reader.BATCH_MESSAGES", 100)
    homes = random.Random(0).choices(range(3), weights=[8, 3, 1], k=4000)
    for partition in range(3):
        send(site, [task("a", PAST_S + n * 60, name=n) for n, home in enumerate(homes) if home == partition], partition)
    send(site, [task("b", 2 * 10**8 + PAST_S + n, name=n) for n in range(1000)], 3)
    with opened() as one:
        turn_until(one, site, 500)
    assert len(journal(site)) < 4000
    with opened() as one:
        turn_until(one, site, 5000)
    assert (counts(site, "a"), counts(site, "b")) == ([(4000, 0, 0, 0)], [(1000, 0, 0, 0)])
    of_a = [row for row in journal(site).to_pylist() if row["time_us"] < (PAST_S + 10**8) * 10**6]
    assert [(row["seq"], row["task"]) for row in of_a] == [(n, str(n)) for n in range(4000)]


def test_a_woken_intake_is_fenced(site, opened):
    with opened() as woken, opened() as successor:
        send(site, [task("a", PAST_S + n) for n in range(3)])
        with pytest.raises(Fenced):
            turn_until(woken, site, 3)
        turn_until(successor, site, 3)
    assert journal(site)["seq"].to_pylist() == [0, 1, 2]


def test_a_commit_is_stored_once_however_often_it_is_tried_and_not_at_all_if_fenced(site, opened):
    database = Database(site.database_url)
    cluster, lease = clusters.ensure(database, "a", "live", "UTC", 4), leases.acquire(database, "topic")
    intake.resume(database, lease, "id", {0: range(99)})

    def work(number, *seen):
        entries = [Entry(cluster.id, 1, number, 2**50, bytes([number, part])) for part in (9, 0, 5)]
        return Commit({0: Position(10 * number, np.array([3, 7]))}, [Tally(cluster.id, number)], entries, seen)

    first = work(1, Seen(0, np.array([1])), Seen(1, np.array([2])))
    second = work(2, Seen(1, np.array([2, 2**64 - 1], np.uint64), replaces=(1, 0)))
    for each in (first, first, second, first, second, work(3)):
        intake.commit(database, lease, each)
    with pytest.raises(Fenced):
        intake.commit(database, leases.Lease("topic", lease.epoch - 1), work(4, Seen(2, np.array([3]), (1,))))
    assert intake.unstored(database) == [bytes([number, part]) for number in (1, 2, 3) for part in (9, 0, 5)]
    assert intake.tallies(database) == {cluster.id: Tally(cluster.id, 3)}
    assert {block: kept.tolist() for block, kept in intake.digests(database).items()} == {1: [2, 2**64 - 1]}
    [position] = intake.resume(database, lease, "id", {0: range(99)}).values()
    assert (position.next_offset, position.waiting.tolist()) == (30, [3, 7])


def test_a_job_keeps_its_first_family(site, opened):
    database, odd = Database(site.database_url), 'a "b", {c} \\ %s \U0001f4a5'
    cluster = clusters.ensure(database, "a", "live", "UTC", 4)

    def pin(jobs, family):
        sighted = {"job": jobs, "owner": [None, odd], "seq": [0, 1], "family": [family] * 2}
        return clusters.pin_jobs(database, cluster, pa.table(sighted))

    assert pin([odd, "null"], 2**63 - 1) == {odd: 2**63 - 1, "null": 2**63 - 1}
    assert pin(["new", odd], 5) == {"new": 5, odd: 2**63 - 1}
    assert set(site.rows("select job, owner from foreshock_data.jobs")) == {(odd, None), ("null", odd), ("new", None)}


def test_pinning_jobs_tells_when_their_cluster_is_dropped(site, opened):
    database = Database(site.database_url)
    cluster = clusters.ensure(database, "a", "live", "UTC", 4)
    sighted = pa.table({"job": ["j"], "owner": ["ann"], "seq": [0], "family": [5]})
    clusters.pin_jobs(database, cluster, sighted)
    sa.event.listen(
        database.engine, "after_cursor_execute", lambda *_: site.rows("delete from foreshock_data.clusters")
    )
    for _when in ("between its statements", "before them"):
        with pytest.raises(ForeshockError, match="dropped while it was in use"):
            clusters.pin_jobs(database, cluster, sighted)


def test_an_intake_that_froze_within_a_statement_is_taken_over(site, opened, monkeypatch):
    monkeypatch.setattr("storage.database.FROZEN_AFTER_S", 0)
    database, topic = Database(site.database_url, "intake"), f"{site.prefix}.records"
    first = leases.acquire(database, topic)
    site.rows("update foreshock_data.intake_lease set expires_at = now()")
    with closing(database.connect()) as frozen:
        frozen.execute(
            "set idle_in_transaction_session_timeout = 0; select from foreshock_data.intake_lease for update"
        )
        assert leases.acquire(database, topic).epoch == first.epoch + 1


def test_what_was_committed_and_never_sent_is_sent_after_a_restart(site, opened, monkeypatch):
    send(site, [task("a", PAST_S + n) for n in range(3)])
    with monkeypatch.context() as crash, opened() as one:
        crash.setattr("replay.intake.stream.Stream.publish", lambda *_: None)
        turn_until(one, site, 3)
    admin = Admin(Broker(site.kafka))
    assert not any(admin.spans(site.broker().topics.frames, range(4)).values())
    with opened() as one:
        one.republish()
        until(lambda: all(admin.spans(site.broker().topics.frames, range(4)).values()), "a frame on each partition")


def test_input_that_kafka_deleted_is_a_recorded_gap(site, opened):
    send(site, [task("a", PAST_S + n, name=n) for n in range(9)], 2)
    Admin(Broker(site.kafka)).trim(f"{site.prefix}.records", 2, 5)
    with opened() as one:
        turn_until(one, site, 4)
    assert site.rows("select partition, from_offset, until_offset from gaps") == [(2, 0, 5)]
    assert journal(site)["task"].to_pylist() == ["5", "6", "7", "8"]


def test_clusters_past_the_limit_are_rejected(site, opened, monkeypatch):
    monkeypatch.setattr(roster, "MOST_CLUSTERS", 2)
    send(site, [task(name, time.time() - 1) for name in ("a", "b", "c", "\n")], 0)
    with opened() as one:
        turn_until(one, site, 4)
    assert site.rows("select cluster from clusters order by 1") == [("(unknown)",), ("a",), ("b",)]
    limit, name = column(journal(site), "reason").drop_null().to_pylist()
    assert "limit" in limit
    assert "printable" in name
