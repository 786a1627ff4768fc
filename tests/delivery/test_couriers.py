"""Delivery with the real Kafka, PostgreSQL and Alertmanager. The tests stand in for the workers."""

import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime

import pytest
from sqlalchemy.dialects.postgresql import insert

from foreshock.background import in_background
from foreshock.companions import missing, start_delivery
from foreshock.console.address import listening
from foreshock.crew import Crew
from foreshock.delivery import courier, feed
from foreshock.delivery.courier import Courier
from foreshock.delivery.receivers import receivers
from foreshock.delivery.sample import send_sample
from foreshock.delivery.screen import print_alerts
from foreshock.deployment import deploy
from foreshock.services.ports import claim_port
from foreshock.settings import Settings
from records.admin import Admin
from records.schema import SECOND_US
from records.sender import Sender
from storage import clusters, tables
from storage.database import Database
from storage.writer import _alert_row
from tests.delivery.rig import SECRET, alertmanager, event, webhook
from tests.sites import until


class Stage:
    def __init__(self, site, deployment):
        self.site, self.deployment, self.database = site, deployment, deployment.database
        self.cluster = clusters.ensure(self.database, "lab", clusters.LIVE, "UTC", 1)
        self.topic, self.sender = deployment.broker.topics.alerts("crash_loop"), Sender(deployment.broker)

    def publish(self, *events):
        for each in events:
            self._store(
                tables.alerts, {name: value for name, value in _alert_row(each).items() if name in tables.alerts.c}
            )
            self.sender.send(self.topic, each.model_dump_json())
        self.sender.flush()

    def reach(self, time_s):
        progress = {"partition": 0, "through": 0, "clock_us": int(time_s * SECOND_US), "live_tasks": 0}
        self._store(tables.progress, {"cluster": "lab", **progress})

    def _store(self, table, row):
        with self.database.engine.begin() as connection:
            connection.execute(insert(table).values(row).on_conflict_do_update(constraint=table.primary_key, set_=row))

    @contextmanager
    def notify(self, **given):
        """Returns once each receiver has a place in the topics."""
        settings, stop = Settings(console_url="http://console", **given), threading.Event()
        couriers = [Courier(replace(self.deployment, settings=settings), each, stop) for each in receivers(settings)]
        running = [in_background("courier", each.run) for each in couriers]
        try:
            for each in couriers:
                notes = "select count(*) from foreshock_data.notes where notebook = %s"
                until(lambda key=each.receiver.key, notes=notes: self.site.value(notes, key), "a courier", 60)
            yield
        finally:
            stop.set()
            for each in running:
                each.result(30)


@pytest.fixture
def stage(site, monkeypatch):
    monkeypatch.setattr(courier, "FIRST_BACKOFF_S", 0.05)
    monkeypatch.setattr(courier, "LONGEST_BACKOFF_S", 0.2)
    monkeypatch.setattr(feed, "CHORES_EVERY_S", 0.2)
    with deploy(Settings(kafka=site.kafka, database_url=site.database_url, prefix=site.prefix)) as deployment:
        yield Stage(site, deployment)


def gets(hook, *changes):
    until(lambda: len(hook.taken) >= len(changes), f"{changes}", 60)
    assert hook.changes() == [*changes]


def test_a_dead_receiver_loses_nothing_through_a_restart_and_holds_up_no_other(stage, caplog):
    first = [("a", "opened"), ("b", "opened"), ("a", "worsened"), ("a", "resolved")]
    with webhook() as alive, webhook(lambda _: (404, {})) as dead:
        with stage.notify(webhook=[dead.url, alive.url]):
            stage.publish(*(sent := [event(*change) for change in first]))
            stage.sender.send(stage.topic, b"no alert")
            stage.publish(*sent)
            gets(alive, *first)
            until(lambda: len(dead.asked_s) > 2, "retries")
        stage.publish(event("b", "resolved"))
        dead.answer = alive.answer
        with stage.notify(webhook=[alive.url, dead.url]):
            for hook in (alive, dead):
                gets(hook, *first, ("b", "resolved"))
    assert dead.taken[0] == sent[0].model_dump(mode="json") | {"consoleurl": f"http://console/alerts/{sent[0].data.id}"}
    assert "Cannot deliver to webhook 1: HTTP 404" in caplog.text
    assert SECRET not in caplog.text


def test_retry_after_is_honoured_a_refused_message_is_passed_over_and_a_second_notify_stands_by(stage):
    answers = iter([(429, {"Retry-After": "1"}), (400, {})])
    with webhook(lambda _: next(answers, (200, {}))) as hook, stage.notify(webhook=[hook.url]):
        with stage.notify(webhook=[hook.url]):
            stage.publish(event("refused"), event("a"), event("b"))
            gets(hook, ("a", "opened"), ("b", "opened"))
        assert len(hook.asked_s) == 4
        assert hook.asked_s[1] - hook.asked_s[0] >= 1


class Roll(Crew):
    """Only notes what it is told to start."""

    def __init__(self):
        self._members = []

    def start(self, command):
        self._members.append((command, None))


