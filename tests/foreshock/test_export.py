"""`foreshock export`."""

import os
import uuid

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from psycopg.conninfo import make_conninfo
from typer.testing import CliRunner

from foreshock.cli import app
from foreshock.export_features import FEATURES
from models import features
from models.examples import Head
from models.file import Model
from records.codes import EventType
from records.errors import ForeshockError
from storage.analysts import add_analyst
from storage.database import Database
from storage.views import VIEWS
from tests.stored import store
from tests.story import Story, merged


@pytest.fixture
def database(database_url, monkeypatch, tmp_path):
    monkeypatch.setenv("FORESHOCK_DATABASE_URL", database_url)
    monkeypatch.chdir(tmp_path)
    database = Database(database_url)
    yield database
    database.engine.dispose()


def export(what, out, *options):
    CliRunner().invoke(app, ["export", what, "--out", out, *options], catch_exceptions=False)
    return pd.read_parquet(out) if out.endswith(".parquet") else pd.read_csv(out, dtype={"job": str, "task": str})


def mixed_story():
    story = Story().job(EventType.SCHEDULE, program="server").start("a").start("b").use(cpu_distribution=[0.5, 1.5])
    return story.crash(3, "c").finish("a").wait(5).start("c").wait(7).event(EventType.EVICT).start("d", job="other")


def test_every_view_is_written_whole_in_both_formats(database):
    store(database, mixed_story())
    for view in VIEWS:
        with database.connect() as connection:
            (rows,) = connection.execute(f"SELECT count(*) FROM {view.name}").fetchone()
        for out in ("out.parquet", "out.csv"):
            found = export(view.name, out)
            assert (list(found), len(found)) == ([column.name for column in view.columns], rows), view.name


@pytest.mark.parametrize("out", ["out.parquet", "out.csv", "out.csv.gz"])
def test_values_survive_and_a_cluster_can_be_chosen(database, out):
    store(database, story := Story().start().use(cpu_distribution=[0.5, 1.5]).wait(0.25).fail(), "it's 100% \\ {odd}")
    store(database, mixed_story(), "other")
    (run,) = export("Attempts", out, "--cluster", "it's 100% \\ {odd}").itertuples()
    assert (run.job, run.task, run.outcome, run.duration, run.cpu_request) == ("web", "0", "fail", 300.25, 2)
    assert pd.Timestamp(run.ended_at) == pd.Timestamp(story.now_us, unit="us", tz="UTC")
    distribution = export("usage", out)["cpu_distribution"][0]
    assert list(distribution) == [0.5, 1.5] if out.endswith(".parquet") else distribution == "[0.5,1.5]"


def test_text_stays_text_in_a_spreadsheet_and_exact_in_parquet(database):
    jobs = ["=1+1", "@sum", "+x", "-1", "-x", 'a,"b"\nc', "é"]
    story = Story()
    for job in jobs:
        story.start(job=job)
    store(database, story)
    assert set(export("events", "out.parquet")["job"]) == set(jobs)
    assert set(export("events", "out.csv")["job"]) == {"'=1+1", "'@sum", "'+x", "-1", "'-x", 'a,"b"\nc', "é"}


def test_a_failure_midway_leaves_the_earlier_file(database, tmp_path, monkeypatch):
    monkeypatch.setattr("storage.export.BATCH_BYTES", 1000)
    store(database, mixed_story())
    with database.connect() as connection:
        connection.execute("CREATE VIEW fine AS SELECT generate_series(1, 5000) AS n")
        connection.execute("CREATE VIEW broken AS SELECT 1 / (5000 - n) AS n FROM fine")
    export("fine", "out.parquet")
    assert pq.ParquetFile("out.parquet").num_row_groups > 10  # it was streamed
    with pytest.raises(ForeshockError, match="division by zero"):
        export("broken", "out.parquet")
    assert [path.name for path in tmp_path.iterdir()] == ["out.parquet"]
    assert len(pd.read_parquet("out.parquet")) == 5000


