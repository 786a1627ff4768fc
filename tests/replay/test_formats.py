"""What each table's rows become, in every form of file, and what happens to bad rows."""

import csv
import gzip
import io
import json
import random
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from records.codes import EventType, Kind, Tier
from records.errors import ForeshockError
from records.schema import AFTER_TRACE_US
from replay.trace import open_trace, read

ZERO_2011 = int(datetime(2011, 5, 1, 22, 50, tzinfo=UTC).timestamp()) * 10**6
ZERO_2019 = int(datetime(2019, 5, 1, 6, 50, tzinfo=UTC).timestamp()) * 10**6
TASK = "700000000,,7,0,5,1,ann,2,9,0.1,0.2,0.3,0\n"
USAGE = "600000000,900000000,7,0,5,1.5,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1.0,1.1,1.2,0,1,1.3\n"


@pytest.fixture
def load(tmp_path):
    """Returns the records of a file with this content, without their null fields."""

    def run(content, format=None):
        (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        with read(open_trace(tmp_path / "data", format)) as ordered:
            rows = [row for batch in ordered.batches() for row in batch.to_pylist()]
        return [{name: value for name, value in row.items() if value is not None} for row in rows]

    return run


def fields(kind, time_us, **others):
    return {"kind": kind, "time_us": time_us} | ({} if kind == Kind.USAGE else {"before_trace": False}) | others


ROWS_2011 = {
    TASK: fields(Kind.TASK, ZERO_2011 + 700_000_000, type=EventType.SCHEDULE, job="7", task="0", machine="5")
    | {"owner": "ann", "scheduling_class": 2, "priority": 9, "tier": Tier.PRODUCTION, "different_machines": False}
    | {"cpu_request": 0.1, "memory_request": 0.2, "disk_request": 0.3},
    "0,2,7,3,ann,1,name,logical\n": fields(Kind.JOB, ZERO_2011, before_trace=True, type=EventType.FAIL, job="7")
    | {"missing_type": 2, "owner": "ann", "scheduling_class": 1, "job_name": "name", "program": "logical"},
    USAGE: fields(Kind.USAGE, ZERO_2011 + 900_000_000, start_us=ZERO_2011 + 600_000_000, cut_short=False, job="7")
    | {"task": "0", "machine": "5", "cpu_avg": 1.5, "memory_avg": 0.2, "memory_assigned": 0.3, "cpu_peak": 0.9}
    | {"unmapped_page_cache": 0.4, "page_cache": 0.5, "memory_peak": 0.6, "disk_io_avg": 0.7, "disk_used": 0.8}
    | {"disk_io_peak": 1.0, "cpi": 1.1, "mai": 1.2, "sample_rate": 0, "peaks_summed": True, "cpu_sample": 1.3},
    "9223372036854775807,5,1,p,0.5,0.25\n": fields(Kind.MACHINE, AFTER_TRACE_US, type=EventType.REMOVE, machine="5")
    | {"platform": "p", "cpu_capacity": 0.5, "memory_capacity": 0.25},
    "9,5,kernel,3,1\n": fields(Kind.ATTRIBUTE, ZERO_2011 + 9, machine="5", attribute="kernel", value="3", deleted=True),
}

COMMON = {"time": 9, "type": 5, "collection_id": 7, "scheduling_class": 3, "missing_type": 4, "collection_type": 1}
FROM_COMMON = {"type": EventType.FAIL, "job": "7", "scheduling_class": 3, "missing_type": 4, "alloc_set": True}
ROWS_2019 = [
    (
        COMMON
        | {"priority": 116, "alloc_collection_id": 8, "instance_index": 2, "machine_id": -1, "alloc_instance_index": 0}
        | {"resource_request": {"cpus": 0.5, "memory": 0.0}, "constraint": [{"name": "n", "relation": 1}]},
        fields(Kind.TASK, ZERO_2019 + 9, **FROM_COMMON, priority=116, tier=Tier.MID, alloc_job="8", alloc_task="0")
        | {"task": "2", "machine": "-1", "cpu_request": 0.5, "memory_request": 0}
        | {"constraints": '[{"name":"n","relation":1}]'},
    ),
    (
        COMMON
        | {"priority": 360, "alloc_collection_id": 0, "user": "ann", "collection_name": "name"}
        | {"collection_logical_name": "logical", "parent_collection_id": 6, "start_after_collection_ids": [4, 5]}
        | {"max_per_machine": 1, "max_per_switch": 2, "vertical_scaling": 3, "scheduler": 1},
        fields(Kind.JOB, ZERO_2019 + 9, **FROM_COMMON, priority=360, tier=Tier.MONITORING, owner="ann", scheduler=1)
        | {"job_name": "name", "program": "logical", "parent_job": "6", "start_after": "4,5", "max_per_machine": 1}
        | {"max_per_switch": 2, "vertical_scaling": 3},
    ),
    (
        {"start_time": 600_000_000, "end_time": 601_000_000, "collection_id": 7, "instance_index": 2, "machine_id": 0}
        | {"alloc_collection_id": 0, "alloc_instance_index": 0, "collection_type": 0}
        | {"average_usage": {"cpus": 0.1, "memory": 0.2}, "maximum_usage": {"cpus": 0.3, "memory": 0.4}}
        | {"random_sample_usage": {"cpus": 0.5, "memory": None}, "assigned_memory": 0.6, "page_cache_memory": 0.7}
        | {"cycles_per_instruction": 0.8, "memory_accesses_per_instruction": 0.9, "sample_rate": 1.0}
        | {"cpu_usage_distribution": [0.25, 0.5], "tail_cpu_usage_distribution": []},
        fields(Kind.USAGE, ZERO_2019 + 601_000_000, start_us=ZERO_2019 + 600_000_000, cut_short=True, job="7", task="2")
        | {"alloc_set": False, "cpu_avg": 0.1, "memory_avg": 0.2, "cpu_peak": 0.3, "memory_peak": 0.4, "mai": 0.9}
        | {"cpu_sample": 0.5, "memory_assigned": 0.6, "page_cache": 0.7, "cpi": 0.8, "sample_rate": 1}
        | {"cpu_distribution": [0.25, 0.5]},
    ),
    (
        {"time": 9, "machine_id": 5, "type": 1, "switch_id": "s", "capacity": {"cpus": 1.0, "memory": 0.5}}
        | {"platform_id": "p", "missing_data_reason": 1},
        fields(Kind.MACHINE, ZERO_2019 + 9, machine="5", type=EventType.ADD, switch="s", platform="p", missing_type=1)
        | {"cpu_capacity": 1, "memory_capacity": 0.5},
    ),
    (
        {"time": 9, "machine_id": 5, "name": "kernel", "value": "3", "deleted": False},
        fields(Kind.ATTRIBUTE, ZERO_2019 + 9, machine="5", attribute="kernel", value="3", deleted=False),
    ),
]


def flat(row, mark="."):
    nested = {name: value if isinstance(value, dict) else {"": value} for name, value in row.items()}
    return {name + (part and mark + part): value for name, parts in nested.items() for part, value in parts.items()}


def as_csv(rows, header=True, **dialect):
    text = io.StringIO()
    writer = csv.writer(text, **dialect)
    writer.writerows([list(rows[0])] * header)
    for row in rows:
        writer.writerow(json.dumps(v, separators=(",", ":")) if isinstance(v, list) else v for v in row.values())
    return text.getvalue()


def as_json(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def as_parquet(rows):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows), sink)
    return sink.getvalue().to_pybytes()


