"""The aggregates on short stories with known answers: the traces' traps, late records, and forgetting."""

import random

import numpy as np
import pytest

from records.codes import EventType
from records.policy import Policy
from records.schema import AFTER_TRACE_US, DAY_US, SECOND_US
from replay.routing import Router
from storage import aggregate_tables
from storage.database import Database
from storage.totals import merge
from storage.views import VIEWS
from streams.aggregates import Memory, observe, totals
from tests.bypass import Bypass
from tests.sites import new_database
from tests.story import EPOCH_US, Story


@pytest.fixture(scope="module")
def database(postgres):
    """Shared by the module, in which each test has a cluster of its own."""
    with new_database(postgres) as url:
        yield Database(url)


@pytest.fixture
def told(database, request):
    """Stores a story, and returns a function that gives the chosen columns of a view's rows, sorted."""

    def store(story):
        bypass = Bypass(database, request.node.name[:100])
        bypass.publish(story.job(EventType.SUBMIT, "tick").table(), EPOCH_US)
        bypass.finish()

        def rows(view, *columns, where="true"):
            chosen = ", ".join(columns)
            query = f"SELECT {chosen} FROM {view} WHERE cluster = %s AND {where} ORDER BY ({chosen})"
            with database.connect() as connection:
                return connection.execute(query, [bypass.cluster.name]).fetchall()

        return rows

    return store


def test_a_request_counts_once_and_for_as_long_as_it_is_held(told):
    story = Story().event(EventType.SUBMIT, cpu_request=2.0).wait(150).start().wait(300)
    story.event(EventType.UPDATE_RUNNING, cpu_request=4.0).wait(300).event(EventType.UPDATE_RUNNING)
    rows = told(story.wait(75).fail().wait(675))
    assert [cpu for _, cpu in rows("resource_windows", "window_start", "cpu_requested")] == [1, 3, 3, 0, 0]
    assert rows("job_waste", "failed_cpu_hours * 3600") == [(pytest.approx(2 * 300 + 4 * 375),)]
    assert rows("job_profiles", "tasks", "cpu_request", where="job = 'web'") == [(1, 2)]


def test_an_alloc_set_and_its_tasks_are_not_counted_twice(told):
    story = Story().job(EventType.SUBMIT, "room", alloc_set=True).start(cpu_request=8.0)
    story.start(job="web", alloc_job="room").use(cpu=1.0, memory=0.75, memory_assigned=0.0)
    rows = told(story.about(job="room").used(cpu=1.0).fail().fail(job="web"))
    assert rows("resource_windows", "tasks_running", "cpu_requested", "cpu_used", "cpu_use_ratio") == [(1, 8, 1, 0.5)]
    assert rows("failure_by_memory", "memory_class", "failed") == [(8, 1)]
    assert rows("failures_per_task", "failures", "tasks") == [(1, 1)]


def test_windows_weigh_by_their_length_wherever_they_lie(told):
    rows = told(Story().start().use(cpu=1.0, seconds=750).use(cpu=6.0, seconds=30).wait(420))
    assert [cpu for _, cpu in rows("resource_windows", "window_start", "cpu_used")] == [1, 1, 1.1, None]
    assert rows("killer_usage", "cpu_avg") == [(pytest.approx((750 + 180) / 780),)]


def test_times_outside_the_trace_give_no_durations(told):
    story = Story().start("early", before_trace=True).wait(10).start("late").start("whole").wait(20).finish()
    rows = told(story.finish("early").wait(270).finish("late", time_us=AFTER_TRACE_US).wait(300))
    assert rows("durations", "count", "mean_s", where="tier = 'all' AND outcome = 'all'") == [(1, 20)]
    assert rows("state_times", "count", where="tier = 'all'") == [(1,)]
    assert rows("event_counts", "type", "count", where="day IS NULL") == [("finish", 1), ("schedule", 1)]
    assert rows("job_waste", "runs") == [(3,)]
    assert rows("resource_windows", "window_start", "tasks_running")[-1][1] == 1


def test_a_window_that_closes_after_the_restart_replaces_the_runs_last(told):
    story = Story().start().use(memory=0.35).wait(10).fail().wait(1).start().wait(2).used(memory=1.25, seconds=13)
    rows = told(story)
    assert rows("failure_by_memory", "memory_class", "failed") == [(10, 1)]
    assert rows("memory_overruns", "measure", "exceeded", "failed") == [("average", True, 1), ("peak", True, 1)]


def test_a_killers_earlier_usage_counts_as_a_killers(told):
    story = Story().start("calm").start("wild").use(cpu=3.0).about("calm").used(cpu=1.0)
    rows = told(story.about("wild").fail().wait(1).crash(10).start(machine="m2").wait(5).finish())
    assert rows("killer_usage", "killer", "tasks", "failures", "cpu_avg") == [(False, 1, 0, 1), (True, 1, 11, 3)]
    ways = rows("rescheduling", "killer", "same_machine", "wait", "restarts", "failed", "finished")
    assert ways == [(False, True, "1-10 s", 9, 9, 0), (True, False, "1-10 s", 1, 0, 1), (True, True, "1-10 s", 1, 1, 0)]


def test_a_start_that_arrives_after_its_end_holds_nothing(told):
    rows = told(Story().wait(60).fail().start(time_us=EPOCH_US, late=True).wait(600))
    assert rows("resource_windows", "cpu_requested") == [(0,), (0,)]
    assert rows("durations", "count") == []
    assert rows("failures_per_task", "failures", "tasks") == [(1, 1)]


