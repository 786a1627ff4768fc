"""From what sacct wrote to records."""

import json
from datetime import datetime

import pytest

from records.errors import ForeshockError
from replay.formats import staging
from replay.formats.slurm.document import Document
from tests.slurm.scripts import START_S, pick, records, workload
from tests.slurm.stand_in import parsable, rows_at, run

MIB = 2**20
T = START_S


def read_runs(folder, *runs, now=2**33):
    return records(folder, parsable(rows_at(runs, now)))


def test_each_state_has_its_outcome_reason_and_exit_code(tmp_path):
    expected = [
        ("COMPLETED", "0:0", "finish", 0),
        ("FAILED", "3:0", "fail", 3),
        ("FAILED", "0:9", "fail", 137),
        ("OUT_OF_MEMORY", "0:125", "fail", None),
        ("TIMEOUT", "0:0", "fail", None),
        ("NODE_FAIL", "1:0", "fail", 1),
        ("CANCELLED by 123", "0:15", "kill", 143),
        ("PREEMPTED", "0:0", "evict", None),
        ("REQUEUED", "0:0", "evict", None),
    ]
    runs = [run(job, T, T, T + 1 + job, state, ExitCode=code) for job, (state, code, *_) in enumerate(expected)]
    found = read_runs(tmp_path, *runs)
    for kind in ("task", "job"):
        ends = [end for end in pick(found, kind, "reason", "type", "exit_code") if end[0]]
        assert ends == [(state, outcome, code) for state, _, outcome, code in expected]


def test_a_job_with_steps_on_several_nodes_is_one_run_with_one_window_at_its_end(tmp_path):
    found = records(
        tmp_path,
        """JobName|JobID|User|Account|QOS|State|Submit|Start|End|NodeList|NNodes|NCPUS|ReqMem|NTasks|AveRSS|MaxRSS|TotalCPU|
a|"b"|7|ana|physics|scavenger|FAILED|2023-11-14T22:13:20|2023-11-14T22:13:30|2023-11-14T22:15:10|c[08-10],g1|4|8|8000Mn|||||
batch|7.batch||physics||FAILED|2023-11-14T22:13:30|2023-11-14T22:13:30|2023-11-14T22:15:10|c08|1|2||1|9M|9M|00:20.000|
mpi|7.0||physics||OUT_OF_MEMORY|2023-11-14T22:13:31|2023-11-14T22:13:31|2023-11-14T22:15:09|c[08-10],g1|4|8||8|1G|2G|03:00|
""",
    )
    order = [(row["kind"], row.get("type"), row["time"] - T) for row in found]
    assert order[:4] == [("job", "submit", 0), ("task", "submit", 0), ("job", "schedule", 10), ("task", "schedule", 10)]
    assert order[4:] == [("usage", None, 110), ("task", "fail", 110), ("job", "fail", 110)]
    start = pick(
        found, "task", "machine", "machines", "cpu_request", "memory_request", "program", "tier", type="schedule"
    )
    assert start == [("c08", "c08,c09,c10,g1", 8, 32000 * MIB, 'a|"b"', 0)]
    assert pick(found, "usage", "cut_short", "cpu_avg", "memory_peak", "memory_avg") == [(True, 2, 8192 * MIB, None)]
    assert pick(found, "job", "reason", "labels", type="fail") == [
        ("FAILED: a step was OUT_OF_MEMORY", '{"account":"physics"}')
    ]


def test_an_array_is_one_job_that_ends_with_its_last_task_as_the_worst_did(tmp_path):
    tasks = [run(5, T, T + 10 * n, T + 10 * n + 5, "FAILED" if n == 1 else "COMPLETED", task=n) for n in range(4)]
    whole, cut = read_runs(tmp_path, *tasks), read_runs(tmp_path, *tasks, now=T + 17)
    assert pick(whole, "job", "type", "time", "exit_code") == [
        ("submit", T, None),
        ("schedule", T, None),
        ("fail", T + 35, 1),
    ]
    assert pick(cut, "job", "type") == [("submit",), ("schedule",)]
    assert pick(cut, "task", "job", "task", type="submit") == [("5", str(n)) for n in range(4)]


def test_requeues_components_and_jobs_that_never_started(tmp_path):
    found = read_runs(
        tmp_path,
        run(1, T, T, T + 10, "NODE_FAIL"),
        run(1, T + 10, T + 130, T + 150),
        *(run(2, T, T + 1, T + 1, JobID=f"2+{component}") for component in (0, 1)),
        run(3, T, None, T + 9, "CANCELLED by 1", Start=T + 9),
    )
    assert [event for (event,) in pick(found, "task", "type", job="1")] == [
        "submit",
        "schedule",
        "fail",
        "submit",
        "schedule",
        "finish",
    ]
    assert pick(found, "usage", "start_us", "cpu_avg", job="1") == [(T * 10**6, 1), ((T + 130) * 10**6, 1)]
    assert pick(found, "task", "type", job="2", task="1") == [("submit",), ("schedule",), ("finish",)]
    assert pick(found, "job", "type", job="2") == [("submit",), ("schedule",), ("finish",)]
    assert pick(found, "task", "type", "machine", job="3") == [("submit", None), ("kill", None)]


