"""The `right_sizing` view. A task asks for 2 CPU and 1 memory."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from records.codes import EventType
from storage.database import Database
from tests.stored import store
from tests.story import Story


@pytest.fixture
def sized(database_url):
    database = Database(database_url)

    def sized(story, name="prod", **options):
        store(database, story, name, **options)
        view = pd.read_sql("SELECT * FROM right_sizing ORDER BY job", database.engine, index_col="job")
        return view[view.pop("cluster") == name]

    yield sized
    database.engine.dispose()


def test_a_day_worked_by_hand(sized):
    story = Story().start()
    for _ in range(24):  # the roots of CPU are 0.5 and 1: their mean is 0.75 and their deviation 0.25
        story.use(memory=0.25, cpu=0.25, seconds=1800).use(memory=0.25, cpu=1, seconds=1800, memory_peak=0.5)
    job = sized(story).loc["web"]
    youth = 0.5 / 2**2
    assert (job.hours, job.task_hours, job.cpu_used, job.memory_used, job.memory_peak) == (24, 24, 0.625, 0.25, 0.5)
    assert (job.cpu_recommended, job.memory_recommended) == approx((1.2 + youth, 0.5 * (1.02 + youth) + 0.1 * 0.25))
    assert (job.cpu_request, job.cpu_freed, job.cpu_hours_freed) == approx((2, 0.675, 24 * 0.675))
    assert (job.memory_request, job.memory_freed) == approx((1, 0.4025))
    assert job.cpu_overrun_risk == approx(0.054, abs=0.01)  # 1.6 deviations
    assert job.memory_overrun_risk == approx(0, abs=1e-9)


def test_a_job_that_outgrew_its_new_request_is_told_to_ask_for_more(sized):
    story = Story().start().use(seconds=3600).event(EventType.UPDATE_RUNNING, cpu_request=0.5, memory_request=0.25)
    job = sized(story.use(seconds=3600)).loc["web"]
    assert (job.cpu_request, job.memory_request) == (0.5, 0.25)
    assert job.cpu_freed < -0.5 and job.memory_freed < -0.25
    assert (job.cpu_overrun_risk_now, job.memory_overrun_risk_now) == approx((1, 1))


def test_a_peak_is_forgotten_after_a_week_of_the_job_s_own_usage(sized):
    story = Story().start(job="ended").use(memory=4).start(job="web").use(memory=8).wait(hours=167).use(memory=0.5)
    assert sized(story, "sixth day")["memory_peak"].tolist() == [4, 8]
    assert sized(story.wait(hours=1).use(memory=0.5))["memory_peak"].tolist() == [4, 0.5]


def test_what_is_unknown_stays_unknown_and_extremes_break_nothing(sized):
    story = Story().start(job="no usage").about(job="room").use(alloc_set=True)
    for _ in range(2):
        story.about(job="no request").use(seconds=3600).about(job="no cpu").used(cpu=None)
        story.start(job="no memory").used(memory=None).start(job="idle").used(0, 0, seconds=0)
        story.start(job="extreme").used(1e29, 1e-29).used(1e-300, 1e300).used(1e-29, 1e29)
    view = sized(story)
    assert view["cpu_recommended"].isna().to_dict() == {
        job: job == "no cpu" for job in ("extreme", "idle", "no cpu", "no memory", "no request")
    }
    assert view.index[view["memory_recommended"].isna()].tolist() == ["no memory"]
    assert view.loc["no request", ["cpu_freed", "cpu_overrun_risk_now", "memory_overrun_risk_now"]].isna().all()
    assert view.loc["idle"].filter(regex="recommended|risk").tolist() == [0] * 6


def test_the_view_does_not_depend_on_where_frames_end(sized):
    random, story = np.random.default_rng(0), Story()
    for _ in range(300):
        story.about(random.integers(3), job=f"job {random.integers(4)}").wait(minutes=random.integers(5))
        if random.random() < 0.2:
            story.start(cpu_request=random.random())
        story.used(*random.random(2), seconds=int(random.integers(1, 300)))
    whole = sized(story, "whole")
    peaks = story.table().to_pandas().groupby("job")["memory_peak"].max()
    assert (whole["memory_peak"] / peaks).between(1, 1.008).all()
    pd.testing.assert_frame_equal(whole, sized(story, frame_rows=5), rtol=1e-9)