FORMS = {
    "json": lambda row: as_json([row]),
    "quoted integers": lambda row: as_json([{k: str(v) if type(v) is int else v for k, v in row.items()}]),
    "flat json": lambda row: gzip.compress(as_json([flat(row, "_")]).encode()),
    "dotted csv": lambda row: as_csv([flat(row)]),
    "headerless csv": lambda row: as_csv([flat(row)], header=False),
    "mappings in cells": lambda row: as_csv([row]),
    "reversed": lambda row: as_csv([dict(reversed(flat(row, "_").items()))], delimiter="\t"),
    "spreadsheet": lambda row: "\ufeffMy export\n\n" + as_csv([flat(row)], delimiter=";", quoting=1) + ";;\n",
    "parquet": lambda row: as_parquet([row]),
    "zipped parquet": lambda row: gzip.compress(as_parquet([flat(row)])),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("row", "record"), ROWS_2019)
def test_2019_tables_in_every_form(load, form, row, record):
    assert load(FORMS[form](row), "google-2019" if "deleted" in row else None) == [record]


@pytest.mark.parametrize("header", [None, "c{}", "{}"])
@pytest.mark.parametrize("line", ROWS_2011)
def test_2011_tables_under_any_header(load, line, header):
    names = ",".join(header.format(index) for index in range(line.count(",") + 1)) + "\n" if header else ""
    assert load(names + line, "google-2011") == [ROWS_2011[line]]


