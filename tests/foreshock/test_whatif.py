"""Policies priced on stories whose answers are worked out in the comments. A run asks for 2 CPU and 1 memory."""

import json

import pytest
from pytest import approx
from typer.testing import CliRunner

from foreshock.cli import app
from foreshock.whatif import BackOff, Cap, Demote, StopAtFlag, whatif
from records.codes import EventType, Tier
from records.errors import ForeshockError
from records.schema import to_datetime
from storage import tables
from storage.database import Database
from tests.stored import store
from tests.story import Story


@pytest.fixture
def database(database_url, monkeypatch):
    monkeypatch.setenv("FORESHOCK_DATABASE_URL", database_url)
    database = Database(database_url)
    yield database
    database.engine.dispose()


def price(database, story, policy):
    store(database, story)
    return whatif(database, "prod", [policy]).prices[0]


def test_a_cap_saves_later_failures_and_loses_later_finishes(database):
    story = Story().crash(5, "hopeless", seconds=3600)  # runs 3 to 5 are saved
    story.crash(3, "lucky", seconds=1800).start().wait(hours=2).finish()  # run 3 is saved, and the finish is lost
    story.crash(1, "once", seconds=3600).start().wait(hours=1).finish()  # within the cap
    story.crash(2, "service", seconds=3600).start().wait(hours=3)  # it recovered, and would be gone
    story.start("healthy")
    store(database, story)
    found = whatif(database, "prod", [Cap(1), Cap(4), Cap(0)])
    assert (found.schedulings, found.failures, found.failed_cpu_hours) == (15, 11, approx(19))
    one, four, none = found.prices
    assert (one.tasks_affected, one.schedulings_saved, one.tasks_lost, one.tasks_running) == (3, 6, 1, 1)
    assert (one.cpu_hours_saved, one.memory_hours_saved, one.cpu_hours_forgone) == approx((7, 3.5, 10))
    assert (four.tasks_affected, four.schedulings_saved) == (0, 0)
    assert (none.schedulings_saved, none.tasks_lost) == (10, 2)


def test_only_a_finish_clears_the_count(database):
    story = Story().crash(1, "cron").start().finish().wait(1).crash(1).start().finish()
    story.crash(1, "moved").start().event(EventType.EVICT).wait(1).start().event(EventType.LOST).wait(1).start()
    found = price(database, story, Cap(1))
    assert (found.tasks_affected, found.schedulings_saved, found.tasks_lost) == (1, 1, 0)


def test_a_failure_without_a_start_counts_but_has_no_time(database):
    story = Story().fail("old").wait(1).crash(2, seconds=3600).crash(3, "room", alloc_set=True)
    store(database, story)
    found = whatif(database, "prod", [Cap(1)])
    assert (found.failures, found.prices[0].schedulings_saved, found.prices[0].cpu_hours_saved) == (3, 1, approx(2))
    assert found.assumptions[-1].startswith("1 of the failures lack")


def test_stopping_at_the_flag_spares_the_flagged_run_but_not_its_scheduling(database):
    story = Story().crash(2, "killer", seconds=1800)
    flagged_at = to_datetime(story.now_us)
    story.crash(3, seconds=1800).start().wait(hours=1).finish().wait(1).crash(2).crash(4, "unflagged")
    assert "no task was flagged" in price(database, story, StopAtFlag()).assumption
    with database.engine.begin() as connection:
        connection.execute(tables.killers.insert().values(cluster="prod", job="web", task="killer", time=flagged_at))
    (found,) = whatif(database, "prod", [StopAtFlag()]).prices
    assert (found.tasks_affected, found.schedulings_saved, found.tasks_lost) == (1, 3, 1)
    assert (found.cpu_hours_saved, found.cpu_hours_forgone) == approx((3, 2))


def test_a_flag_raised_at_a_failure_spares_every_later_run(database):
    story = Story().crash(1, "killer").start().wait(20).fail()
    flagged_at = to_datetime(story.now_us)
    price(database, story.wait(1).crash(3), StopAtFlag())
    with database.engine.begin() as connection:
        connection.execute(tables.killers.insert().values(cluster="prod", job="web", task="killer", time=flagged_at))
    assert whatif(database, "prod", [StopAtFlag()]).prices[0].schedulings_saved == 3


def test_backing_off_thins_a_loop_and_delays_a_finish(database):
    # Runs of 36 s began every 37 s. With waits of 60, 120 and 240 s they begin at 0, 96, 252 and 528 s.
    story = Story().crash(10, "loop", seconds=36).event(EventType.KILL)  # at 370 s, so that three are left
    story.crash(5, "lucky").start().wait(5).finish()  # waits 60 + 120 + 240 + 300 + 300 s in place of 5 s
    story.crash(1, "slow").wait(100).start().wait(5).finish()  # it waited long enough
    story.crash(1, "service").start()  # it is late, but nothing is saved
    found = price(database, story, BackOff(60))
    assert (found.tasks_affected, found.schedulings_saved, found.cpu_hours_saved) == (3, 7, approx(7 * 0.02))
    assert (found.tasks_lost, found.tasks_delayed, found.median_delay_s) == (0, 1, approx(1015))


def test_lower_priority_moves_work_and_risks_the_free_tier_s_evictions(database):
    story = Story()
    for end in (EventType.FAIL, EventType.FAIL, EventType.FAIL, EventType.FINISH):
        story.start("important", tier=Tier.PRODUCTION).wait(hours=1).event(end, tier=Tier.PRODUCTION).wait(1)
    for end in (EventType.FAIL, EventType.FAIL, EventType.EVICT, EventType.FINISH):
        story.start("cheap", tier=Tier.FREE).wait(hours=1).event(end, tier=Tier.FREE).wait(1)
    found = price(database, story, Demote(2))
    assert (found.tasks_affected, found.cpu_hours_demoted, found.tasks_delayed) == (1, approx(2), 0.25)
    assert (found.schedulings_saved, found.cpu_hours_saved) == (0, 0)


def test_the_command_compares_all_kinds_on_one_cluster(database):
    def run(*arguments):
        return CliRunner().invoke(app, ["whatif", *arguments], catch_exceptions=False).stdout

    store(database, Story().crash(6), "it's 100% \\ {odd}")
    assert all(words in run() for words in ("cap at 3", "flag", "back off", "lower priority", "Assumptions"))
    assert [found["schedulings_saved"] for found in json.loads(run("--cap=0", "--cap=3", "--json"))["prices"]] == [5, 2]
    store(database, Story().start().wait(5).finish(), "calm")
    assert "No task of calm has failed" in run("--cluster", "calm")
    with pytest.raises(ForeshockError, match="--cluster: calm, it's"):
        run()
