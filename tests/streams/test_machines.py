"""The machines step, on stories told by hand."""

import math

import numpy as np
import pyarrow as pa
import pytest

from models.file import Model
from records.codes import EventType, Kind, Tier
from records.policy import Policy, Rule
from records.schema import DAY_US, MINUTE_US
from storage.database import Database
from tests.stored import store
from tests.story import EPOCH_US, Story


def windows(story, model=None):
    return story.wait(minutes=6).play(model).machine_windows.to_pylist()


def tenants(window, name):
    return dict(zip(window["tenant_task"], window[f"tenant_{name}"], strict=True))


def add_machine(story, cpus=32.0):
    machine = {"machine": "m1", "platform": "zen", "cpu_capacity": cpus, "memory_capacity": 64.0}
    story.rows.append({"kind": Kind.MACHINE, "time_us": story.now_us, "type": EventType.ADD, **machine})
    return story


def crowd(slowed=range(4), burst=range(12, 17), hog_cpu=6.0, length=28, slowdown=1.7, cpi=1.0):
    """Four services, a hog that bursts while some are slowed, and a bigger neighbour that bursts earlier."""
    story = add_machine(Story())
    for task in range(4):
        story.start(task, job="web", scheduling_class=2)
    story.start("hog", job="batch").start("big", job="batch")
    for window in range(length):
        story.wait(minutes=5)
        for task in range(4):
            factor = slowdown if window in burst and task in slowed else 1 + 0.02 * (-1) ** window
            story.about(task, job="web").used(cpi=cpi and cpi * factor, mai=0.005)
        hungry = {"cpu": hog_cpu, "mai": 0.02} if window in burst else {"cpu": 1.0, "mai": 0.005}
        story.about("hog", job="batch").used(**hungry, cpi=cpi)
        story.about("big").used(cpu=12.0 if 8 <= window < 16 else 7.0, cpi=cpi, mai=0.005)
    return story.wait(1)


def alerts(story, policy=None):
    return [alert for alert in story.play(Model.starter(), policy).alerts if alert.kind == "interference"]


def test_windows_of_any_length_are_weighed_by_it():
    story = add_machine(Story()).start("pod", tier=Tier.PRODUCTION).start("long", job="batch")
    story.about("pod", job="web").use(cpu=1.0, seconds=60, cpi=1.0).use(cpu=6.0, seconds=240, cpi=2.0)
    story.use(cpu=2.0, seconds=75, cpi=900.0).about("long", job="batch").used(cpu=8.0, seconds=375).finish()
    first, second = windows(story)
    assert (first["time_us"], first["platform"], first["cpu_capacity"]) == (EPOCH_US + 5 * MINUTE_US, "zen", 32)
    assert (first["tasks"], first["online_tasks"], first["measured_tasks"]) == (2, 1, 1)
    assert (first["online_cpu"], first["offline_cpu"], tenants(first, "cpi")["pod"]) == pytest.approx((5, 0, 1.8))
    assert math.isnan(tenants(first, "cpu")["long"]) and tenants(first, "share")["long"] == 1
    assert (second["online_cpu"], second["offline_cpu"], second["offline_memory"]) == pytest.approx((0.5, 2, 0.125))
    assert math.isnan(tenants(second, "cpi")["pod"]) and tenants(second, "last_cpi")["pod"] == pytest.approx(1.8)


def test_a_window_closes_only_when_its_end_has_passed():
    story = Story().start().use()
    assert not story.play().machine_windows and len(story.wait(1).play().machine_windows) == 1


def test_an_alloc_set_does_not_count_and_events_alone_make_no_window():
    story = Story().start("guest").start("host", job="alloc", alloc_set=True).start("idle", machine="m2", job="web")
    story.about("guest", machine="m1").use(cpu=3.0).about("host", job="alloc").used(cpu=3.0)
    (window,) = windows(story)
    assert (window["machine"], window["tenant_task"], window["offline_cpu"]) == ("m1", ["guest"], 3)


def test_tasks_on_googles_dedicated_machines_are_no_neighbours():
    story = Story().start("0", machine="-1").use().start("1").used().start("2", machine="m1").used()
    assert [window["machine"] for window in windows(story)] == ["m1"]


def test_a_frame_that_closes_many_windows_of_a_full_machine_is_worked_off_in_parts():
    story = Story()
    for task in range(100):
        story.start(task)
    for _ in range(30):
        story.use(cpi=1.0)
    found = story.wait(1).play(Model.starter()).machine_windows
    assert found["tasks"].to_pylist() == [100] * 30
    assert max(map(len, found.to_batches())) <= 3


def test_an_alert_still_resolves_after_a_silence_in_which_its_machine_would_be_forgotten():
    story = crowd(length=15)
    del story.rows[0]
    assert [alert.change for alert in alerts(story)] == ["opened"]
    story.replay.held.machines.postpone(40 * DAY_US, 0)
    changes = [story.replay.tick(story.now_us + days * DAY_US).alerts for days in (40, 41)]
    assert [[alert.change for alert in each] for each in changes] == [[], ["resolved"]]


