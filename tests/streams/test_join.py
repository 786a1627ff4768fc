"""Events meet the windows that contain them."""

import pytest

from models.file import Model
from records.codes import EventType
from records.schema import SECOND_US
from streams.ranking import riskiest
from tests.story import EPOCH_US, Story


def meetings(story):
    return {row["event"]: row["usage"] for row in story.play().meetings.to_pylist()}


def test_an_event_meets_the_window_that_contains_it_on_its_machine():
    story = Story().event(EventType.SUBMIT, machine=None).start(machine="m1").use()
    story.event(EventType.UPDATE_RUNNING).event(EventType.UPDATE_RUNNING, machine="m2").about(machine="m1").use()
    assert meetings(story) == {1: 2, 3: 5}


def test_an_end_takes_its_runs_last_window_at_once():
    records = Story().start().use().use().wait(3).fail().start().wait(5).fail().play().records
    assert records["last_window"].to_pylist() == [None, None, None, 2, None, None]


def test_an_end_long_after_the_usage_stopped_takes_no_window():
    assert Story().start().use().wait(301).fail().play().records["last_window"].null_count == 3


def test_a_window_that_closes_after_the_end_meets_it():
    assert meetings(Story().start().use().wait(97).fail().wait(3).used(seconds=100)) == {0: 1, 2: 3}


def test_a_window_that_closes_after_the_next_start_stays_with_its_run():
    story = Story().start().wait(97).fail().start(machine="m2").wait(3).about(machine="m1").used(seconds=100)
    assert story.play().records["run"].to_pylist() == [0, 0, 2, 0]
    assert meetings(story) == {0: 3, 1: 3}


def test_an_end_does_not_meet_a_newer_runs_window():
    assert meetings(Story().start().use().fail().start().use()) == {0: 1, 3: 4}


def test_a_window_as_long_as_its_run_meets_the_start():
    assert meetings(Story().start().use(seconds=5 * 3600).finish()) == {0: 1}


def test_a_late_event_meets_the_window_that_has_passed():
    story = Story().start().use().event(EventType.UPDATE_RUNNING, time_us=EPOCH_US + 9 * SECOND_US, late=True)
    assert meetings(story) == {0: 1, 2: 1}


@pytest.mark.parametrize(
    ("memory", "assigned", "ratio", "decile"),
    [(0.05, 1.0, 0.05, 1), (0.35, 0.5, 0.7, 8), (0.9, 1.0, 0.9, 10), (3.0, 1.0, 3.0, 10), (0.25, 0.0, 0.25, 3)],
)
def test_memory_ratio_and_class(memory, assigned, ratio, decile):
    row = Story().start().use(memory, memory_assigned=assigned).play().records.to_pylist()[1]
    assert (row["memory_ratio"], row["memory_class"]) == (pytest.approx(ratio), decile)


def test_usage_alone_is_a_running_task_with_a_risk_and_a_forecast():
    story = Story().use().use()
    row = story.play(Model.starter()).records.to_pylist()[1]
    assert (row["run"], row["memory_ratio"], row["memory_class"], row["next_cpi"]) == (None,) * 4
    assert 0 < row["risk"] < 0.3
    assert row["next_memory_avg"] == pytest.approx(0.5, rel=0.1)
    assert len(riskiest(story.replay.held.state, 5)) == 1


def test_a_window_that_gives_away_the_end_repeats_the_last_risk():
    story = Story().start().use().use(0.99, seconds=40, cut_short=True).fail().wait(2).used(seconds=2)
    records = story.play(Model.starter()).records
    _, full, cut_short, _, after = records["risk"].to_pylist()
    assert full == cut_short == after
    assert records["next_memory_avg"].null_count == 2
