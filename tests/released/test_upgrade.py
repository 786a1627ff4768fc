"""What a release stored (database, model file, checkpoint and frames) is carried on by this one."""

import zipfile
from pathlib import Path

import pandas as pd
import psycopg
import pytest

from models.file import Model
from storage import clusters, learning, ownership
from storage.database import Database
from storage.migrate import migrate
from storage.views import VIEWS
from streams.worker import checkpoint
from streams.worker.catalog import Catalog
from streams.worker.processor import Message, Processor, Services
from tests.bypass import BROKER, Bypass, Logs
from tests.released.capture import CLUSTER, halves

COLUMNS = "select table_name, column_name, data_type from information_schema.columns where table_schema = 'public'"


@pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("*.zip")), ids=lambda path: path.stem)
def test_an_upgrade_in_mid_stream_changes_no_result(release, database_url):
    archive, database = zipfile.ZipFile(release), Database(database_url)
    with psycopg.connect(database_url) as connection:
        connection.execute(archive.read("database.sql"))
        released_columns = set(connection.execute(COLUMNS))
        connection.execute("create view public.mine as select * from public.events")

    migrate(database)
    claim = ownership.claim(database, BROKER.topics.frames, 0)
    services = Services(database, Catalog(database), Logs(), BROKER.topics)
    processor = Processor(services, claim, checkpoint.load(archive.read("checkpoint")))
    processor.store(processor.score([Message(1, archive.read("frame"), 0)]))
    processor.close()

    cluster = clusters.named(database, CLUSTER)
    [(model_id, name)] = learning.model_names(database, cluster).items()
    model = Model.from_bytes(learning.model_file(database, model_id))
    assert model.name == name
    fresh = Bypass(database, "fresh", model=model)
    for half in halves():
        fresh.publish(half)
    fresh.finish()

    def rows(view, cluster_name):
        names = sorted(name for of, name, _ in released_columns if of == view and name not in ("cluster", "id"))
        with database.connect() as connection:
            found = connection.execute(f"select {', '.join(names)} from {view} where cluster = %s", [cluster_name])
            return pd.DataFrame(sorted(found.fetchall(), key=str), columns=names)

    for view in ("attempts", "jobs", "predictions", "alerts", "events", "usage", "event_usage", "event_counts"):
        expected = rows(view, "fresh")
        assert len(expected), view
        pd.testing.assert_frame_equal(rows(view, CLUSTER), expected, rtol=1e-4, obj=view)
    assert set(rows("alerts", CLUSTER)["kind"]) >= {"crash_loop", "memory_exhaustion"}
    with database.connect() as connection:
        assert released_columns <= set(connection.execute(COLUMNS))
        for view in ("mine", *(view.name for view in VIEWS)):
            connection.execute(f"select * from {view}")
    clusters.drop(database, cluster)  # which fails unless it has a partition of every new table
