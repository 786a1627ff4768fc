"""Alibaba's traces of 2017 and 2018."""

import io
import random
import tarfile
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pytest

from foreshock.offline import Replay
from models.file import Model
from records.codes import EventType, Kind, Tier
from records.errors import ForeshockError
from records.frames import Frame, Header, decode, encode
from records.schema import AFTER_TRACE_US
from replay.continuation import Conflict, remainder
from replay.formats import staging
from replay.formats.alibaba_online import ASSUMED
from replay.routing import Router
from replay.trace import Selection, Stated, open_trace, read
from storage.clusters import Cluster

AFTER = "after the trace"

TRACE_2018 = {
    "machine_meta": "m_1,500,7,2,96,100,USING\nm_1,0,7,,96,50,IMPORT_INSTALLING\n",
    "machine_usage": "m_1,310,40,90,,,43,33,101\nm_1,599.5,60,92,4,2,45,35,5\nm_1,600,10,80,,,1,1,-1\n",
    "container_meta": "c_1,m_1,0,app_1,started,400,800,2\nc_1,m_1,0,app_1,started,400,800,2\n"
    "c_1,m_1,700,app_9,started,800,800,4\nc_1,m_2,1000,app_1,started,800,800,4\nc_1,m_2,1100,app_1,stopped,800,800,4\n",
    "container_usage": "c_1,m_1,610,25,50,1.5,2,3,1,1,4\nc_1,m_1,20,50,100,1,,,1,1,4\nc_1,m_1,30,100,50,2,1,4,1,1,101\n"
    ",m_1,40,10,10,1.2,0,0,0,0,0\n",
    "batch_task": "M1,2,j_1,1,Terminated,100,450,50,0.5\nR2_1,1,j_1,1,Failed,460,470,100,0.25\n",
    "batch_instance": "ins_1,M1,j_1,1,Interupted,100,120,m_1,1,2,,,,\n"
    "ins_1,M1,j_1,1,Terminated,120,450,m_2,2,2,80,150,0.2,101\nins_2,R2_1,j_1,1,Failed,460,470,m_1,1,1,,,,\n",
}
TRACE_2017 = {
    "server_event": "0,1,add,,64,0.69,1\n900,1,softerror,agent_check,0,0,0\n950,1,harderror,,0,0,0\n",
    "server_usage": "600,1,26.5,30,57,17,18,19\n",
    "container_event": f"0,Create,3,1,16,0.04,0.03,{'|'.join(map(str, range(16)))},\n2000,Remove,3,1,16,0.04,0.03,,\n",
    "container_usage": "600,3,25,50,10,1,2,3,1.1,2,1.9,5\n650,9088,50,50,10,1,2,3,0,0,0,0\n",
    "batch_task": "-20,900,3,4,3,Terminated,50,0.008\n",
    "batch_instance": "700,800,3,4,1,Terminated,1,1,1.5,0.3,0.02,0.01\n650,0,3,4,1,Failed,1,1,,,,\n"
    "0,0,3,4,,Ready,0,0,,,,\n810,820,,,1,Terminated,1,1,1,1,0.1,0.1\n",
}


def write(folder, tables):
    folder.mkdir(exist_ok=True)
    for name, text in tables.items():
        (folder / f"{name}.csv").write_text(text)
    return folder


def pack(path, files):
    with tarfile.open(path, "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return path


def load(path):
    """Returns the records without their null fields, with `time` and `start` in the trace's seconds."""
    trace = open_trace(path)
    with read(trace) as ordered:
        rows = [row for batch in ordered.batches() for row in batch.to_pylist()]
    for row in rows:
        for name in ("time", "start"):
            if time_us := row.pop(f"{name}_us", None):
                row[name] = AFTER if time_us == AFTER_TRACE_US else (time_us - trace.zero_us) / 1e6
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def told(rows, kind, *names, **where):
    """Returns these fields of the matching records, with types by name and numbers rounded."""

    def shown(name, value):
        return EventType(value).name.lower() if name == "type" else round(value, 9) if type(value) is float else value

    chosen = [row for row in rows if row["kind"] == kind and where.items() <= row.items()]
    return [tuple(shown(name, row.get(name)) for name in names) for row in chosen]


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


@pytest.mark.parametrize(("name", "tables"), [("alibaba-2017", TRACE_2017), ("alibaba-2018", TRACE_2018)])
def test_each_table_is_recognised_under_any_name(tmp_path, name, tables):
    for table, text in tables.items():
        trace = open_trace(write(tmp_path, {"data": text}))
        assert (trace.format, trace.files[0].table) == (name, table)


@pytest.mark.parametrize(
    ("tables", "table", "header"),
    [
        (TRACE_2017, "container_event", "ts,event,instance_id,machine_id,plan_cpu,plan_mem,plan_disk,cpuset"),
        (TRACE_2017, "batch_instance", "start,end,job,task,machine,status,try,tries,cpu_max,cpu_avg,mem_max,mem_avg"),
        (TRACE_2018, "machine_meta", "machine,time,domain 1,domain 2,cpus,memory,status"),
    ],
)
def test_a_header_or_a_trip_through_pandas_changes_nothing(tmp_path, tables, table, header):
    def usable(text):
        return [row for row in load(write(tmp_path, {table: text})) if row["kind"] != Kind.REJECT]

    frame, expected = pd.read_csv(io.StringIO(tables[table]), header=None), usable(tables[table])
    assert usable(f"{header}\n{tables[table]}") == usable(frame.to_csv(sep=";", decimal=",")) == expected != []


def test_archives_are_read_as_published(tmp_path, of_2017, of_2018):
    for table, text in TRACE_2018.items():
        pack(write(tmp_path / "2018", {}) / f"{table}.tar.gz", {f"._{table}.csv": "\0", f"{table}.csv": text})
    assert load(tmp_path / "2018") == of_2018
    whole = {f"trace_201708/{table}.csv": text for table, text in TRACE_2017.items()} | {"README.md": "Words."}
    assert load(pack(tmp_path / "alibaba-trace-2017.tar.gz", whole))[1:] == of_2017[1:]


def test_an_archive_that_is_cut_off_or_holds_more_than_it_says_is_refused(tmp_path):
    rng = random.Random(0)
    rows = "".join(f"m_1,{rng.randrange(10**6)},40,90,,,43,33,5\n" for _ in range(20_000))
    path = pack(tmp_path / "machine_usage.tar.gz", {"machine_usage.csv": rows})
    for end in (-4, 60_000):
        path.write_bytes(path.read_bytes()[:end])
        with pytest.raises(ForeshockError, match=r"machine_usage\.tar\.gz is truncated or damaged"):
            load(path)
    with pytest.raises(ForeshockError, match="holds several"):
        load(pack(path, {"machine_usage.csv": rows, "more.csv": rows}))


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


@pytest.mark.parametrize(("name", "headers", "rejects"), [("alibaba-2017", 1, 1), ("alibaba-2018", 0, 0)])
def test_every_real_row_is_a_record_a_sample_or_a_reject(traces, name, headers, rejects):
    with read(open_trace(traces / name)) as ordered:
        records = pa.concat_tables(ordered.batches()).to_pandas()
    submits = (records["kind"] == Kind.TASK) & (records["type"] == EventType.SUBMIT)
    stored = submits.sum() + (records["kind"] == Kind.MACHINE).sum() + int(records.get("samples", pd.Series()).sum())
    lines = sum(len(file.read_bytes().splitlines()) for file in (traces / name).iterdir())
    assert (stored + ordered.rejected, ordered.rejected) == (lines - headers, rejects)
