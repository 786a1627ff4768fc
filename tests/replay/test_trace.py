"""Opening and reading traces: what is found, what is refused, what is selected."""

import gzip
import shutil
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from records.codes import EventType, Kind
from records.errors import ForeshockError
from records.schema import AFTER_TRACE_US, FIELDS, RECORD, REQUIRED
from replay.trace import Selection, open_trace, parse_time, read

ZERO_US = int(datetime(2011, 5, 1, 22, 50, tzinfo=UTC).timestamp()) * 10**6
TASK = "700000000,,7,0,5,1,ann,2,9,0.1,0.2,0.3,0\n"
JOB = "700000000,,7,0,ann,2,name,program\n"
MACHINE = "0,5,0,platform,0.5,0.25\n"
CONSTRAINT = "0,7,0,1,attribute,2\n"
ATTRIBUTE = "0,5,kernel,3,0\n"
INSTANCE = '{"time":"700000000","type":"3","collection_id":"7","instance_index":"0"}\n'


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def records(path, selection=None):
    with read(open_trace(path), selection or Selection()) as ordered:
        return [row for batch in ordered.batches() for row in batch.to_pylist()]


def tasks(count):
    return "".join(f"{700_000_000 + n},,{n % 200},{n},{1 + n % 150},1,ann,2,9,,,,\n" for n in range(count))


def test_a_folder_is_listed_in_order_without_what_is_not_data(tmp_path):
    data = {
        "task_events/part-10.csv": TASK.replace("ann", "bob"),
        "task_events/part-2.csv": TASK,
        "job_events/a.csv": JOB,
    }
    beside = ("README.md", "SHA256SUM", "schema.csv", ".DS_Store", ".git/HEAD", "truth/runs.csv", "seed.foreshock")
    unread = {"task_constraints/a.csv": CONSTRAINT, "task_events/part-3.csv.gz": gzip.compress(b"")}
    trace = open_trace(write(tmp_path, data | dict.fromkeys(beside, "words") | unread))
    assert (trace.format, trace.zero_us, trace.timezone) == ("google-2011", ZERO_US, "America/New_York")
    assert [(file.name, file.table, file.size) for file in trace.files] == [
        ("job_events/a.csv", "job_events", len(JOB)),
        ("task_events/part-2.csv", "task_events", len(TASK)),
        ("task_events/part-10.csv", "task_events", len(TASK)),
    ]
    assert "task_constraints" in trace.notes[0]
    assert "README.md" in trace.notes[1]


def test_tables_are_told_apart_without_names(tmp_path):
    trace = open_trace(write(tmp_path, {"a": TASK, "b": JOB, "c": MACHINE, "d": ATTRIBUTE, "e": CONSTRAINT}))
    assert [file.table for file in trace.files] == ["task_events", "job_events", "machine_events", "machine_attributes"]


def test_a_file_that_fits_both_years_needs_a_format_or_its_published_name(tmp_path):
    write(tmp_path, {"a.csv": ATTRIBUTE, "part-00000-of-00001.csv": ATTRIBUTE})
    with pytest.raises(ForeshockError, match=r"a\.csv could be .* give --format"):
        open_trace(tmp_path / "a.csv")
    assert open_trace(tmp_path / "a.csv", "google-2019").format == "google-2019"
    assert open_trace(tmp_path / "part-00000-of-00001.csv").format == "google-2011"
    with pytest.raises(ForeshockError, match="choose from google-2011"):
        open_trace(tmp_path / "a.csv", "borg")


def test_machine_events_are_not_given_a_year_by_names_that_both_use(tmp_path):
    write(tmp_path, {"a.csv": "time,machine_id,type,platform_id,cpus,memory\n" + MACHINE})
    with pytest.raises(ForeshockError, match="give --format"):
        open_trace(tmp_path)
    assert open_trace(write(tmp_path, {"b.csv": JOB})).format == "google-2011"


