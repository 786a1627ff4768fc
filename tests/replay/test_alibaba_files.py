"""Alibaba's files as they are published, and as users save them."""

import io
import random
import tarfile

import pandas as pd
import pytest

from records.codes import Kind
from records.errors import ForeshockError
from replay.trace import open_trace
from tests.replay.alibaba import TRACE_2017, TRACE_2018, load, write


def pack(path, files):
    with tarfile.open(path, "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return path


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


def test_archives_are_read_as_published(tmp_path):
    of_2017, of_2018 = (
        load(write(tmp_path / "plain-2017", TRACE_2017)),
        load(write(tmp_path / "plain-2018", TRACE_2018)),
    )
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