def test_runs_with_one_submit_time_are_told_apart_by_their_starts(tmp_path):
    runs = [run(1, T, T, T + 10, "NODE_FAIL"), run(1, T, T + 130, T + 150)]
    text = parsable(rows_at(runs, 2**33) + rows_at(runs, T + 5))
    assert [(event, time - T) for event, time in pick(records(tmp_path, text), "task", "type", "time")] == [
        *(("submit", 0), ("schedule", 0), ("fail", 10), ("submit", 130), ("schedule", 130), ("finish", 150))
    ]


def test_an_odd_measure_loses_no_job_and_a_job_with_no_time_is_a_reject(tmp_path):
    text = f"""JobID|State|Submit|Start|End|MaxRSS|ExitCode
1|FAILED|{T}|{T}|{T + 5}|16?|-2:0
2|RESV_DEL_HOLD|{T}|Unknown|Unknown||0:0
3|PENDING||Unknown|Unknown||0:0
"""
    found = records(tmp_path, text)
    assert pick(found, "task", "job", "type", "exit_code") == [
        *(("1", "submit", None), ("2", "submit", None), ("1", "schedule", None), ("1", "fail", -2))
    ]
    assert pick(found, "usage") == [] and pick(found, "reject", "position") == [(4,)]


def test_ids_that_come_round_again_or_are_in_two_clusters_are_other_jobs(tmp_path):
    later = T + 90 * 86400
    runs = [run(1, at, at, at + 5, Cluster=site) for site, at in (("east", T), ("west", T), ("east", later))]
    found = pick(read_runs(tmp_path, *runs), "task", "job", "machine", type="schedule")
    assert found == [("east/1", "east/n1"), ("west/1", "west/n1"), ("east/1#2", "east/n1")]


def test_exports_that_overlap_tell_of_each_run_once(tmp_path):
    runs = workload(1, 20, 3000)
    columns = [*rows_at(runs, 2**33)[0], "TotalCPU", "MaxRSS"]
    early, late = (parsable(rows_at(runs, now), columns) for now in (T + 2000, 2**33))
    assert records(tmp_path, late + early) == records(tmp_path, late)


def test_a_file_too_large_for_memory_gives_the_same_records_in_shares(tmp_path, monkeypatch):
    text = parsable(rows_at(workload(4, 20, 3000), 2**33))
    whole = records(tmp_path, text)
    monkeypatch.setattr(staging, "SHARE_ROWS", 4 * text.count("\n"))
    assert sorted(map(repr, records(tmp_path, text))) == sorted(map(repr, whole))


@pytest.mark.parametrize(
    ("start", "end", "elapsed", "zones"),
    [
        ("02:50", "02:10", "00:20:00", ("+02:00", "+01:00")),
        ("01:50", "02:10", "01:20:00", ("+02:00", "+01:00")),
        ("01:50", "02:10", "00:20:00", ("+02:00", "+02:00")),
        ("02:30", "03:10", "00:40:00", ("+01:00", "+01:00")),
    ],
)
def test_the_hour_that_comes_twice_is_told_by_the_elapsed_time(tmp_path, start, end, elapsed, zones):
    times = [f"2024-10-27T{clock}:00" for clock in (start, end)]
    text = f"JobID|State|Start|End|Elapsed\n1|COMPLETED|{'|'.join(times)}|{elapsed}\n"
    expected = [(datetime.fromisoformat(time + zone).timestamp(),) for time, zone in zip(times, zones, strict=True)]
    assert pick(records(tmp_path, text, timezone="Europe/Oslo"), "task", "time") == expected


def test_a_last_state_whose_end_is_still_unknown_ends_nothing(tmp_path):
    found = records(tmp_path, f"JobID|State|Start|End|Elapsed\n1|FAILED|{T}|Unknown|00:10:00\n")
    assert [(row["kind"], row["type"]) for row in found] == [("job", "schedule"), ("task", "schedule")]


def test_with_no_zone_stated_no_run_ends_before_it_starts(tmp_path):
    text = "JobID|State|Start|End\n1|COMPLETED|2024-10-27T02:50:00|2024-10-27T02:10:00\n"
    (start,), (end,) = pick(records(tmp_path, text), "task", "time")
    assert end - start == 1200