@pytest.mark.parametrize(
    "content",
    [
        ",ts,mi,jid,idx,mid,what,who,sc,prio,c,m,d,x\n0," + TASK,
        "700000000.0, NULL ,7.0,0,5.0,Schedule, ann ,2,9,1e-1,.2,0.3,False\r\n",
        "700 000 000;;7;0;5;1;ann;2;9;0,1;0,2;0,3;0",
        TASK.replace("700000000", "7e+08").replace("\n", ",\n"),
        as_parquet([{f"f{index}": cell for index, cell in enumerate(TASK.strip().split(","))}]),
    ],
)
def test_2011_rows_as_users_save_them(load, content):
    assert load(content) == [ROWS_2011[TASK]]


def test_a_few_columns_by_name_and_a_note_on_the_unknown(load, tmp_path):
    rows = load("Event Type,Task Index,Job ID,Timestamp,colour\n4,0,7,9,red\n")
    assert rows == [fields(Kind.TASK, ZERO_2011 + 9, type=EventType.FINISH, job="7", task="0")]
    assert "colour" in open_trace(tmp_path / "data").notes[0]


def test_usage_of_19_columns_and_ratios_that_are_not_finite(load):
    expected = {name: value for name, value in ROWS_2011[USAGE].items() if name not in ("cpu_sample", "cpi", "mai")}
    assert load(USAGE.replace("1.1,1.2,0,1,1.3", "NaN,inf,0,1")) == [expected]


def test_every_code_and_tier(load):
    rows = load("".join(f"{n + 1},,7,0,5,{n % 9},ann,2,{n},,,,\n" for n in range(12)))
    assert [row["type"] for row in rows[:9]] == [0, 3, 4, 5, 6, 7, 8, 9, 10]
    assert [row["tier"] for row in rows] == [Tier.FREE] * 2 + [Tier.BATCH] * 7 + [Tier.PRODUCTION] * 3
    priorities = [0, 99, 100, 115, 116, 119, 120, 359, 360, 450, None]
    events = [{"time": n, "type": EventType(n).name, "collection_id": 1, "priority": priorities[n]} for n in range(11)]
    rows = load(as_json(events))
    assert [row["type"] for row in rows] == list(range(11))
    assert [row.get("tier") for row in rows] == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, None]


def test_a_json_field_may_first_appear_far_down(load):
    bare = {"time": "1", "type": "0", "collection_id": "7", "instance_index": "0"}
    rows = load(as_json([bare] * 2000 + [bare | {"machine_id": "5", "resource_request": {"cpus": 0.5}}]))
    assert (rows[-1]["machine"], rows[-1]["cpu_request"]) == ("5", 0.5)


KAGGLE = (
    ",time,instance_events_type,collection_id,instance_index,resource_request,collections_events_type,user,"
    "collection_logical_name,start_time,end_time,average_usage,cpu_usage_distribution,cluster,event,failed\n"
)


def kaggle_row(time, start):
    request, usage = "{'cpus': 0.5, 'memory': None}", "{'cpus': 0.1, 'memory': 2e-05}"
    return f'0,{time},2,7,0,"{request}",2,ann,logical,{start},{start + 9},"{usage}","[0.25 0.5\n 1.  ]",7,FAIL,1\n'


def test_a_kaggle_row_is_an_event_and_a_window_and_repeats_are_one(load, tmp_path):
    rows = load(KAGGLE + kaggle_row(1, 10) + kaggle_row(1, 20) + kaggle_row(2, 20) + kaggle_row("x", 30))
    assert (rows[0]["kind"], rows[0]["position"]) == (Kind.REJECT, 8)
    assert [row["time_us"] - ZERO_2019 for row in rows[1:]] == [1, 2, 19, 29]
    ids = {"job": "7", "task": "0", "owner": "ann"}
    assert rows[1] == fields(Kind.TASK, ZERO_2019 + 1, **ids, type=EventType.ENABLE, program="logical", cpu_request=0.5)
    assert (rows[3]["memory_avg"], rows[3]["cpu_distribution"]) == (2e-05, [0.25, 0.5, 1])
    assert "`failed`" in open_trace(tmp_path / "data").notes[0]