def test_what_another_command_ran_is_missing_once_it_stops_and_until_we_start_it(stage, tmp_path):
    settings = Settings(home=tmp_path, console_address="127.0.0.1:0")
    crew, others = Roll(), Database(stage.site.database_url, "intake")
    with others.connect(), listening(settings):
        assert missing(crew, settings, stage.database) == ["worker"]
    others.engine.dispose()
    crew.start("worker")
    until(lambda: missing(crew, settings, stage.database) == ["intake", "console"], "the end of its session", 30)


def test_up_and_watch_start_notify_only_for_a_receiver_that_nobody_serves(stage):
    def started(*urls):
        crew = Roll()
        for _ in range(2):
            assert SECRET not in start_delivery(crew, Settings(webhook=urls), stage.database)
        return [command for command, _ in crew._members]

    with webhook() as hook, stage.notify(webhook=[hook.url]), Database(stage.site.database_url, "notify").connect():
        assert (started(), started(hook.url), started(hook.url, f"{hook.url}/2")) == ([], [], ["notify"])


def test_a_new_receiver_gets_what_is_open_and_kafkas_deletions_are_made_good(stage):
    clusters.ensure(stage.database, "trace", "google2011", "UTC", 1)
    stage.reach(time.time())
    stage.publish(event("over"), event("over", "resolved"), event("old", age_s=10**6))
    stage.publish(event("replayed", cluster="trace", replayed=True))
    with webhook() as hook, webhook() as curious:
        with stage.notify(webhook=[curious.url], notify_replayed=True):
            gets(curious, ("over", "opened"), ("over", "resolved"), ("old", "opened"), ("replayed", "opened"))
        with stage.notify(webhook=[hook.url]):
            gets(hook, ("old", "opened"))
        stage.publish(event("old", "resolved"), event("new"))
        Admin(stage.deployment.broker).trim(stage.topic, 0, 6)
        with stage.notify(webhook=[hook.url]):
            gets(hook, ("old", "opened"), ("old", "resolved"), ("new", "opened"))


def test_of_loaded_history_only_what_is_still_open_at_the_present_is_paged(stage):
    with webhook() as hook, stage.notify(webhook=[hook.url]):
        stage.reach(time.time() - 9000)
        stage.publish(event("over", age_s=9000), event("lasting", age_s=9000))
        time.sleep(0.5)
        stage.publish(event("over", "resolved", age_s=60), event("fresh"))
        gets(hook, ("fresh", "opened"))
        stage.reach(time.time())
        gets(hook, ("fresh", "opened"), ("lasting", "opened"))


def test_a_source_that_is_always_behind_is_printed_once_it_keeps_pace(stage, monkeypatch, capsys):
    monkeypatch.setattr(feed, "PACE_SPAN_S", 1)
    stage.publish(event("behind", age_s=9000))
    with closing(feed.Feed(stage.deployment.broker, stage.database, {}, replayed=False)) as screen:

        def printed():
            stage.reach(time.time() - 9000)
            print_alerts(screen, "lab")
            return capsys.readouterr().out

        assert "lab crash_loop opened (warning): Job behind has opened." in until(printed, "the alert", 60)


def test_alertmanager_has_one_alert_through_a_change_of_severity_restarts_and_a_drop(stage, tmp_path, monkeypatch):
    monkeypatch.setattr(courier, "RESEND_EVERY_S", 0.5)
    port = claim_port(tmp_path / "port")
    url, more = f"http://127.0.0.1:{port}", {"labels": {"namespace": "shop", "app.kubernetes.io/name": "wéb"}}

    def comes_to(active, *expected):
        def found():
            return sorted((alert["labels"]["foreshock_job"], alert["labels"]["severity"]) for alert in active())

        until(lambda: found() == [*expected], f"{expected}", 60)

    with stage.notify(alertmanager=[url]):
        with alertmanager(tmp_path, port) as active:
            stage.publish(event(age_s=900, evidence={"last_reason": "OOMKilled", "last_exit_code": 137}, **more))
            comes_to(active, ("web", "warning"))
            [alert] = active()
            stage.publish(event(change="worsened", severity="critical", **more), event("etl"))
            comes_to(active, ("etl", "warning"), ("web", "critical"))
        with alertmanager(tmp_path, port) as active:
            comes_to(active, ("etl", "warning"), ("web", "critical"))
    with alertmanager(tmp_path, port) as active, stage.notify(alertmanager=[url]):
        comes_to(active, ("etl", "warning"), ("web", "critical"))
        stage.publish(event(change="resolved", severity="critical", **more))
        comes_to(active, ("etl", "warning"))
        clusters.drop(stage.database, stage.cluster)
        comes_to(active)
        assert send_sample(*receivers(Settings(alertmanager=[url]))) is None
        comes_to(active, ("sample", "warning"))
    assert alert["labels"] == {
        **{"source": "foreshock", "alertname": "crash_loop", "severity": "warning", "cluster": "lab", "owner": "ana"},
        **{"subject": "job/web", "foreshock_job": "web", "namespace": "shop", "app_kubernetes_io_name": "wéb"},
    }
    assert {"last_reason": "OOMKilled", "last_exit_code": "137", "tasks": "1"}.items() < alert["annotations"].items()
    assert alert["generatorURL"] == f"http://console/alerts/{alert['annotations']['alert_id']}"
    assert time.time() - datetime.fromisoformat(alert["startsAt"]).timestamp() < 600
