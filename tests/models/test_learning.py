"""Refits, and `foreshock train`."""

import json
import random
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow.compute as pc
import pytest
import typer
from typer.testing import CliRunner

from foreshock.commands.train import train
from foreshock.offline import Examples, Replay
from models.examples import Head, continuations, job_outcomes, run_outcomes
from models.file import Model
from models.learning import EXAMPLE_LIMITS, next_boundary, refit
from models.risk import FAILURES_FOR_NEW_BASE
from records.codes import EventType, Verdict
from records.errors import ForeshockError
from records.schema import DAY_US, HOUR_US, MEASURES
from replay.simulator import simulate
from tests.story import EPOCH_US, Story, merged


@cache
def odd_cluster():
    """A cluster in which, unlike any that the starter knows, the jobs of scheduling class 2 fail and no others."""
    dice, story = random.Random(0), Story()
    for job in range(3000):
        kind = dice.choice([0, 0, 0, 2])
        outcome = EventType.FAIL if kind else EventType.FINISH
        story.job(EventType.SCHEDULE, f"job{job}", scheduling_class=kind).start().wait(4).event(outcome).job(outcome)
    return story


def labelled(story, limits=EXAMPLE_LIMITS):
    examples = Examples(limits)
    examples.add(story.play(Model.starter()))
    return examples.labelled()


def replayed(frame_rows):
    records, replay = odd_cluster().table(), Replay(Model.starter(), learn=True)
    frames = (records.slice(first, frame_rows) for first in range(0, len(records), frame_rows))
    return merged(list(replay.run(frames))).records, replay


def test_boundaries_are_dense_at_first_and_then_sparse():
    boundaries = [EPOCH_US + 7]
    while boundaries[-1] < EPOCH_US + 30 * DAY_US:
        boundaries.append(next_boundary(EPOCH_US + 7, boundaries[-1]))
    gaps = np.diff(boundaries)
    assert (gaps[0], gaps[-1]) == (HOUR_US, 2 * DAY_US)
    assert (np.diff(gaps) >= 0).all()
    assert all(next_boundary(EPOCH_US + 7, boundary - 1) == boundary for boundary in boundaries[1:])


def test_the_stream_teaches_what_the_starter_does_not_know_whatever_the_frames():
    records, replay = replayed(5000)
    starts = records.filter(pc.field("scheduling_class").is_valid())
    risk, fails = starts["risk"].to_numpy(), starts["scheduling_class"].to_numpy() == 2
    assert risk[:500][fails[:500]].mean() < 0.5
    assert risk[-200:][fails[-200:]].min() > 0.8 > 0.2 > risk[-200:][~fails[-200:]].max()
    assert list(replay.decisions) == [EPOCH_US + hours * HOUR_US for hours in (1, 2, 3)]
    again, other = replayed(777)
    assert again.equals(records)
    assert other.model.to_bytes() == replay.model.to_bytes()


def test_a_candidate_takes_over_only_if_it_wins():
    examples, now_us = labelled(odd_cluster()), odd_cluster().now_us
    first = refit(Model.starter(), examples, now_us)
    second = refit(Model.from_bytes(first.model.to_bytes()), examples, now_us)
    assert first.report["jobs"]["candidate"] < first.report["jobs"]["incumbent"]
    assert second.model is None
    assert json.loads(json.dumps(second.report))["jobs"]["won"] is False


def test_a_winner_for_jobs_also_learns_from_what_it_was_judged_on():
    examples, now_us = labelled(odd_cluster()), odd_cluster().now_us
    model = refit(Model.starter(), examples, now_us).model
    assert model.jobs.layers[-1].neighbours.counts.sum() == len(job_outcomes(examples, now_us))


def test_jobs_are_judged_on_half_a_day_at_the_most():
    story = Story()
    for job in range(2000):
        outcome = EventType.FINISH if job % 3 else EventType.FAIL
        story.job(EventType.SCHEDULE, f"job{job}").wait(minutes=5).job(outcome)
    assert refit(Model.starter(), labelled(story), story.now_us).report["jobs"]["judged_on"] == 12 * 12 + 1


def test_many_failed_jobs_make_a_new_base():
    few = job_outcomes(labelled(odd_cluster()), odd_cluster().now_us)
    many = replace(few, verdict=np.where(few.failed, Verdict.FINISH, Verdict.FAIL))
    assert few.failed.sum() < FAILURES_FOR_NEW_BASE < many.failed.sum()
    assert [len(Model.starter().jobs.fit(outcomes).layers) for outcomes in (few, many)] == [2, 1]


def test_nothing_is_learned_from_nothing():
    assert refit(Model.starter(), Examples(EXAMPLE_LIMITS).labelled(), EPOCH_US).model is None
    assert refit(Model.starter(), labelled(Story().crash(900)), EPOCH_US + DAY_US).model is None


def test_only_the_latest_examples_are_kept():
    examples = labelled(odd_cluster(), {Head.START: 10})
    assert examples["job"].to_pylist() == [f"job{job}" for job in range(2990, 3000)]
    assert examples["label"].null_count == 0


def test_a_run_that_is_still_going_counts_as_healthy_as_it_ages():
    story = Story().start(job="old").wait(hours=20).start(job="young").start(job="failed").wait(hours=3).fail()
    outcomes = run_outcomes(labelled(story), story.now_us)
    assert sorted(zip(outcomes.failed, outcomes.weight, strict=True)) == [(False, 0.25), (False, 1), (True, 1)]


def test_the_forecaster_learns_from_windows_that_follow_on():
    story = Story().start()
    for window in range(30):
        story.wait(hours=window == 15).use(memory=window)
    found = continuations(labelled(story))
    memory = MEASURES.index("memory_avg")
    futures = dict(zip(found.history[:, -1, memory], found.future[:, :, memory], strict=True))
    assert sorted(futures) == [window for window in range(24) if window != 14]
    assert futures[20].tolist() == [21, 22, 23, 24, 25, 26]
    assert np.array_equal(futures[12], [13, 14, *[np.nan] * 4], equal_nan=True)


def run_train(*arguments):
    app = typer.Typer()
    app.command()(train)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_train_writes_a_model_that_knows_usage(tmp_path):
    simulate(tmp_path / "trace", 1000, 8, 1)
    printed = run_train(tmp_path / "trace", "--until", "end", "--out", tmp_path / "mine.npz").output
    model = Model.load(tmp_path / "mine.npz")
    assert model.name.startswith("mine-")
    assert model.name in printed
    assert model.runs.knows_usage
    with pytest.raises(ForeshockError, match="too little to learn from"):
        run_train(tmp_path / "trace", "--until", "601", "--out", tmp_path / "early.npz")
    assert not (tmp_path / "early.npz").exists()


def test_train_checks_its_options_before_it_begins(tmp_path):
    with pytest.raises(ForeshockError, match="given 2 times for 1 trace"):
        run_train("trace", "--until", "1h", "--until", "2h", "--out", tmp_path / "model")
    with pytest.raises(ForeshockError, match="a folder that exists"):
        run_train("trace", "--out", tmp_path / "absent" / "model")