def test_only_the_machine_where_unrelated_jobs_fail_is_unusual(told):
    story = Story()
    for job in range(12):
        story.about(job=f"job{job}", owner=f"owner{job}").start(0, machine="bad").wait(1).fail()
        for machine in range(1, 20):
            story.start(machine, machine=f"m{machine}").wait(1).finish()
    for task in range(40):
        story.about(job="buggy", machine="unlucky").crash(2, task)
    assert told(story)("machine_failures", "machine", "failed_jobs", where="unusual") == [("bad", 12)]


def test_googles_dedicated_machines_are_neither_one_machine_nor_part_of_the_fleet(told):
    story = Story()
    for job in range(4):
        story.about(job=f"job{job}", owner=f"owner{job}").start(0, machine="-1").wait(1).fail()
        story.start(1, machine="m1").wait(1).finish()
    assert told(story)("machine_failures", "machine", "runs", "expected_jobs") == [("m1", 4, 0)]


def test_no_amount_breaks_a_view(told):
    story = Story()
    for task, amount in enumerate((0.0, None, 1e-300, 1e-29, 1e29, 1e300)):
        story.start(task, cpu_request=amount, memory_request=amount).use(amount, amount, cpi=amount)
        story.used(1e29, 1e-29, seconds=0).event(EventType.FAIL if task % 2 else EventType.FINISH)
    rows = told(story.job(EventType.FAIL))
    for view in VIEWS:
        rows(view.name, f"ROW({view.name}.*)::text")
    assert rows("zero_requests", "tasks", "missing", "zero", where="resource = 'cpu'") == [(6, 2, 2)]


def test_an_absurd_memory_ratio_leaves_every_sum_finite():
    story = Story().start(memory_request=1e-29).use(1e29).fail()
    for aggregate, chunk in totals(observe(Memory(), story.table(), story.now_us, Policy())).items():
        assert np.isfinite(chunk.cells[len(aggregate.keys) :]).all(), aggregate.name


def test_memory_is_bounded_under_churn():
    story, memory, sizes = Story(), Memory(), []
    for day in range(6):
        story.rows.clear()
        for job in range(100):
            story.about(job=f"{day}/{job}").start().use().finish().job(EventType.FINISH)
            story.about(job="queue").start(f"{day}/{job}").wait(564).finish()
        observe(memory, story.table(), story.now_us, Policy())
        sizes.append(len(memory.tasks) + len(memory.jobs) + len(memory.series))
    assert max(sizes) == sizes[1] < 130


def test_a_task_that_is_forgotten_gives_its_request_back():
    story, memory = Story().start(), Memory()
    observe(memory, story.table(), 0, Policy())
    later = totals(observe(memory, story.table()[:0].append_column("family", [[]]), EPOCH_US + 99 * DAY_US, Policy()))
    released = dict(zip(aggregate_tables.REQUESTED.columns, later[aggregate_tables.REQUESTED].cells, strict=True))
    assert released["slot"] * aggregate_tables.WINDOW_US == EPOCH_US + 35 * DAY_US
    assert (released["running"], released["cpu_requested"], len(memory.tasks), len(memory.jobs)) == (-1, -2, 0, 0)


@pytest.mark.parametrize("seed", range(5))
def test_any_records_give_the_same_sums_however_they_are_cut_and_restored(seed):
    chance, story = random.Random(seed), Story()
    for _ in range(600):
        story.wait(chance.choices([0, 1, 300, 7200, 2 * 86_400, 40 * 86_400], [30, 30, 30, 4, 1, 0.3])[0])
        story.about(chance.randrange(2), job=f"job{chance.randrange(2)}", machine=chance.choice(["m1", "m2", None]))
        late = {"time_us": story.now_us - 400 * SECOND_US} if chance.random() < 0.05 else {}
        kind, amount = chance.choice([*range(11), 3, 3, 5, 5, 5]), chance.choice([None, 0.0, 0.25, 1.0])
        if chance.random() < 0.3:
            story.used(amount, chance.choice([0.5, 2.0]), chance.choice([2, 300]))
        elif chance.random() < 0.1:
            story.job(kind)
        else:
            story.event(kind, cpu_request=amount, memory_request=amount, **late)
    records = Router().route(story.table())
    whole, cut = _sums(records, []), _sums(records, sorted(chance.sample(range(600), 40)))
    assert whole.keys() == cut.keys()
    for key, sums in whole.items():
        np.testing.assert_allclose(cut[key], sums, rtol=1e-9, atol=1e-6, err_msg=str(key))


def _sums(records, cuts):
    memory, added = Memory(), []
    for first, last in zip([0, *cuts], [*cuts, len(records)], strict=True):
        added.append(totals(observe(memory, records[first:last], 0, Policy(killer_failures=3))))
        memory = Memory.from_arrays(memory.arrays())
    sums = {}
    for aggregate in {aggregate for frame in added for aggregate in frame if "peak" not in aggregate.keys}:
        chunk, keys = merge(aggregate, [frame[aggregate] for frame in added if aggregate in frame]), len(aggregate.keys)
        subjects = chunk.subjects.to_pylist() if aggregate.subject else [None] * len(chunk)
        for subject, row in zip(subjects, chunk.cells.T, strict=True):
            if np.abs(row[keys:]).max() > 1e-6:
                sums[aggregate.name, subject, str(row[:keys].tolist())] = row[keys:]
    return sums
