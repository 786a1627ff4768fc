"""The order in which records leave."""

import random
from collections import Counter, defaultdict

import pyarrow as pa
import pytest

from records.codes import ENDS, EventType, Kind
from records.schema import AFTER_TRACE_US, RECORD
from replay.ordering import order

SUBMIT, QUEUE, ENABLE, SCHEDULE, EVICT, FAIL, FINISH, KILL, LOST, _, UPDATE_RUNNING = list(EventType)[:11]
SCHEMA = pa.schema([RECORD.field(name) for name in ("time_us", "type", "job", "task", "machine", "priority")])


@pytest.fixture
def ordered(tmp_path_factory):
    def run(blocks, in_order=False, repeats=False, batch_rows=1000):
        tables = [(kind, pa.Table.from_pylist(rows, SCHEMA)) for kind, rows in blocks]
        result = order(tables, tmp_path_factory.mktemp("sort"), batch_rows, in_order, repeats)
        batches = list(result.batches())
        assert result.total == sum(map(len, batches))
        assert all(0 < len(batch) <= batch_rows for batch in batches)
        return [row for batch in batches for row in batch.to_pylist()]

    return run


def event(time_us, type, machine=None, task="0", mark=0):
    return {"time_us": time_us, "type": type, "job": "1", "task": task, "machine": machine, "priority": mark}


def stories(rows):
    by_task = defaultdict(list)
    for row in rows:
        by_task[row["task"]].append((row["time_us"], row["type"], row.get("machine")))
    return by_task


def test_one_instant_goes_from_windows_to_job_ends_after_the_rejects(ordered):
    expected = [
        *[(Kind.USAGE, None), (Kind.MACHINE, EventType.ADD), (Kind.ATTRIBUTE, None)],
        *[(Kind.JOB, SUBMIT), (Kind.JOB, SCHEDULE), (Kind.TASK, SUBMIT), (Kind.TASK, SCHEDULE), (Kind.JOB, KILL)],
    ]
    rows = ordered([*((kind, [event(5, type)]) for kind, type in reversed(expected)), (Kind.REJECT, [event(0, None)])])
    assert [(row["kind"], row["type"]) for row in rows] == [(Kind.REJECT, None), *expected]


@pytest.mark.parametrize(
    "story",
    [
        [(5, SUBMIT, None), (5, SCHEDULE, "a"), (5, FAIL, "a")],
        [(5, FAIL, "a"), (5, SUBMIT, None), (5, SCHEDULE, "b")],
        [(5, EVICT, "a"), (5, SUBMIT, None)],
        [(5, SUBMIT, None), (5, KILL, None)],
        [(5, SCHEDULE, "a"), (5, FINISH, "a")],
        [(1, SCHEDULE, "a"), (5, FAIL, "a"), (5, SUBMIT, None), (5, SCHEDULE, "a")],
        [(1, SCHEDULE, None), (5, FAIL, None), (5, SUBMIT, None), (5, QUEUE, None), (5, SCHEDULE, None)],
        [(1, SCHEDULE, "a"), (5, UPDATE_RUNNING, "a"), (5, FAIL, "a"), (5, SCHEDULE, "a")],
        [(1, FAIL, "a"), (5, SUBMIT, None), (5, ENABLE, None), (5, SCHEDULE, "a"), (5, FAIL, "a")],
        [(1, FAIL, "a"), (5, SUBMIT, None), (5, SCHEDULE, "a"), (5, FAIL, None)],
        [(1, SUBMIT, None), (5, SCHEDULE, "a"), (5, FAIL, "a"), (5, SUBMIT, None)],
        [(1, SUBMIT, None), (5, KILL, None), (5, SUBMIT, None), (5, SCHEDULE, "a")],
        [(1, SCHEDULE, "b"), (5, EVICT, "b"), (5, SUBMIT, None), (5, SCHEDULE, "a"), (5, FAIL, "a")],
    ],
)
def test_a_tasks_own_order_is_found_from_any_shuffle(ordered, story):
    rng = random.Random(0)
    rows = [event(*step, task=str(task)) for task in range(40) for step in rng.sample(story, len(story))]
    assert list(stories(ordered([(Kind.TASK, rows)])).values()) == [story] * 40


