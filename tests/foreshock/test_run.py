"""The main job from end to end, on a small simulated trace and the real services."""

import csv
import io
import json
import shutil
import signal

import pandas as pd
import pytest

from foreshock.services.sharing import server_pid
from records.broker import ALERT_KINDS
from replay.simulator import simulate
from tests.sites import Site, differences, new_database, until

OUTCOMES = {4: "evict", 5: "fail", 6: "finish", 7: "kill", 8: "lost"}


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces") / "small"
    simulate(folder, tasks=200, hours=3, seed=7)
    return folder


@pytest.fixture(scope="module")
def done(kafka, postgres, trace, tmp_path_factory):
    """A site on which `foreshock run` has started a worker of its own, stored the trace, and stopped."""
    with new_database(postgres) as url:
        site = Site(kafka, url, tmp_path_factory.mktemp("home"))
        site.first_run = site.run("run", trace, "--partitions", 1)
        site.expected = site.views("small")
        yield site


def raw(trace, table):
    return pd.concat(map(pd.read_parquet, sorted(trace.glob(f"{table}-*"))))


def test_every_record_is_stored_and_counted(done, trace):
    events, usage = raw(trace, "instance_events"), raw(trace, "instance_usage")
    assert done.value("select count(*) from events where cluster = 'small' and scope = 'task'") == len(events)
    assert done.value("select count(*) from event_usage where cluster = 'small'") == len(events)
    assert done.value("select count(*) from usage where cluster = 'small'") == len(usage)
    assert done.value("select count(*) from rejects where cluster = 'small'") == 0
    failures = "select sum(count) from event_counts where cluster = 'small' and scope = 'task' and type = 'fail'"
    assert done.value(failures) == len(events[events.type == 5])
    assert (
        done.value("select count(*) from jobs where cluster = 'small'")
        == raw(trace, "collection_events").collection_id.nunique()
    )
    assert f"{len(events):,} task events" in done.first_run.stdout


def test_attempts_end_as_the_trace_says(done, trace):
    events = raw(trace, "instance_events").sort_values("time")
    events = events[events.type.between(3, 8)]
    following = events.groupby(["collection_id", "instance_index"]).type.shift(-1)[events.type == 3]
    expected = following.map(OUTCOMES).fillna("none").value_counts().to_dict()
    query = "select coalesce(outcome, 'none'), count(*) from attempts where cluster = 'small' group by 1"
    assert dict(done.rows(query)) == expected


def test_every_start_and_window_has_a_prediction(done):
    views = done.expected
    assert views["attempts"].risk_at_start.between(0, 1).all()
    kinds = views["predictions"].groupby("kind")
    assert (kinds.size()["start"], kinds.size()["window"]) == (len(views["attempts"]), len(views["usage"]))
    assert kinds.get_group("window").next_memory_peak.notna().all()
    assert set(views["predictions"].model) <= set(views["model_history"].model)


def test_an_event_meets_only_the_window_around_it(done):
    met = "from event_usage where cluster = 'small' and window_end is not null"
    assert done.value(f"select count(*) {met} and type = 'fail'") > 0
    around = "time >= window_start and time < window_end"
    assert done.value(f"select bool_and({around}) {met} and type in ('schedule', 'update_running')")
    assert done.value(f"select bool_and(memory_class = least(floor(memory_ratio * 10) + 1, 10)) {met}")


def test_a_plain_consumer_reads_every_alert(done):
    stored = done.rows("select id, summary from alerts where cluster = 'small'")
    messages = [m for kind in ALERT_KINDS for m in done.messages(f"alerts.{kind}") if m["data"]["cluster"] == "small"]
    assert stored
    assert {m["data"]["id"]: m["data"]["summary"] for m in messages} == dict(stored)
    assert all(m["specversion"] == "1.0" and m["severity"] in ("warning", "critical") for m in messages)
    printed = done.run("alerts", "--json", "--cluster", "small").stdout.splitlines()
    assert {json.loads(line)["id"] for line in printed} == {m["id"] for m in messages}


def test_sql_prints_csv(done):
    query = "-- a comment first\nselect job, started_at from attempts where cluster = 'small'"
    printed = done.run("sql", "--format", "csv", query).stdout
    assert len([*csv.DictReader(io.StringIO(printed))]) == len(done.expected["attempts"])


def test_with_local_services_a_bad_trace_starts_none_and_a_good_one_leaves_none(tmp_path):
    site = Site("", "", tmp_path / "home")
    (trace := tmp_path / "task_events.csv").touch()
    assert site.run("run", trace, status=1).stderr.startswith("Error: ")
    assert not (site.home / "kafka").exists()
    trace.write_text("700000000,,1,0,5,1,ann,0,0,0.1,0.1,0,0\n")
    assert "1 starts scored" in site.run("run", trace).stdout
    assert [server_pid(site.home / name) for name in ("kafka", "postgres")] == [None, None]