def test_silences_shorter_than_a_window_add_up():
    resolved_us = []
    for silences in (0, 10):
        story = crowd(length=15)
        alerts(story)
        for count in range(silences):
            story.replay.held.machines.postpone(3 * MINUTE_US, count * 3 * MINUTE_US)
        [resolution] = story.replay.tick(story.now_us + DAY_US).alerts
        resolved_us.append(resolution.time_us)
    assert resolved_us[1] - resolved_us[0] == 30 * MINUTE_US


def test_usage_that_closes_after_the_end_still_belongs_to_the_run():
    story = Story().start(scheduling_class=3).wait(299).finish().wait(3).used(seconds=2).about("other").use().use()
    assert [tenants(window, "online").get("0") for window in windows(story)] == [True, None, None]


def test_the_alert_names_the_victims_and_the_neighbour_that_tracks_them_and_resolves():
    opened, resolved = alerts(crowd())
    assert (opened.subject_type, opened.subject, opened.severity, opened.tasks) == ("machine", "m1", "warning", 4)
    assert opened.time_us == EPOCH_US + 14 * 5 * MINUTE_US
    assert sorted((each["job"], each["task"], each["online"]) for each in opened.evidence["victims"]) == [
        ("web", str(task), True) for task in range(4)
    ]
    assert opened.evidence["slowdown"] == pytest.approx(1.7, abs=0.02)
    first, second = opened.evidence["suspects"]
    assert (first["task"], first["online"], first["cpu"], second["task"]) == ("hog", False, 6, "big")
    assert first["correlation"] > 0.95 > second["correlation"] and "task hog of job batch" in opened.summary
    assert (resolved.change, resolved.id, resolved.time_us) == ("resolved", opened.id, EPOCH_US + 23 * 5 * MINUTE_US)


def test_one_online_victim_takes_longer_and_a_grave_slowdown_is_critical():
    assert alerts(crowd(slowed=[0], burst=range(16, 23)))[0].time_us == EPOCH_US + 22 * 5 * MINUTE_US
    assert alerts(crowd(slowdown=2.5))[0].severity == "critical"


def test_a_task_that_arrives_and_reports_nothing_yet_is_a_suspect():
    story = crowd(burst=range(20, 24), hog_cpu=1.0, length=20).start("new", job="etl", cpu_request=8.0)
    for _ in range(2):
        story.wait(299)
        for task in range(4):
            story.about(task, job="web").used(cpi=1.7)
        story.wait(1)
    assert alerts(story)[0].evidence["suspects"][0]["task"] == "new"


@pytest.mark.parametrize(
    "story",
    [crowd(slowed=[]), crowd(burst=[12]), crowd(cpi=None), crowd(burst=range(20, 25), hog_cpu=0.2)],
    ids=["no harm", "one window", "no CPI", "no suspect"],
)
def test_what_raises_no_alert(story):
    assert alerts(story) == []


def test_the_alert_can_be_muted_and_needs_no_model():
    assert alerts(crowd(), Policy(rules=(Rule(mute=("interference",)),))) == []
    results = crowd().play()
    assert results.alerts == alerts(crowd()) and sum(results.machine_windows["victims"].to_pylist()) == 4 * 5


def test_no_prediction_knows_the_cpi_of_its_window():
    said = [windows(crowd(length=13, slowdown=slowdown), Model.starter())[-1] for slowdown in (1.0, 3.0)]
    assert [window["victims"] for window in said] == [0, 4]
    for name in ("predicted_cpi", "interference_score"):
        assert tenants(said[0], name) == tenants(said[1], name)
    assert tenants(said[0], "interference_score")["0"] > 0.5 > tenants(said[0], "interference_score")["hog"]
    assert tenants(said[0], "predicted_cpi")["0"] > 1.2


def test_state_is_freed_when_tasks_end_or_go_silent():
    story = Story().start("ends").use().finish().start("silent").use().about("never started").use()
    left = []
    for hours in (2, 24, 30 * 24):
        story.wait(hours=hours).play()
        left.append(len(story.replay.held.machines.tenants))
    state = story.replay.held.machines
    assert left == [2, 1, 0] and (len(state.machines), state.heap.size) == (0, 0)


def test_a_source_is_known_to_lack_cpi_only_after_an_hour():
    told = [crowd(length=length, cpi=cpi) for length, cpi in ((3, None), (13, None), (3, 1.0))]
    for story in told:
        story.play()
    assert [story.replay.held.machines.reports_cpi() for story in told] == [None, False, True]


def test_the_views_unnest_what_was_stored(database_url):
    database = Database(database_url)
    story = crowd().about("quiet", job="web").start().wait(minutes=5).job(EventType.SUBMIT)
    stored = pa.concat_tables(results.machine_windows for results in store(database, story, model=Model.starter()))
    with database.engine.connect() as connection:

        def ask(query):
            return tuple(connection.exec_driver_sql(query).one())

        assert ask("select count(*), sum(victims), max(offline_cpu) from machine_windows") == (28, 20, 18)
        assert ask("select count(*), count(cpi_norm), sum(interfered::int) from tenants") == (28 * 6, 26 * 6, 20)
        predicted = np.concatenate(stored["tenant_predicted_cpi"].to_pylist())
        found = ask("select count(*), avg(predicted_cpi) from cpi_predictions")
        assert found == pytest.approx((27 * 6, np.nanmean(predicted)))
        assert ask("select count(*) from interference_predictions where predicted and interfered") == (20,)
    database.engine.dispose()