def cut_parquet():
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"time": [1], "machine_id": [2], "switch_id": ["s"]}), sink)
    return sink.getvalue().to_pybytes()[:-20]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no trace data"),
        ({"README": "words"}, "holds no trace data"),
        ({"a.csv": TASK, "b.csv": ""}, "b.csv is empty"),
        ({"a.csv": TASK, "b.csv.gz": gzip.compress(tasks(20_000).encode())[:-2000]}, "b.csv.gz is truncated"),
        ({"a.csv.gz": gzip.compress(TASK.encode())[:-3]}, "a.csv.gz is truncated"),
        ({"a.parquet": cut_parquet()}, "a.parquet is truncated"),
        ({"a.csv": TASK * 3 + TASK[:20]}, "a.csv is truncated: it ends in the middle of line 4"),
        ({"a.json": INSTANCE * 3 + INSTANCE[:20]}, "a.json is truncated: it ends in the middle of line 4"),
        ({"a.csv": TASK, "b.csv": "name,age\nann,3\n"}, r"b.csv has 2 column\(s\) \(name, age\)"),
        ({"a.csv": bytes(range(256)) * 9}, "a.csv is neither UTF-8 text nor Parquet"),
        ({"a.csv": TASK.encode("utf-16")}, "a.csv is neither UTF-8 text nor Parquet"),
        ({"a.json": '{\n "kind": "PodList"\n}\n'}, "a.json is not JSON Lines"),
        ({"task_events/a.csv": JOB}, "a.csv has 8 column.* task_events"),
        ({"a.csv": "1,2,a,b,c,d,e,f,g,h,i,j,k\n" * 30 + TASK}, "a.csv is not task_events .* 30 of 31 rows"),
        ({"a.csv": "time,type,collection_id,resource_request.cpus\n1,2,3,4\n"}, "no column for instance_index"),
        ({"a.csv": TASK, "b.json": INSTANCE}, "several formats"),
        ({"one/task_events/a.csv": TASK, "two/job_events/a.csv": JOB}, "several traces"),
        ({"cell-a/x.json": INSTANCE, "cell-b/x.json": INSTANCE}, "several traces"),
        ({"a.csv": TASK, "a.csv.gz": gzip.compress(TASK.encode())}, "same part in two forms"),
    ],
)
def test_a_bad_trace_is_refused_before_any_record(tmp_path, files, message):
    with pytest.raises(ForeshockError, match=message), read(open_trace(write(tmp_path, files))):
        pass


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(ForeshockError, match="nowhere does not exist"):
        open_trace(tmp_path / "nowhere")


@pytest.mark.parametrize("count", [3, 150_000])
def test_a_fingerprint_follows_the_content_and_not_the_name(tmp_path, count):
    write(tmp_path, {"a.csv": tasks(count), "c.csv": tasks(count)[:-8] + "8,,,,\n\n\n"})
    shutil.copy(tmp_path / "a.csv", tmp_path / "b.txt")
    original, copy, changed = (open_trace(file).files[0] for file in sorted(tmp_path.iterdir()))
    assert original.size == changed.size
    assert original.fingerprint == copy.fingerprint != changed.fingerprint


def test_some_of_the_files_can_be_read_and_scratch_is_left_empty(tmp_path):
    trace = open_trace(write(tmp_path / "trace", {"a.csv": TASK, "b.csv": JOB}))
    with read(replace(trace, files=trace.files[1:]), scratch=tmp_path / "scratch") as ordered:
        assert [batch["kind"].to_pylist() for batch in ordered.batches()] == [[Kind.JOB]]
    with read(replace(trace, files=())) as ordered:
        assert (ordered.total, ordered.first_us, list(ordered.batches())) == (0, None, [])
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize(
    ("times", "span"), [([0, 700, 900, 2**63 - 1], (700, 900)), ([0, 2**63 - 1], (0, 0)), ([2**63 - 1], None)]
)
def test_the_span_is_that_of_the_records_that_move_the_clock(tmp_path, times, span):
    rows = "".join(TASK.replace("700000000", str(time)) for time in times)
    with read(open_trace(write(tmp_path, {"a.csv": rows, "b.csv": "5000" + MACHINE[1:]}))) as ordered:
        assert (ordered.first_us, ordered.last_us) == (tuple(ZERO_US + time for time in span) if span else (None, None))
        assert next(ordered.batches())["time_us"][-1].as_py() == AFTER_TRACE_US


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *[("0", 0), ("50712", 50712), ("0.5", 0.5), ("90m", 5400), ("2D", 172_800), ("1d 12h", 129_600)],
        *[("2011-05-01T23:00", 600), ("2011-05-01 19:00-04:00", 600), ("2011-05-02", 4200)],
    ],
)
def test_times_are_parsed(tmp_path, text, seconds):
    assert parse_time(text, open_trace(write(tmp_path, {"a.csv": TASK}))) == ZERO_US + seconds * 10**6


@pytest.mark.parametrize("text", ["", "soon", "-5", "01/05/2011", "1.2.3", "9" * 400])
def test_what_is_no_time_is_refused(tmp_path, text):
    with pytest.raises(ForeshockError, match="is not a time"):
        parse_time(text, open_trace(write(tmp_path, {"a.csv": TASK})))


