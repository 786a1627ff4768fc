from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pyarrow as pa
import pytest

from records.codes import EventType, Kind
from records.results import Results
from records.schema import DAY_US, RECORD
from storage import clusters, ownership, partitioning
from storage.ownership import Fenced, Pointer
from storage.rows import Batch, rows_of
from storage.writer import Writer
from tests.sites import until

MAY_DAY_US = 18_017 * DAY_US


def batch(cluster, *days):
    events = [
        {
            "kind": Kind.TASK,
            "type": EventType.SUBMIT,
            "job": "j",
            "task": "0",
            "seq": day,
            "time_us": MAY_DAY_US + day * DAY_US,
        }
        for day in days
    ]
    progress = {"through": max(days) + 1, "clock_us": 1, "live_tasks": 1}
    return Batch(cluster, rows_of(Results(pa.Table.from_pylist(events, RECORD)), cluster.name, None), progress=progress)


@pytest.fixture
def writer(database):
    writer = Writer(database, ownership.claim(database, "frames", 0))
    yield writer
    writer.close()


def test_an_earlier_owner_can_write_nothing(database, cluster, writer, rows):
    stale = ownership.Claim("frames", 0, 1, 0, Pointer(0))
    ownership.claim(database, "frames", 0)
    with pytest.raises(Fenced):
        writer.commit(range(1), batch(cluster, 0))
    with pytest.raises(Fenced):
        ownership.point_to(database, stale, Pointer(1))
    assert rows("select * from events") == []


def test_a_worker_frozen_in_mid_copy_does_not_keep_its_partition(database, monkeypatch):
    monkeypatch.setattr("storage.database.FROZEN_AFTER_S", 1)
    frozen = database.connect()
    frozen.execute("update foreshock_data.partitions set next_offset = 7")
    frozen.pgconn.exec_(b"copy foreshock_data.rejects from stdin")
    ownership.register(database, "frames", "id-1", {0: range(0)})
    assert ownership.claim(database, "frames", 0).next_offset == 0
    frozen.close()


def test_a_commit_whose_answer_was_lost_is_not_repeated(cluster, writer, rows):
    writer.commit(range(3), batch(cluster, 0))
    writer.commit(range(3), batch(cluster, 0))
    assert rows("select count(*) from events") == [(1,)]


def test_a_lost_connection_is_waited_out(cluster, writer, rows):
    writer.commit(range(1), batch(cluster, 0))
    rows(
        "select pg_terminate_backend(pid, 5000) from pg_stat_activity "
        "where datname = current_database() and pid <> pg_backend_pid()"
    )
    writer.commit(range(1, 2), batch(cluster, 1))
    assert rows("select count(*) from events") == [(2,)]


def test_frames_of_a_dropped_cluster_do_not_reach_its_namesake(database, cluster, writer, rows):
    clusters.drop(database, cluster)
    clusters.ensure(database, cluster.name, "live", "UTC", 1)
    writer.commit(range(1), batch(cluster, 0))
    assert rows("select * from events") == []
    assert ownership.claim(database, "frames", 0).next_offset == 1


def test_a_drop_that_waits_for_a_reader_does_not_stop_the_workers(database, cluster, writer, rows):
    other = clusters.ensure(database, "other", "live", "UTC", 1)
    with ThreadPoolExecutor() as pool, database.connect() as reader:
        reader.execute("select from events")
        dropping = pool.submit(clusters.drop, database, other)
        until(lambda: rows("select 1 from pg_locks where not granted"), "the drop to wait")
        pool.submit(writer.commit, range(1), batch(cluster, 0)).result(10)
        assert not dropping.done()
    assert rows("select cluster from clusters") == [(cluster.name,)]


def test_retention_drops_whole_days_and_a_late_record_still_lands(database, cluster, writer, rows):
    writer.commit(range(1), batch(cluster, 0, 1, 2))
    assert partitioning.drop_days(database, cluster.id, date(2019, 5, 3)) == 2
    assert rows("select time::date from events") == [(date(2019, 5, 3),)]
    writer.commit(range(1, 2), batch(cluster, 0))
    assert rows("select count(*) from events") == [(2,)]


def test_a_replaced_topic_is_a_gap_and_repeats_no_record(database, cluster, writer, rows):
    writer.commit(range(5), batch(cluster, 0, 1))
    ownership.register(database, "frames", "id-2", {0: range(0)})
    claim = ownership.claim(database, "frames", 0)
    assert (claim.next_offset, claim.checkpoint) == (0, Pointer(0, through={str(cluster.id): 2}))
    assert rows("select topic, from_offset from gaps") == [("frames", 5)]
