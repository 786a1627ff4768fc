"""Alibaba's clock, and traces that are cut short, continued or read in shares."""

import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pytest

from foreshock.offline import Replay
from models.file import Model
from records.errors import ForeshockError
from replay.continuation import Conflict, remainder
from replay.formats import staging
from replay.trace import Selection, Stated, open_trace, read
from storage.clusters import Cluster
from tests.replay.alibaba import TRACE_2018, load, write


def test_the_user_states_the_start_and_the_zone(tmp_path):
    def start(**stated):
        return datetime.fromtimestamp(open_trace(tmp_path, stated=Stated(**stated)).zero_us / 1e6, UTC).isoformat()

    write(tmp_path, {"machine_usage": TRACE_2018["machine_usage"]})
    assert start() == "2017-12-31T16:00:00+00:00"
    assert start(timezone="europe/oslo") == "2017-12-31T23:00:00+00:00"
    assert start(start="2018-07-01 08:00") == start(start="2018-07-01t00:00z") == "2018-07-01T00:00:00+00:00"
    for stated in ({"start": "1/7/2018"}, {"start": "0018-07-01"}, {"timezone": "Oslo"}):
        with pytest.raises(ForeshockError, match=r"--trace-start|not a time zone"):
            start(**stated)


def test_a_later_replay_goes_on_from_the_earlier_and_cannot_contradict_it(tmp_path):
    cluster, trace = (
        Cluster("a", 1, "alibaba-2018", "Asia/Shanghai", 1, None, None),
        open_trace(write(tmp_path, TRACE_2018)),
    )
    ledger, parts = [], []
    for selection in (Selection(until_us=trace.zero_us + 455 * 10**6), Selection()):
        rest = remainder(cluster, ledger, 10**6, trace, selection)
        with read(rest.trace, rest.selection) as ordered:
            ledger = [*ledger, replace(rest.entry(cluster, ordered), published=True)]
            parts += ordered.batches()
    with read(trace) as ordered:
        assert (
            pa.concat_tables(parts, promote_options="default").select((whole := next(ordered.batches())).schema.names)
            == whole
        )
    for stated, message in {
        Stated(start="2018-02-01"): "--trace-start 2017-12-31T16",
        Stated(timezone="UTC"): "Asia",
    }.items():
        with pytest.raises(Conflict, match=message):
            remainder(cluster, ledger, 10**6, open_trace(tmp_path, stated=stated), Selection())
    write(tmp_path, {"container_usage_2": "c_1,m_2,5000,25,50,1.5,2,3,1,1,4\n"})
    with pytest.raises(Conflict, match="read as one whole"):
        remainder(cluster, ledger, 10**6, open_trace(tmp_path), Selection())


def random_trace(until_s=10**6):
    """Returns the tables as they would have been published at that time: what had not ended was still running."""
    rng, tables = (
        random.Random(1),
        {name: [] for name in ("batch_task", "batch_instance", "container_meta", "container_usage")},
    )
    for number in range(30):
        names, begin, ends = f"M{number},j_{number // 3},1", number * 100 + 1, []
        for instance in range(6):
            start = begin + rng.randrange(50)
            for attempt, status in enumerate(statuses := ["Failed"] * rng.choice([0, 0, 2]) + ["Terminated"], 1):
                end, machine = start + rng.choice([0, 5, 400]), rng.randrange(4)
                used = f"{rng.randrange(200)},200,0.3,0.4" if status == "Terminated" else ",,,"
                known = f"{status},{start},{end},m_{machine},{attempt},{len(statuses)},{used}"
                row = known if end < until_s else f"Running,{start},0,m_{machine},{attempt},{attempt},,,,"
                tables["batch_instance"] += [f"ins_{instance},{names},{row}"] * (start < until_s)
                ends.append(start := end)
        last = number % 3 == 2  # Its job does not end before it does.
        end = max(ends) + 2000 * last
        life = f"Terminated,{begin},{end}" if end < until_s else f"Running,{begin},0"
        tables["batch_task"] += [f"M{number},6,j_{number // 3},1,{life},100,0.5"] * (begin < until_s)
    for container in range(6):
        time = rng.choice([0, 700, 2000])
        tables["container_meta"] += [f"c_{container},m_1,{time},app_1,started,800,800,3"] * (time < until_s)
        for time in rng.sample(range(3000), 30):
            row = f"c_{container},m_1,{time},{rng.randrange(100)},{rng.randrange(100)},1.5,1,1,1,1,1"
            tables["container_usage"] += [row] * (time < until_s)
    return {name: "\n".join(rows) + "\n" for name, rows in tables.items()}


def test_a_trace_that_was_published_earlier_gives_the_same_predictions(tmp_path):
    def predictions(name, **cut):
        trace = open_trace(write(tmp_path / name, random_trace(**cut)))
        with read(trace) as ordered:
            made = pd.concat(each.records.to_pandas() for each in Replay(Model.starter()).run(ordered.batches()))
        return made[made["time_us"] < trace.zero_us + 1690 * 10**6]

    whole = predictions("whole")
    assert whole["risk"].nunique() > 20 and whole["next_cpu_avg"].count() > 50
    pd.testing.assert_frame_equal(predictions("early", until_s=1690), whole, rtol=1e-5)


def test_a_trace_too_large_for_memory_gives_the_same_records_in_shares(tmp_path, monkeypatch):
    whole = load(write(tmp_path, random_trace()))
    monkeypatch.setattr(staging, "SHARE_ROWS", 120)
    shared = load(tmp_path)
    assert [row["time"] for row in shared] == [row["time"] for row in whole]
    assert Counter(map(repr, shared)) == Counter(map(repr, whole))