@pytest.mark.parametrize(
    ("good", "old", "new", "reason"),
    [
        (TASK, ",1,ann", ",14,ann", "event type 14 is not one of 0-8"),
        (TASK, ",1,ann", ",1.5,ann", "event type 1.5 is not one of 0-8"),
        (TASK, ",0\n", "\n", "expected 13 fields, found 12"),
        (TASK, ",0\n", ",0,0\n", "expected 13 fields, found 14"),
        (TASK, ",7,", ",,", "job ID is missing"),
        (TASK, ",7,", ",3.76E+11,", "job ID 3.76E+11 is not an id"),
        (TASK, ",7,", ",0x10,", "job ID 0x10 is not an id"),
        (TASK, ",7,", f",{2**63},", f"job ID {2**63} is not an id"),
        (TASK, "700000000", "-1", "time -1 is not"),
        (TASK, "700000000", "1304290800000000", "time 1304290800000000 is not"),
        (TASK, "0.1", "-0.1", "CPU request -0.1 is not"),
        (TASK, "0.1", "NaN", "CPU request NaN is not"),
        (TASK, "0.2", "1e999", "memory request 1e999 is not"),
        (TASK, "ann", "é" * 2000, "user ééé"),
        (TASK, "ann", "a" * 900_000, "the row is longer than 256 KiB"),
        (TASK, "ann", '"ann', "a quote is not closed"),
        (TASK, "ann", "a\0n", "the row is not UTF-8 text"),
        (TASK, "ann", "a\udcffn", "the row is not UTF-8 text"),
        (USAGE, "900000000", "500000000", "the window ends before it starts"),
        (USAGE, "1.1", "high", "cycles per instruction high is not"),
        (as_json([ROWS_2019[0][0]]), '"type": 5', '"type": 11', "event type 11 is not one of 0-10"),
        (as_json([ROWS_2019[0][0]]), '"type": 5', '"type": [5]', "event type [5] is not"),
        (as_json([ROWS_2019[0][0]]), '"type": 5', '"type" 5', "the line is not a JSON object"),
        (as_json([ROWS_2019[0][0]]), '"time": 9,', "", "time is missing"),
        (as_json([ROWS_2019[0][0]]), '"time": 9', '"time": "\\u0000"', "time \ufffd is not"),
        (as_json([ROWS_2019[2][0]]), "0.1", '"high"', "average_usage.cpus high is not"),
        (as_json([ROWS_2019[2][0]]), "0.6", "true", "assigned_memory true is not"),
        (as_json([ROWS_2019[2][0]]), "0.6", '"1_0"', "assigned_memory 1_0 is not"),
        (as_json([ROWS_2019[2][0]]), "0.6", "-0.6", "assigned_memory -0.6 is not"),
        (as_json([ROWS_2019[2][0]]), "0.25", "-1", "cpu_usage_distribution [-1.0,0.5] is not"),
    ],
    ids=lambda value: ascii(value[:24]),
)
@pytest.mark.parametrize("line", [1, 3])
def test_a_bad_row_is_a_reject_and_harms_no_other(load, good, old, new, reason, line):
    before, bad = (good + "\n") * (line == 3), good.replace(old, new)
    reject, *rest = load((before + bad + good * 3).encode(errors="surrogateescape"))
    assert rest == load(before + good * 3)
    assert (reject["kind"], reject["time_us"], reject["source"], reject["position"]) == (Kind.REJECT, 0, "data", line)
    assert reject["reason"].startswith(reason)
    assert reject["raw"] == bad.strip()[:1000].replace("\0", "\ufffd").replace("\udcff", "\ufffd")


@pytest.mark.parametrize("form", ["json", "parquet"])
def test_a_nul_in_a_name_is_replaced_because_workers_would_refuse_its_whole_frame(load, form):
    assert load(FORMS[form](ROWS_2019[1][0] | {"user": "ann\0"}))[0]["owner"] == "ann\ufffd"


