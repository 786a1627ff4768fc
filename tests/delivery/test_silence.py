"""A source that falls silent, from intake to a webhook."""

import json
import re
import time
from contextlib import closing

import pyarrow as pa
import requests

from foreshock.deployment import deploy
from foreshock.settings import Settings
from records import frames
from records.admin import Admin
from records.codes import Kind
from records.policy import Policy
from records.schema import MINUTE_US, SECOND_US
from records.sender import Sender
from replay.intake.decoding import HEARTBEAT
from replay.intake.session import Session
from replay.intake.silence import Listener
from replay.intake.stream import Setup
from storage import intake, leases
from storage.intake import Tally
from tests.delivery.rig import SECRET, webhook
from tests.sites import until

START_S = 1_700_000_000


def spells(listener, *records, arrived_s=START_S + 10**5):
    """Takes each record's kind and the second, from the start, at which it happened and was sent."""
    kinds, times_s = [kind for kind, _ in records], [START_S + second for _, second in records]
    times = {"time_us": [s * SECOND_US for s in times_s], "stamped_ms": [s * 1000 for s in times_s]}
    table = pa.table({"kind": kinds, **times, "arrived_s": [float(arrived_s)] * len(kinds)})
    found = []
    for part, clock_us in listener.spells(table, max(times["time_us"])):
        listener._tally.clock_us = clock_us
        found.append((len(part), listener.silence.total_us // MINUTE_US))
    return found


def test_a_backlog_is_no_silence_but_one_within_it_is_found():
    listener = Listener(Tally(1), 2)
    assert spells(listener, *((HEARTBEAT, second) for second in range(0, 6000, 60))) == [(100, 0)]
    assert spells(listener, (Kind.TASK, 6000), (HEARTBEAT, 9600), (Kind.TASK, 9601)) == [(1, 0), (2, 60)]


def test_only_a_source_with_heartbeats_can_be_silent_and_only_while_intake_listens():
    listener = Listener(Tally(1), 2)
    assert spells(listener, (Kind.TASK, 0), (Kind.TASK, 9000)) == [(2, 0)]
    assert not listener.has_news(0, START_S + 10**6)
    spells(listener, (HEARTBEAT, 9001), arrived_s=START_S + 9001)
    assert [listener.has_news(0, START_S + 9001 + quiet_s) for quiet_s in (119, 121)] == [False, True]
    assert not listener.has_news(START_S + 9500, START_S + 9600)


def test_one_alert_through_a_restart_and_the_return_resolves_nothing_else(site):
    base_s, policy = int(time.time()) - 1500, Policy(silent_minutes=0.02, quiet_minutes=5)
    settings = Settings(kafka=site.kafka, database_url=site.database_url, prefix=site.prefix, partitions=2)
    with (
        deploy(settings) as deployment,
        webhook() as hook,
        site.running("worker", partitions=2),
        site.running("notify", webhook=hook.url, partitions=2) as notify,
    ):
        broker, database, sender = deployment.broker, deployment.database, Sender(deployment.broker)

        def open_session():
            site.rows(
                "update foreshock_data.intake_lease set expires_at = now() where topic = %s", broker.topics.records
            )
            setup = Setup(broker, database, lambda *_: None, policy, 0.1, 2, 1000)
            return Session(setup, leases.acquire(database, broker.topics.records), Admin(broker), sender)

        def send(kind, second, **fields):
            record = {"kind": kind, "cluster": "lab", "time": base_s + second, **fields}
            sender.send(broker.topics.records, json.dumps(record), partition=0)
            sender.flush()

        def changes():
            return [(body["data"]["kind"], body["data"]["change"]) for body in hook.taken]

        until(lambda: site.value("select count(*) from foreshock_data.notes"), "notify")
        send("job", 0, type="submit", job="web", owner="ana", labels={"namespace": "shop"})
        for second in range(6):
            send("task", second, type=("schedule", "fail")[second % 2], job="web", task=0)
        send("task", 7, type="update_pending", job="web", task=1, reason="Unschedulable")
        send("task", 11, type="kill", job="web", task=1)
        send("heartbeat", 12)

        def journalled():
            return any(frames.decode(frame).header.silence.noticed_us for frame in intake.unstored(database))

        crashing = open_session()
        with closing(crashing.reader):
            until(
                lambda: crashing.turn() or site.value("select max(heard_us) from foreshock_data.intake_streams"),
                "a beat",
            )
            crashing.roster.streams["lab"].publish = lambda frame: None
            until(lambda: crashing.turn() or journalled(), "the silence to be noticed")
        for _ in range(2):
            session = open_session()
            with closing(session.reader):
                session.republish()
                session.turn()
                until(lambda session=session: session.turn() or len(changes()) == 3, "the alerts")
        assert sorted(changes()) == [(kind, "opened") for kind in ("crash_loop", "source_silent", "stuck_pending")]

        session = open_session()
        with closing(session.reader):
            send("heartbeat", 800)
            until(lambda: session.turn() or len(changes()) > 3, "the return")
            stored = "select min(clock_us) from foreshock_data.progress"
            until(lambda: site.value(stored) == (base_s + 800) * SECOND_US, "every partition")
        still_open = "select kind, labels from alerts where resolved_at is null and job = 'web' order by 1"
        assert site.rows(still_open) == [(kind, {"namespace": "shop"}) for kind in ("crash_loop", "stuck_pending")]
        assert changes()[3] == ("source_silent", "resolved")
        assert [body["subject"] for body in hook.taken if "silent" in body["type"]][:2] == ["cluster/lab"] * 2

        address = re.search(r"(http://\S+)/metrics", notify.log.read_text())[1]
        assert [requests.get(f"{address}/{path}", timeout=10).status_code for path in ("healthz", "readyz")] == [
            200
        ] * 2
        metrics = requests.get(f"{address}/metrics", timeout=10).text
        assert 'foreshock_notify_active{receiver="webhook 1"} 1.0' in metrics
    assert notify.returncode == 0
    assert SECRET not in notify.log.read_text() + metrics