def random_story(rng):
    """Runs that often take no time, and often follow each other at once."""
    time_us, story = 0, []
    for _ in range(rng.randint(1, 6)):
        machine = rng.choice("abc")
        for type in (SUBMIT, SCHEDULE, rng.choice(ENDS)):
            time_us += rng.random() < 0.4
            story.append((time_us, type, None if type == SUBMIT else machine))
    return story[: rng.randint(1, len(story))]


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_lives_come_back_as_lives(ordered, seed):
    rng = random.Random(seed)
    truth = {str(task): random_story(rng) for task in range(400)}
    rows = [event(*step, task=task) for task, story in truth.items() for step in story]
    rng.shuffle(rows)
    found = ordered([(Kind.TASK, rows[start : start + 500]) for start in range(0, len(rows), 500)])
    for task, story in stories(found).items():
        assert Counter(story) == Counter(truth[task])
        assert [(time, min(type, EVICT)) for time, type, _ in story] == [
            (time, min(type, EVICT)) for time, type, _ in truth[task]
        ]
        assert [step[2] for step in story[1::3]][: len(story) // 3] == [step[2] for step in story[2::3]]
    early = [row for row in rows if row["time_us"] < 3]
    assert ordered([(Kind.TASK, early)]) == found[: len(early)]


@pytest.mark.parametrize("seed", range(5))
def test_lanes_merge_like_one_stable_sort_whatever_the_block_sizes(ordered, seed):
    rng = random.Random(seed)
    kinds = [Kind.USAGE, Kind.MACHINE, Kind.JOB, Kind.TASK]
    blocks, marks = [], iter(range(10**6))
    for kind in kinds:
        times = [rng.randrange(12) for _ in range(rng.randrange(300))]
        rows = [event(time, SUBMIT, mark=next(marks)) for time in (sorted(times) if rng.random() < 0.7 else times)]
        size = rng.randint(1, 60)
        blocks += [(kind, rows[start : start + size]) for start in range(0, len(rows), size)]
    expected = sorted((row["time_us"], row["priority"]) for _, rows in blocks for row in rows)
    found = ordered(blocks, in_order=True, batch_rows=rng.randint(1, 200))
    assert [(row["time_us"], row["priority"]) for row in found] == expected


@pytest.mark.parametrize("held_bytes", [0, 10_000, 10**9])
@pytest.mark.parametrize("repeats", [False, True])
def test_sorting_in_many_runs_gives_the_order_of_sorting_in_one(ordered, monkeypatch, repeats, held_bytes):
    rng = random.Random(0)
    rows = [event(*step, task=str(task), mark=None) for task in range(150) for step in random_story(rng)]
    rows += [event(AFTER_TRACE_US, KILL, mark=1), *rows[:50]]
    rng.shuffle(rows)
    expected = ordered([(Kind.TASK, rows)], repeats=repeats)
    monkeypatch.setattr("replay.sorting.RUN_BYTES", 3000)
    monkeypatch.setattr("replay.sorting.FAN_IN", 3)
    monkeypatch.setattr("replay.places._TIES_AT_A_TIME", 50)
    monkeypatch.setattr("replay.ordering.HELD_BYTES", held_bytes)
    blocks = [(Kind.TASK, rows[start : start + 100]) for start in range(0, len(rows), 100)]
    assert ordered(blocks, repeats=repeats) == expected
    assert expected[-1]["time_us"] == AFTER_TRACE_US


@pytest.mark.parametrize(("held_bytes", "files"), [(10**9, 0), (1000, 2)])
def test_only_a_large_trace_goes_to_disk_and_then_all_of_it(tmp_path, monkeypatch, held_bytes, files):
    monkeypatch.setattr("replay.ordering.HELD_BYTES", held_bytes)
    tasks = pa.Table.from_pylist([event(time, SUBMIT) for time in range(100, 0, -1)], SCHEMA)
    result = order([(Kind.JOB, tasks[:1]), (Kind.TASK, tasks)], tmp_path, 1000, in_order=True, repeats=False)
    assert len(list(tmp_path.iterdir())) == files
    for _ in range(2):
        assert next(result.batches())["time_us"].to_pylist() == [*range(1, 101), 100]


def test_a_source_in_order_keeps_its_order_unless_its_times_are_shuffled(ordered):
    rows = [event(5, FAIL, "a"), event(5, SCHEDULE, "a"), event(6, KILL, "a")]
    assert [row["type"] for row in ordered([(Kind.TASK, rows)], in_order=True)] == [FAIL, SCHEDULE, KILL]
    rows = [event(6, KILL, "a"), event(5, SCHEDULE, "a"), event(5, SUBMIT)]
    assert [row["type"] for row in ordered([(Kind.TASK, rows)], in_order=True)] == [SUBMIT, SCHEDULE, KILL]


def test_very_many_events_of_one_task_in_one_instant_keep_their_order(ordered):
    rows = [event(5, (SUBMIT, SCHEDULE, FAIL)[mark % 3], "a", mark=mark) for mark in range(3000)]
    assert [row["priority"] for row in ordered([(Kind.TASK, rows)])] == list(range(3000))


def test_of_repeats_the_first_is_kept(ordered):
    rows = [event(5, FAIL, mark=1), event(4, FAIL, mark=2), event(5, FAIL, mark=3), event(5, FAIL, task="9", mark=4)]
    assert [row["priority"] for row in ordered([(Kind.TASK, rows)], repeats=True)] == [2, 1, 4]
