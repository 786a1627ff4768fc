"""A live cluster's results wait for a moment to share a transaction, but never with an alert among them."""

import pytest

from records.codes import EventType
from storage.clusters import LIVE
from storage.database import Database
from streams.worker import gathering
from streams.worker.processor import Message
from tests.bypass import Bypass
from tests.story import Story


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    monkeypatch.setattr(gathering, "GATHER_S", 3600)


def records():
    story = Story().job(EventType.SCHEDULE, "web").start("a")
    for _ in range(4):
        story.use()
    return story.finish().crash(3, "b").start("c").use().use().finish().table()


def one_by_one(database, name, source):
    """Returns the cluster, and how many transactions each frame of one record led to."""
    bypass, transactions = Bypass(database, name, frame_rows=1, source=source), []
    bypass.publish(records())
    [processor] = bypass.processors
    for offset, frame in enumerate(bypass.logs.frames[0], processor.offset):
        scored = processor.score([Message(offset, frame, 0)])
        processor.store(scored)
        transactions.append(len(scored))
    return bypass, transactions


def test_gathering_stores_the_same_rows_in_fewer_transactions(database_url):
    database = Database(database_url)
    replayed, transactions = one_by_one(database, "replayed", "test")
    assert set(transactions) == {1}
    replayed.finish()

    live, transactions = one_by_one(database, "live", LIVE)
    [processor] = live.processors
    assert sum(transactions) == len(live.view("alerts")) == 1 and processor.is_gathering
    assert len(live.view("events")) < len(replayed.view("events"))
    processor.store(processor.score([]))
    assert not processor.is_gathering
    live.finish()
    for view in ("events", "usage", "attempts", "event_usage", "event_counts"):
        rows, expected = (sorted(map(str, each.view(view).to_numpy().tolist())) for each in (live, replayed))
        assert rows == expected != [], view


def test_what_was_gathered_and_lost_in_a_crash_is_stored_once(database_url):
    live, _ = one_by_one(Database(database_url), "live", LIVE)
    live.crash(0)
    live.finish()
    assert len(live.view("events")) + len(live.view("usage")) == len(records())
    assert live.view("event_counts")["count"].sum() == len(live.view("events"))