def test_a_span_holds_its_start_but_not_its_end(tmp_path):
    span = Selection(ZERO_US + 700_000_002, ZERO_US + 700_000_005)
    assert [row["task"] for row in records(write(tmp_path, {"a.csv": tasks(9)}), span)] == ["2", "3", "4"]


@pytest.mark.parametrize(("by", "untouched"), [("job", Kind.MACHINE), ("machine", Kind.JOB)])
def test_a_sample_holds_all_or_nothing_of_an_id(tmp_path, by, untouched):
    jobs = "".join(JOB.replace(",7,", f",{n},") for n in range(200))
    machines = "".join(MACHINE.replace(",5,", f",{n + 1},") for n in range(150))
    write(tmp_path, {"a.csv": tasks(1200), "b.csv": jobs, "c.csv": machines})
    small, large, whole = (records(tmp_path, Selection(sample=share, sample_by=by)) for share in (0.2, 0.5, 1))
    ids, more, every = (Counter(row[by] for row in rows if row[by]) for rows in (small, large, whole))
    assert all(ids[name] == more[name] == every[name] for name in ids)
    assert 0.1 < len(ids) / len(every) < 0.3
    assert [row for row in small if row["kind"] == untouched] == [row for row in whole if row["kind"] == untouched]


@pytest.mark.parametrize("wrong", [{"sample": 0}, {"sample": 10}, {"sample_by": "rack"}, {"from_us": 5, "until_us": 5}])
def test_an_impossible_selection_is_refused(wrong):
    with pytest.raises(ForeshockError):
        Selection(**wrong)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("google-2011/day-1", {Kind.TASK: 2_609_335, Kind.JOB: 53_410, Kind.MACHINE: 37_780, Kind.USAGE: 10_000}),
        ("google-2019/usage", {Kind.USAGE: 84_886, Kind.TASK: 2_900}),
        ("google-2019/machines-json", {Kind.MACHINE: 46_219}),
        ("google-2019/machines-parquet", {Kind.MACHINE: 46_219}),
        ("google-2019/query-export", {Kind.JOB: 7_835}),
        ("google-2019/few-columns", {Kind.TASK: 999}),
        ("google-2019/kaggle", {Kind.TASK: 99, Kind.USAGE: 99}),
    ],
)
def test_real_traces_are_read_whole_and_in_order(traces, name, counts):
    with read(open_trace(traces / name)) as ordered:
        table = pa.concat_tables(ordered.batches())
    assert Counter(table["kind"].to_pylist()) == counts
    assert (ordered.total, ordered.rejected) == (len(table), 0)
    assert table["time_us"].equals(table["time_us"].sort())
    assert all(field.type == RECORD.field(field.name).type for field in table.schema)
    for kind in counts:
        some = table.filter(pa.compute.field("kind") == int(kind))
        assert {name for name in some.column_names if some[name].null_count < len(some)} <= {"kind", *FIELDS[kind]}
        assert not any(some[name].null_count for name in REQUIRED[kind])


@pytest.mark.parametrize(
    ("name", "counts"),
    [("day-1", (330_742, 219_591, 184_002, 18_604, 137_578)), ("storm", (53_597, 1_899, 41_251, 258_162, 30_032))],
)
def test_real_starts_meet_their_ends(traces, name, counts):
    with read(open_trace(traces / "google-2011" / name)) as ordered:
        table = pa.concat_tables(batch.select(["kind", "type", "job", "task"]) for batch in ordered.batches())
    events = duckdb.from_arrow(table.append_column("seq", pa.arange(0, len(table))))
    paired = events.filter("kind = 4 AND type BETWEEN 3 AND 8").select(
        "type, lead(type) OVER (PARTITION BY job, task ORDER BY seq) AS next"
    )
    outcomes = dict(paired.filter("type = 3").aggregate("if(next = 3, NULL, next), count(*)").fetchall())
    expected = (EventType.FINISH, EventType.EVICT, EventType.KILL, EventType.FAIL, None)
    assert outcomes == dict(zip(expected, counts, strict=True))


@pytest.mark.parametrize("name", ["google-2011", "google-2019", "google-2011/job-usage.parquet", "kubernetes"])
def test_real_files_that_are_not_one_trace_are_refused(traces, name):
    with pytest.raises(ForeshockError, match=name), read(open_trace(traces / name)):
        pass