@pytest.mark.parametrize("line", [TASK, as_json([ROWS_2019[0][0]])], ids=["csv", "json"])
def test_files_that_were_joined_with_their_byte_order_marks_read_as_one(load, line):
    assert load(f"\ufeff\ufeff\n{line}\ufeff{line}\ufeff\n{line}\ufeff") == load(line * 3)


def test_a_name_that_json_holds_as_a_number_keeps_its_digits_among_fractions(load):
    values = [1.5] * 9 + [3.0, 12345678901234567891]
    rows = load(as_json({"time": 9, "machine_id": 3, "name": "kernel", "value": value} for value in values))
    assert [row["value"] for row in rows] == [*map(str, values)]


def test_parquet_may_hold_integers_as_decimals(load):
    row, record = ROWS_2019[2]
    decimals = {name: Decimal(value).quantize(Decimal("1e-9")) for name, value in row.items() if type(value) is int}
    assert load(as_parquet([row | decimals])) == [record]


@pytest.mark.parametrize(
    ("table", "name"), [(0, "constraint"), (1, "start_after_collection_ids"), (2, "cpu_usage_distribution")]
)
def test_a_parquet_row_that_might_not_fit_in_a_message_is_a_reject(load, table, name):
    row, record = ROWS_2019[table]
    reject, *rest = load(as_parquet([row, row | {name: row[name] * 70_000}]))
    assert (reject["position"], rest) == (2, [record])
    assert reject["reason"].startswith(name) and reject["reason"].endswith("256 KiB")


def test_a_bad_parquet_row_is_numbered_and_shown(load):
    row = ROWS_2019[3][0]
    reject, *rest = load(as_parquet([row, row | {"machine_id": None}, row]))
    assert (reject["position"], reject["reason"], len(rest)) == (2, "machine_id is missing", 2)
    assert json.loads(reject["raw"])["switch_id"] == "s"


@pytest.mark.parametrize("seed", range(5))
def test_blocks_of_any_size_find_the_same_rows_on_the_same_lines(tmp_path, seed):
    rng = random.Random(seed)
    text, times, bad_lines = KAGGLE, [], []
    for time in range(60):
        if time and rng.random() < 0.2:
            bad_lines.append(text.count("\n") + 1)
            text += rng.choice(['1,2,"open\n', '1,2,in"side\n', "1,2\n", kaggle_row("x", 0)])
        text += "\n" * rng.randrange(2) + kaggle_row(time, 0)
        times.append(ZERO_2019 + time)
    (tmp_path / "data").write_text(text, newline=rng.choice(["\n", "\r\n"]))
    for size in (rng.randint(1, 99), rng.randint(100, 999), 10**6):
        blocks = list(open_trace(tmp_path).files[0].reading.blocks(size))
        assert [time for block in blocks for time in block.records[Kind.TASK]["time_us"].to_pylist()] == times
        assert [line for block in blocks if block.bad for line in block.bad["position"].to_pylist()] == bad_lines


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("good", [TASK, USAGE, *(as_json([row]) for row, _ in ROWS_2019[:3])], ids=range(5))
def test_every_damaged_line_is_one_record_or_one_reject(load, good, seed):
    rng = random.Random(seed)
    scraps = [*',"{}[]:-.e \\\0é', "", "nan", "9" * 30, "null", "\\ud800", "1e400"]
    lines = [good] * 20
    for _ in range(300):
        at = rng.randrange(1, len(good) - 3)
        lines += [good[:at] + rng.choice(scraps) + good[at + rng.randrange(3) :], good]
    rows = load("".join(lines))
    rejected = [row["position"] for row in rows if row["kind"] == Kind.REJECT]
    assert len(rows) == len(lines)
    assert rejected and all(lines[line - 1] != good for line in rejected)
    assert all(0 <= value < float("inf") for row in rows for value in row.values() if isinstance(value, float))


@pytest.mark.parametrize("form", FORMS)
def test_damaged_bytes_never_crash_the_reader(load, form):
    rng = random.Random(form)
    content = FORMS[form](ROWS_2019[2][0])
    for _ in range(15):
        damaged = bytearray(content.encode() if isinstance(content, str) else content)
        damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        try:
            assert all("time_us" in row for row in load(damaged))
        except ForeshockError as error:
            assert "data" in str(error)