def test_a_home_that_cannot_be_used_is_named(tmp_path):
    site = Site("", "", tmp_path / "home")
    site.home.touch()
    (trace := tmp_path / "task_events.csv").write_text("700000000,,1,0,5,1,ann,0,0,0.1,0.1,0,0\n")
    assert "cannot keep its data in" in site.run("run", trace, status=1).stderr


class TestWithWorkersRunning:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def workers(done):
        with done.running("up", "--workers", 3, "--partitions", 12) as up:
            until(lambda: up.log.read_text().count("Working on partitions") >= 3, "three workers")
            yield
            up.send_signal(signal.SIGINT)
            assert up.wait(60) == 0
            assert "Traceback" not in up.log.read_text()

    def test_partitions_workers_frames_and_speed_change_nothing(self, done, trace):
        done.run("run", trace, "--cluster", "spread", "--partitions", 12, "--speed", 5000, frame_rows=40)
        assert differences(done.expected, done.views("spread")) == []

    def test_the_same_trace_again_adds_nothing(self, done, trace):
        assert "Nothing was added" in done.run("run", trace).stderr
        assert differences(done.expected, done.views("small")) == []

    def test_an_interrupted_replay_resumes(self, done, trace):
        with done.running("replay", trace, "--cluster", "resumed", "--speed", 200) as replay:
            until(lambda: done.stored("resumed") > 2000, "part of the trace")
            replay.send_signal(signal.SIGINT)
            assert replay.wait(30) == 130
        assert "Resuming" in done.run("run", trace, "--cluster", "resumed").stderr
        assert differences(done.expected, done.views("resumed")) == []

    def test_later_files_continue_a_cluster_and_earlier_ones_are_refused(self, done, trace, tmp_path):
        for table in ("instance_events", "instance_usage", "collection_events"):
            rows = raw(trace, table)
            early = rows["end_time" if table == "instance_usage" else "time"] < 5_000_000_000
            for half, part in enumerate((rows[early], rows[~early])):
                (tmp_path / str(half)).mkdir(exist_ok=True)
                part.to_parquet(tmp_path / str(half) / f"{table}-{half:012}.parquet", index=False)
        for file in trace.glob("machine_*"):
            shutil.copy(file, tmp_path / "0")
        done.run("run", tmp_path / "0", "--cluster", "halves")
        assert "Continuing" in done.run("run", tmp_path / "1", "--cluster", "halves").stderr
        refused = done.run("run", trace, "--cluster", "halves", status=1).stderr
        assert "--cluster" in refused
        assert "foreshock db drop halves" in refused
        assert differences(done.expected, done.views("halves")) == []

    def test_a_cluster_from_another_year_has_its_own_rows_and_rejects(self, done, tmp_path):
        rows = ["700000000,,1,0,5,1,ann,0,0,0.1,0.1,0,0", "710000000,,1,0,5,14,ann,0,0,0.1,0.1,0,0"]
        rows += [f"{2**63 - 1},,1,0,5,3,ann,0,0,0.1,0.1,0,0"]
        (file := tmp_path / "old" / "task_events" / "part-00000-of-00500.csv").parent.mkdir(parents=True)
        file.write_text("\n".join(rows))
        assert "rejects      1" in done.run("run", file).stdout
        attempt = "select started_at::text, ended_at, outcome from attempts where cluster = 'old'"
        assert done.rows(attempt) == [("2011-05-01 23:01:40+00", None, "fail")]
        assert done.rows("select source, position from rejects") == [(file.name, 2)]
        assert [message["position"] for message in done.messages("rejects")] == [2]

        done.run("db", "drop", "old")
        assert not any(len(table) for table in done.views("old").values())
        done.run("run", file, "--no-predict")
        assert done.rows("select outcome, risk_at_start from attempts where cluster = 'old'") == [("fail", None)]
        assert differences(done.expected, done.views("small")) == []

    def test_a_pinned_model_scores_what_follows(self, done, trace):
        done.run("run", trace, "--cluster", "pinned", "--until", "140m")
        history = (
            "select model from model_history where cluster = 'pinned' and cause <> 'kept' order by time nulls first"
        )
        *_, (previous,), (learned,) = done.rows(history)
        assert learned in done.run("models").stdout
        assert previous in done.run("models", "rollback", "pinned").stdout
        done.run("run", trace, "--cluster", "pinned")
        later = "select distinct model from predictions where cluster = 'pinned' and time >= '2019-05-01 09:10Z'"
        assert done.rows(later) == [(previous,)]
