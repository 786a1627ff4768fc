"""What the rows of Alibaba's traces become."""

import random

import pandas as pd
import pyarrow as pa
import pytest

from records.codes import EventType, Kind, Tier
from records.frames import Frame, Header, decode, encode
from replay.formats.alibaba_online import ASSUMED
from replay.routing import Router
from replay.trace import open_trace, read
from tests.replay.alibaba import AFTER, TRACE_2017, TRACE_2018, load, told, write


@pytest.fixture(scope="module")
def of_2018(tmp_path_factory):
    return load(write(tmp_path_factory.mktemp("2018"), TRACE_2018))


@pytest.fixture(scope="module")
def of_2017(tmp_path_factory):
    return load(write(tmp_path_factory.mktemp("2017"), TRACE_2017))


def test_machines_and_their_samples(of_2018):
    assert told(of_2018, Kind.MACHINE, "time", "type", "cpu_capacity", "memory_capacity", "failure_domain") == [
        (0, "add", 96, 0.5, "7"),
        (500, "update", 96, 1, "7/2"),
    ]
    fields = ("start", "time", "samples", "cpu_share", "cpu_share_peak", "memory_share", "mai", "disk_io_avg")
    assert told(of_2018, Kind.MACHINE_USAGE, *fields, "memory_bandwidth", "network_in") == [
        (300, 600, 2, 0.5, 0.6, 0.91, 0.002, 0.05, 0.04, 0.44),
        (600, 900, 1, 0.1, 0.1, 0.8, None, None, None, 0.01),
    ]


def test_a_container_keeps_its_first_job_through_rows_that_repeat_and_disagree(of_2018):
    assert told(of_2018, Kind.TASK, "time", "type", "job", "machine", "cpu_request", "cpu_limit", task="c_1") == [
        (0, "schedule", "app_1", "m_1", 4, 8),
        (0, "update_running", "app_1", "m_1", 4, 8),
        (700, "update_running", "app_1", "m_1", 8, 8),
        (1000, "schedule", "app_1", "m_2", 8, 8),
        (1100, "kill", "app_1", "m_2", 8, 8),
    ]
    assert told(of_2018, Kind.JOB, "type", "tier", "scheduling_class", "before_trace", job="app_1") == [
        ("schedule", Tier.PRODUCTION, 3, True)
    ]


def test_a_containers_samples_are_scaled_by_the_request_that_was_known(of_2018):
    fields = ("time", "job", "samples", "cpu_avg", "cpu_peak", "memory_avg", "memory_peak", "cpi", "mai", "cut_short")
    assert told(of_2018, Kind.USAGE, *fields, task="c_1") == [
        (300, "app_1", 2, 3, 4, 0.015, 0.02, 1.5, 0.004, None),
        (900, "app_1", 1, 2, 2, 0.02, 0.02, 1.5, 0.003, None),
    ]


def test_samples_without_an_id_are_the_machines_unnamed_container(of_2018):
    assert told(of_2018, Kind.TASK, "time", "type", "tier", "before_trace", "reason", job="unnamed@m_1") == [
        (40, "schedule", Tier.PRODUCTION, True, ASSUMED)
    ]
    assert told(of_2018, Kind.USAGE, "time", "cpu_avg", "cpi", job="unnamed@m_1") == [(300, 0.4, 1.2)]


