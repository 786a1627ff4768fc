"""The aggregates of a simulated trace, through real PostgreSQL, against pandas on its raw files."""

import random

import pytest

from replay.simulator import simulate
from storage import tables, totals
from storage.database import Database
from storage.views import daily, durations, failures, killers, machines, resources, waste, workload
from tests.bypass import Bypass
from tests.reference import differences, expected_views

MIDWAY_S = 6_123


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    simulate(folder, 200, 3, 0)
    return folder


@pytest.fixture(scope="module")
def expected(trace):
    return expected_views(trace)


def test_the_reference_has_rows_for_every_view(expected):
    modules = (daily, durations, failures, killers, machines, resources, waste, workload)
    assert {name for name, rows in expected.items() if len(rows)} == {v.name for part in modules for v in part.VIEWS}
    assert expected["killer_usage"].index.tolist() == [False, True]
    assert sorted(expected["workload"].index) == ["alloc_set", "job"]


def test_the_comparison_notices_what_is_wrong(expected):
    wanted = expected["durations"]
    rows = wanted.reset_index()
    assert not differences(wanted, rows.assign(p50_s=rows.p50_s * 1.009))
    assert differences(wanted, rows.assign(p50_s=rows.p50_s * 1.011))
    assert differences(wanted, rows.assign(mean_s=rows.mean_s * (1 + 1e-8)))
    assert differences(wanted, rows.assign(mean_s=None))
    assert differences(wanted, rows[1:])
    assert differences(wanted, rows.assign(unchecked=1))


def test_every_view_equals_pandas_whatever_the_frames_partitions_and_crashes(
    database_url, trace, expected, monkeypatch
):
    monkeypatch.setattr(totals, "MERGE_AFTER_WRITES", 3)
    bypass, chance = Bypass(Database(database_url), "chopped", partitions=3, frame_rows=211), random.Random(0)
    bypass.publish_trace(trace)
    transactions = 0
    for partition in range(3):
        while bypass.work(partition, frames=chance.randint(1, 3)):
            transactions += 1
            if transactions % 5 == 0:
                bypass.save(partition)
            if transactions % 7 == 0:
                bypass.crash(partition)
    bypass.finish()
    assert transactions > 30
    assert bypass.differences(expected) == []
    with bypass.database.connect() as connection:
        [(chunks,)] = connection.execute(f"SELECT count(*) FROM {tables.totals} WHERE aggregate = 'events'")
    assert chunks < transactions / 2


def test_the_views_are_true_midway_and_clusters_stay_apart(database_url, trace, expected):
    database = Database(database_url)
    views = {"whole": (None, expected), "half": (MIDWAY_S, expected_views(trace, MIDWAY_S))}
    stored = {}
    for name, (until_s, _) in views.items():
        stored[name] = Bypass(database, name)
        stored[name].publish_trace(trace, until_s)
        stored[name].finish()
    for name, (_, wanted) in views.items():
        assert stored[name].differences(wanted) == []