def test_a_wrong_choice_is_explained(database):
    store(database, mixed_story())
    for arguments, message in [
        (("runs", "out.csv"), "Choose from: features, alerts, attempts"),
        (("events", "out.xlsx"), "which format"),
        (("events", "nowhere/out.csv"), "a folder that exists"),
        (("events", "out.csv", "--cluster", "test"), "holds: prod"),
    ]:
        with pytest.raises(ForeshockError, match=message):
            export(*arguments)


def test_a_link_is_written_through_and_a_pipe_is_left_alone(database, tmp_path):
    store(database, mixed_story())
    (tmp_path / "latest.csv").symlink_to("monday.csv")
    assert export("attempts", "latest.csv").equals(pd.read_csv("monday.csv", dtype={"job": str, "task": str}))
    os.mkfifo("pipe.csv")
    with pytest.raises(ForeshockError, match="takes a file"):
        export("attempts", "pipe.csv")
    assert (tmp_path / "latest.csv").is_symlink() and (tmp_path / "pipe.csv").is_fifo()


def test_an_analyst_exports_views_and_is_told_what_needs_more(database, database_url, monkeypatch):
    with pytest.raises(ForeshockError, match='relation "clusters" does not exist'):
        export("features", "out.csv")
    store(database, mixed_story())
    login = {"user": (name := uuid.uuid4().hex), "password": add_analyst(database, name)}
    monkeypatch.setenv("FORESHOCK_DATABASE_URL", make_conninfo(database_url, **login))
    assert len(export("attempts", "out.csv", "--cluster", "prod")) == 7
    for command in (["export", "features", "--out", "out.csv"], ["whatif"]):
        with pytest.raises(ForeshockError, match="permission denied for schema foreshock_data"):
            CliRunner().invoke(app, command, catch_exceptions=False)


@pytest.mark.parametrize("batch_bytes", [500, 1 << 20])
def test_features_are_those_that_the_model_saw_with_what_came_later(database, monkeypatch, batch_bytes):
    monkeypatch.setattr("storage.export.BATCH_BYTES", batch_bytes)
    seen = merged(store(database, mixed_story(), model=Model.starter())).examples.to_pandas()
    found = export("features", "out.parquet")
    assert found["task"].tolist() == ["a", "b", "c", "c", "c", "c", "d"]
    assert found["failures"].tolist() == [0, 0, 0, 1, 2, 3, 0]
    assert found["outcome"].fillna("").tolist() == ["finish", "", "fail", "fail", "fail", "evict", ""]
    assert found["failed"].tolist() == [False, None, True, True, True, False, None]
    assert (found["ended_at"] - found["started_at"])[5].total_seconds() == 7
    examples = seen[seen["head"] == Head.START]
    assert len(examples) >= 5
    for example in examples.itertuples():
        shown = pd.Series(np.frombuffer(example.inputs, np.float32), features.names(features.RUN))
        started_at = pd.Timestamp(example.time_us, unit="us", tz="UTC")
        row = found[(found["task"] == example.task) & (found["started_at"] == started_at)]
        np.testing.assert_array_equal(row[FEATURES].to_numpy()[0], shown[FEATURES])


def test_a_start_after_its_owners_failed_jobs_has_its_own_features(database):
    story = Story()
    for job in "abc":
        story.job(EventType.SCHEDULE, job).start().wait(10).fail().job(EventType.FAIL).wait(1)
    store(database, story)
    found = export("features", "out.parquet")
    assert (found["job"].tolist(), found["owner.ended"].round().tolist()) == (["a", "b", "c"], [0, 1, 2])


def test_a_cluster_without_starts_has_no_features(database):
    store(database, Story().job(EventType.SUBMIT))
    assert export("features", "out.csv").shape == (0, len(FEATURES) + 9)