def test_instances_are_the_runs_and_their_tasks_give_the_requests_and_the_job(of_2018):
    assert told(of_2018, Kind.TASK, "time", "type", "task", "machine", "try_number", "cpu_request", job="j_1") == [
        (100, "schedule", "M1/ins_1", "m_1", 1, 0.5),
        (120, "evict", "M1/ins_1", "m_1", 1, 0.5),
        (120, "schedule", "M1/ins_1", "m_2", 2, 0.5),
        (450, "finish", "M1/ins_1", "m_2", 2, 0.5),
        (460, "schedule", "R2_1/ins_2", "m_1", 1, 1),
        (470, "fail", "R2_1/ins_2", "m_1", 1, 1),
    ]
    assert set(told(of_2018, Kind.TASK, "memory_request", "instances", "tier", task="M1/ins_1")) == {(0.005, 2, 1)}
    fields = ("start", "time", "cut_short", "cpu_avg", "cpu_peak", "memory_avg", "memory_peak")
    assert told(of_2018, Kind.USAGE, *fields, job="j_1") == [(120, 450, True, 0.8, 1.5, 0.002, None)]
    assert told(of_2018, Kind.JOB, "time", "type", job="j_1") == [
        *((100, "submit"), (100, "schedule"), (100, "update_running"), (460, "update_running"), (470, "fail"))
    ]


def test_tasks_alone_are_the_runs(tmp_path):
    rows = load(
        write(
            tmp_path,
            {
                "batch_task": "-9,-3,1,1,1,Terminated,50,0.1\n10,10,2,2,1,Cancelled,50,0.1\n10,40,3,3,1,Waiting,,\n"
                "20,25,4,4,1,Running,50,0.1\n20,30,4,5,1,Failed,50,0.1\n50,49,5,6,1,Terminated,,\n0,0,6,7,1,Failed,,\n"
            },
        )
    )
    assert told(rows, Kind.REJECT, "position", "reason") == [
        (6, "it ends before it starts"),
        (7, "it has no time: neither a start nor an end"),
    ]
    assert {task: told(rows, Kind.TASK, "time", "type", task=task) for task in "12345"} == {
        "1": [(0, "submit"), (0, "schedule"), (0, "finish")],
        "2": [(10, "submit"), (10, "schedule"), (10, "kill")],
        "3": [(10, "submit")],
        "4": [(20, "submit"), (20, "schedule")],
        "5": [(20, "submit"), (20, "schedule"), (30, "fail")],
    }
    assert set(told(rows, Kind.TASK, "before_trace", task="1")) == {(True,)}
    assert [told(rows, Kind.JOB, "type", job=job)[-1] for job in "1234"] == [
        *(("finish",), ("kill",), ("submit",), ("schedule",))
    ]


def test_the_machines_and_containers_of_2017(of_2017):
    assert told(of_2017, Kind.MACHINE, "type", "cpu_capacity", "memory_capacity", "reason") == [
        ("add", 64, 0.69, None),
        ("update", 64, 0.69, "softerror: agent_check"),
        ("remove", 64, 0.69, "harderror"),
    ]
    assert told(of_2017, Kind.MACHINE_USAGE, "time", "cpu_share", "disk_share", "load_15") == [(900, 0.265, 0.57, 19)]
    assert told(of_2017, Kind.TASK, "time", "type", "cpu_request", job="c_3") == [
        (0, "schedule", 16),
        (2000, "kill", 16),
    ]
    fields = ("time", "job", "machine", "cpu_avg", "memory_avg", "cpi", "cpi_peak", "mai_peak")
    assert told(of_2017, Kind.USAGE, *fields, samples=1) == [
        (900, "c_3", "1", 4, 0.02, 1.1, 1.9, 0.005),
        (1200, "c_9088", None, 2, 0.0078, None, None, 0),
    ]


def test_the_instances_of_2017_have_no_names_and_may_have_no_end(of_2017):
    assert told(of_2017, Kind.TASK, "time", "type", "task", "cpu_request", job="3") == [
        (650, "schedule", "4/1", 0.5),
        (700, "schedule", "4/2", 0.5),
        (800, "finish", "4/2", 0.5),
        (AFTER, "fail", "4/1", 0.5),
    ]
    assert told(of_2017, Kind.USAGE, "job", "cpu_avg", "cpu_peak", "memory_avg", cut_short=True) == [
        ("3", 0.3, 1.5, 0.01),
        ("batch@1", 1, 1, 0.1),
    ]
    assert told(of_2017, Kind.REJECT, "source", "position") == [("batch_instance.csv", 3)]