def test_bad_rows_are_rejects_and_extra_bars_are_never_guessed_at(tmp_path):
    text = f"""JobID|JobName|User|Constraints|State|Comment|Start|End
1|a|ana|x|FAILED|b|c|{T}|{T}
2|a|b|ana|x|FAILED||{T}|{T}
3|a|ana||MELTED||{T}|{T}
4|a|ana||FAILED||{T + 9999}|{T}
5|a|ana
"""
    found = records(tmp_path, text)
    assert pick(found, "task", "job", "owner", type="fail") == [("1", "ana")]
    assert pick(found, "reject", "position", "reason") == [
        (3, "expected 8 fields, found 9"),
        (4, "State MELTED is not a state of a Slurm job"),
        (5, "its End is over an hour before its Start"),
        (6, "expected 8 fields, found 3"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("JobID    State \n-------- ------ \n1        FAILED \n", "table for the screen"),
        (f"1|FAILED|{T}|{T}\n", "has no header"),
        ("JobID|JobName|State|ExitCode\n1|a|FAILED|1:0\n", "must include Submit,Start,End"),
        ("JobID|State|Start|End\n", "holds no job"),
        (f"JobID,State,End,AllocTRES\n1,FAILED,{T},billing=2,cpu=2,node=1\n", "commas between sacct's columns"),
        ('{"meta": {"plugin": {}}, "jobs": []}', "holds no job"),
        ('{"jobs": [{"job_id": 1, "state": {"cur', "is truncated"),
        (f"JobID|State|Start|End\n1|FAILED|{T}|{T}\n2|FAIL", "is truncated"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, text, message):
    with pytest.raises(ForeshockError, match=message):
        records(tmp_path, text)


def document(new):
    """A failed task of an array, its waiting siblings and a requeued job, as Slurm 22.05 or 23.11 lays them out."""

    def number(value):
        return {"set": value is not None, "infinite": False, "number": value or 0} if new else value

    def job(job_id, state, start, end, array=(0, None, None), steps=()):
        signal = {"id" if new else "signal_id": number(9 if "FAILED" in state else None)}
        return {
            **{"job_id": job_id, "name": 'a}"\\', "user": "ana", "account": "physics", "partition": "main"},
            **{"allocation_nodes": 2, "nodes": "n[1-2]" if start else "None assigned", "steps": list(steps)},
            "array": {"job_id": array[0], "task_id": number(array[1]), "task": array[2]},
            "het": {"job_id": 0, "job_offset": number(None)},
            "state": {"current": state if new else state[-1]},
            "exit_code": {"return_code": number(None), "signal": signal},
            "time": {"submission": T, "start": start, "end": end, "total": {"seconds": 0, "microseconds": 0}},
            "required": {"CPUs": 2},
            "tres": {"requested": [{"type": "cpu", "count": 2}, {"type": "mem", "count": 1000}], "allocated": []},
        }

    step = {
        "state": ["FAILED"] if new else "FAILED",
        "time": {"start": number(T + 1), "total": {"seconds": 10, "microseconds": 0}},
        "tres": {"requested": {"max": [{"type": "mem", "count": 500 * MIB}], "total": []}},
    }
    jobs = [
        job(6, ["FAILED"], T + 1, T + 11, (5, 0, None), [step]),
        job(5, ["PENDING"], 0, 0, (5, None, "1,4" if new else "0x12")),
        job(8, ["PENDING", "REQUEUED"], T + 2, T + 2),
    ]
    return {"jobs": jobs, "meta": {"plugin": {"type": ""}}, "errors": [], "warnings": [{"description": "{"}]}


@pytest.mark.parametrize(
    "text",
    [json.dumps(document(new=False), indent=2), json.dumps(document(new=True)), json.dumps(document(new=True)["jobs"])],
    ids=["22.05", "23.11", "jobs alone"],
)
def test_json_gives_what_the_parsable_form_does(tmp_path, text):
    name = {"name": 'a}"\\'}
    waiting = [run(5, T, None, None, task=task, **name) for task in (1, 4)]
    runs = [
        run(5, T, T + 1, T + 11, "FAILED", task=0, ExitCode="0:9", **name),
        run(8, T, T + 2, T + 2, "REQUEUED", **name),
    ]
    assert records(tmp_path, text, name="sacct.json") == read_runs(tmp_path, *runs, *waiting)


@pytest.mark.parametrize("block_bytes", [1, 50, 10**6])
def test_a_document_is_read_in_blocks_of_any_size(tmp_path, block_bytes):
    text = json.dumps(document(new=True), indent=1)
    (tmp_path / "sacct.json").write_text(text)
    blocks = list(Document(tmp_path / "sacct.json", 1).rows([("JobID",)], block_bytes, texts=[]))
    assert [job for rows in blocks for job in rows.cells["JobID",].to_pylist()] == ["5_0", "5_0.1", "5_[1,4]", "8"]
    lines = {line for rows in blocks for line in rows.positions.to_pylist()}
    assert lines == {number for number, line in enumerate(text.split("\n")) if line.startswith('   "job_id"')}
