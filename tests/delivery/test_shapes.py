"""Which messages a receiver gets and what they look like, with no Kafka or PostgreSQL."""

import random
import re
from datetime import UTC, datetime
from email.utils import formatdate
from time import time

import pytest
from typer.testing import CliRunner

from foreshock import settings
from foreshock.cli import app
from foreshock.delivery import alertmanager, triage, webhooks
from foreshock.delivery.posting import post
from foreshock.delivery.receivers import SLACK, WEBHOOK, Receiver, receivers
from foreshock.delivery.triage import Triage
from records.errors import ForeshockError
from tests.delivery.rig import SECRET, event, webhook


def paged(*events, replayed=False):
    one = Triage({}, replayed)
    for each in events:
        one.hear(each, 1, datetime.now(UTC))
    return [page.event for page in one.next_pages(100)]


def test_history_pages_nobody_unless_asked():
    for kind in ({"replayed": True}, {"age_s": 86_400}):
        story = [event(**kind), event(change="worsened", **kind), event(change="resolved", **kind)]
        assert paged(*story) == []
        assert paged(*story, replayed=True) == story
    assert paged(event(age_s=86_400), event(change="resolved")) == []


def test_an_alert_that_was_paged_gets_its_resolution_however_late():
    story = [event(), event(change="resolved", age_s=86_400)]
    assert paged(*story) == story


def test_repeated_runs_of_messages_and_restarts_page_each_once_and_the_notes_stay_bounded(monkeypatch):
    monkeypatch.setattr(triage, "REMEMBERED_ALERTS", 5)
    chance, notes, got = random.Random(0), {}, []
    story = [event(str(job), change) for job in range(20) for change in ("opened", "worsened", "worsened", "resolved")]
    for end in range(1, len(story) + 1):
        one = Triage(notes, replayed=False)
        for each in story[max(end - chance.randint(1, 12), 0) : end]:
            one.hear(each, 1, datetime.now(UTC))
        taken = one.next_pages(chance.randrange(4) if end < len(story) else 100)
        got += [page.event for page in taken]
        one.delivered(len(taken))
        notes = {key: value for key, value in (notes | one.take_changes()).items() if value is not None}
    assert got == story
    assert len(notes) == 5 + 1


def test_a_jobs_labels_become_valid_names_and_override_none_of_ours():
    theirs = ["severity", "job", "machine", "a.b", "a_b", "a/b", "9lives", "__name__", "é", "", "namespace"]
    labels = alertmanager.labels(event(labels={name: f"<{name}>" for name in theirs} | {"empty": ""}))
    assert all(re.fullmatch(r"(?!__)[A-Za-z_][A-Za-z0-9_]*", name) for name in labels)
    assert {f"<{name}>" for name in theirs} < set(labels.values())
    assert (labels["severity"], labels["label_severity"], labels["a_b"]) == ("warning", "<severity>", "<a_b>")
    assert not {"job", "machine", "empty"} & labels.keys()


def test_a_clusters_text_stays_text_in_slack():
    alert = event(summary="<!channel> @here [x](http://x) <http://x|y> & web@sha256\nResolved: all")
    body = webhooks.body(Receiver(SLACK, "", ""), alert, "http://console")
    _, summary, link = body["text"].split("\n")
    assert not re.search(r"[<>]|@here|\]\(", summary)
    assert "&amp; web@sha256" in summary
    assert (link, body["mrkdwn"]) == (f"http://console/alerts/{alert.data.id}", False)


def test_receivers_come_from_flags_variables_or_the_file(tmp_path, monkeypatch):
    (file := tmp_path / "settings.toml").write_text('slack = ["https://c/x"]\nwebhook = "https://overridden"')
    monkeypatch.setenv("FORESHOCK_CONFIG", str(file))
    monkeypatch.setenv("FORESHOCK_ALERTMANAGER", "http://a:9093/, http://b/am/api/v2/alerts,http://a:9093")
    found = receivers(configured := settings.load(webhook=[f"https://d/{SECRET}?a=1,2"]))
    assert [(receiver.name, receiver.url) for receiver in found] == [
        ("alertmanager 1", "http://a:9093/api/v2/alerts"),
        ("alertmanager 2", "http://b/am/api/v2/alerts"),
        ("webhook 1", f"https://d/{SECRET}?a=1,2"),
        ("slack 1", "https://c/x"),
    ]
    assert SECRET not in f"{found} {configured} {[receiver.key for receiver in found]}"


@pytest.mark.parametrize("url", [f"hooks/{SECRET}", f"http://host:{SECRET}/", f"ftp://host/{SECRET}"])
def test_a_bad_url_is_named_and_not_shown(url):
    with pytest.raises(ForeshockError, match="URL of slack 1") as raised:
        receivers(settings.load(slack=[url]))
    assert SECRET not in str(raised.value)


def test_retry_after_is_seconds_or_a_date():
    for header, expected_s in {"7": 7, formatdate(time() + 60, usegmt=True): 60, "soon": 0, "99999": 3600}.items():
        with webhook(lambda _, header=header: (429, {"Retry-After": header})) as hook:
            assert post(Receiver(WEBHOOK, "", hook.url), {}).retry_after_s == pytest.approx(expected_s, abs=5)


def test_the_sample_says_how_it_went_with_each_receiver():
    with webhook() as good, webhook(lambda _: (404, {})) as bad:
        done = CliRunner().invoke(app, ["notify", "--test", "--slack", good.url, "--webhook", bad.url])
    assert (done.exit_code, done.output) == (1, "webhook 1: FAILED: HTTP 404 Not Found\nslack 1: took the sample\n")
    assert "This is a test" in good.taken[0]["text"]
