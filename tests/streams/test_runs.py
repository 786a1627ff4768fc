"""Which run a record belongs to, and what is scored."""

import pyarrow.compute as pc
import pytest

from models.file import Model
from records.codes import EventType
from records.schema import AFTER_TRACE_US, SECOND_US
from streams.ranking import riskiest
from tests.story import EPOCH_US, Story


def values(results, name):
    return results.records[name].to_pylist()


def test_a_run_is_closed_by_its_first_end_only():
    story = Story().event(EventType.SUBMIT).start().wait(5).fail().wait(1).event(EventType.KILL).start().finish()
    assert values(story.play(), "run") == [None, 1, 1, None, 4, 4]


def test_a_start_supersedes_an_open_run():
    assert values(Story().start().wait(5).start().wait(5).fail().play(), "run") == [0, 1, 1]


def test_a_jobs_run_is_followed_and_scored_too():
    results = Story().job(EventType.SUBMIT).job(EventType.SCHEDULE).wait(9).job(EventType.FAIL).play(Model.starter())
    assert values(results, "run") == [None, 1, 1]
    assert [risk is not None for risk in values(results, "risk")] == [False, True, False]


def test_a_late_end_goes_to_its_own_run_and_leaves_the_newer_one_open():
    story = Story().start().wait(60).start().wait(60)
    story.fail(time_us=EPOCH_US + 30 * SECOND_US, late=True).finish()
    assert values(story.play(), "run") == [0, 1, 0, 1]


def test_a_late_end_closes_a_run_that_is_still_open():
    story = Story().start("0").wait(60).start("1").fail("0", time_us=EPOCH_US + SECOND_US, late=True)
    assert values(story.play(Model.starter()), "run") == [0, 1, 0]
    assert riskiest(story.replay.held.state, 5)["task"].to_pylist() == ["1"]


def test_a_late_start_is_scored_and_leaves_the_newer_run_open():
    results = Story().wait(60).start().start(time_us=EPOCH_US, late=True).wait(5).finish().play(Model.starter())
    assert values(results, "run") == [0, 1, 0]
    assert values(results, "risk")[1] is not None


def test_an_end_after_the_trace_closes_its_run_and_moves_nothing_else():
    story = Story().crash(2).start().fail(time_us=AFTER_TRACE_US)
    results = story.play()
    assert values(results, "run")[-1] == 4
    assert results.alerts == []
    assert story.replay.held.state.now_us == story.now_us


def test_without_a_model_nothing_is_predicted():
    results = Story().start("1").start("0").use().fail().play()
    assert set(values(results, "risk") + values(results, "next_cpu_avg") + values(results, "knn_outcome")) == {None}
    assert (len(results.rescores), len(results.examples), len(results.labels)) == (0, 0, 0)


def test_failing_siblings_raise_the_risk_of_those_still_running():
    story = Story()
    for task in range(40):
        story.start(task)
    for task in range(32):
        story.wait(2).fail(task)
    results = story.play(Model.starter())
    last = results.rescores.filter(pc.field("task") == "39")
    assert [(time - EPOCH_US) // (2 * SECOND_US) for time in last["time_us"].to_pylist()] == [1, 2, 4, 8, 16, 32]
    assert set(last["run"].to_pylist()) == {39}
    assert last["risk"][-1].as_py() > 3 * values(results, "risk")[39]
    assert set(riskiest(story.replay.held.state, 100)["task"].to_pylist()) == set(map(str, range(32, 40)))


def test_rescoring_is_linear_in_the_size_of_a_job():
    story = Story()
    for task in range(5000):
        story.start(task)
    for task in range(5000):
        story.wait(0.01).fail(task)
    assert 0 < len(story.play(Model.starter()).rescores) < 8 * 5000


@pytest.mark.parametrize("alloc_set", [False, True])
def test_an_alloc_set_is_not_part_of_its_owners_history(alloc_set):
    story = Story().about(job="room")
    for task in range(20):
        story.start(task, alloc_set=alloc_set).wait(30).fail()
    alone = values(Story().start(job="web").play(Model.starter()), "risk")[0]
    risk = values(story.start(job="web").play(Model.starter()), "risk")[-1]
    assert (risk == alone) == alloc_set


def test_a_large_job_hides_no_other_from_the_riskiest():
    story = Story().about(job="storm", owner="ana")
    for task in range(6):
        story.crash(5, task).start(task)
    story.start("0", job="calm", owner="bob").start("1").play(Model.starter())
    assert riskiest(story.replay.held.state, 3)["job"].to_pylist() == ["storm"] * 3 + ["calm"]
    assert riskiest(story.replay.held.state, 1)["job"].to_pylist() == ["storm"]


def test_ids_are_kept_as_they_came():
    story = Story().start("näme 名", job="a/b").start("b/c", job="a").wait(hours=3)
    story.play(Model.starter())
    kept = {(row["job"], row["task"]) for row in riskiest(story.replay.held.state, 5).to_pylist()}
    assert kept == {("a/b", "näme 名"), ("a", "b/c")}