def test_usage_never_goes_ahead_of_its_runs_start(tmp_path):
    rows = load(write(tmp_path, {"batch_instance": "ins_1,M1,j_1,1,Terminated,50,50,m_1,1,1,10,10,1,1\n"}))
    assert [(row["kind"], row.get("type")) for row in rows if "task" in row] == [
        *((Kind.TASK, EventType.SCHEDULE), (Kind.USAGE, None), (Kind.TASK, EventType.FINISH))
    ]


@pytest.mark.parametrize(
    ("table", "row", "reason"),
    [
        ("machine_usage", "m_1,10,140,90,,,1,1,1", "cpu_util_percent 140 is not a number from 0 to 100"),
        ("machine_usage", ",10,40,90,,,1,1,1", "machine_id is missing"),
        ("container_usage", "c_1,m_1,noon,25,50,1.5,2,3,1,1,4", "time_stamp noon is not a count of seconds"),
        ("machine_usage", "m_1,219.240,40,90,,,1,1,1", "time_stamp 219.240 is not a count of seconds, with no point"),
        ("batch_task", "M1,2,j_1,1,Done,100,450,50,0.5", "status Done is not one of Ready, Waiting"),
        ("batch_instance", "ins_1,M1,,1,Failed,5,6,,1,1,,,,", "it names neither a job nor a machine"),
    ],
)
def test_a_bad_row_is_rejected_with_its_reason(tmp_path, table, row, reason):
    [(found, raw)] = told(load(write(tmp_path, {table: f"{TRACE_2018[table]}{row}\n"})), Kind.REJECT, "reason", "raw")
    assert found.startswith(reason) and raw == row


@pytest.mark.parametrize("tables", [TRACE_2017, TRACE_2018])
def test_whatever_the_cells_hold_the_records_make_a_sound_frame(tmp_path, tables):
    rng, odd = (
        random.Random(0),
        ["", "0", "-1", "-400", "101", "7.5", "1e14", "31622400", "nan", "x'y", "Running", "stopped"],
    )

    def spoiled(row):
        return ",".join(rng.choice(odd) if cell and rng.random() < 0.1 else cell for cell in row.split(","))

    spoilt = {name: text + "\n".join(map(spoiled, text.splitlines() * 100)) + "\n" for name, text in tables.items()}
    with read(open_trace(write(tmp_path, spoilt))) as ordered:
        records = Router().route(pa.concat_tables(ordered.batches()))
    for message in encode(Frame(Header(cluster_id=1, through=len(records), clock_us=0), records), len(records)):
        decode(message)
    rows = records.to_pandas()
    assert 0 < ordered.rejected < len(rows) / 2 and not (rows["start_us"] > rows["time_us"]).any()
    sampled = [name for name in tables if name.endswith("usage")]
    rejected = rows["source"].isin([f"{name}.csv" for name in sampled]).sum()
    assert rows["samples"].sum() + rejected == sum(spoilt[name].count("\n") for name in sampled)


@pytest.mark.parametrize(("name", "headers", "rejects"), [("alibaba-2017", 1, 1), ("alibaba-2018", 0, 0)])
def test_every_real_row_is_a_record_a_sample_or_a_reject(traces, name, headers, rejects):
    with read(open_trace(traces / name)) as ordered:
        records = pa.concat_tables(ordered.batches()).to_pandas()
    submits = (records["kind"] == Kind.TASK) & (records["type"] == EventType.SUBMIT)
    stored = submits.sum() + (records["kind"] == Kind.MACHINE).sum() + int(records.get("samples", pd.Series()).sum())
    lines = sum(len(file.read_bytes().splitlines()) for file in (traces / name).iterdir())
    assert (stored + ordered.rejected, ordered.rejected) == (lines - headers, rejects)
