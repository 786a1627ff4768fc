"""The collector, against a stand-in for sacct and sstat."""

import json
import os
import random
import sys

import msgspec
import pytest

from records.errors import ForeshockError
from replay.collectors.slurm import collector, sampling
from replay.collectors.slurm.collector import SETTLE_S, Collector
from replay.collectors.slurm.commands import Scope, Unanswered, check
from tests.slurm import stand_in
from tests.slurm.scripts import START_S, pick, records, workload
from tests.slurm.stand_in import parsable, rows_at, run

T = START_S


class Killed(Exception):
    pass


class Rig:
    """Slurm's commands on one side of the collector, and its outlet on the other."""

    cluster = "hpc"

    def __init__(self, folder):
        self.world, self.runs, self.private = folder / "world.json", [], []
        self.memory, self.sent, self.beats, self.sends_left = {}, [], [], -1
        for program in ("sacct", "sstat"):
            (folder / program).write_text(
                f'#!/bin/sh\nexec {sys.executable} -IS {stand_in.__file__} {self.world} {program} "$@"\n'
            )
            (folder / program).chmod(0o755)

    def send(self, published, remember):
        self.sends_left -= 1
        if not self.sends_left:
            raise Killed
        self.sent += json.loads(msgspec.json.encode(published))
        self.memory = json.loads(json.dumps({key: value for key, value in (self.memory | remember).items() if value}))

    def beat(self, time_s):
        self.beats.append(time_s)

    def start(self, now, history_s=0, sample_every_s=0, **scope):
        self.collector = Collector(self, Scope(**scope), history_s, sample_every_s, now + SETTLE_S)

    def set(self, known, complaint=None, rss=2**20):
        world = {"runs": self.runs, "known": known, "complaint": complaint, "private": self.private, "rss": rss}
        self.world.write_text(json.dumps(world))

    def poll(self, now, lag_s=0, **world):
        self.set(now - lag_s, **world)
        self.collector.catch_up(now + SETTLE_S)

    def calls(self, program):
        return [
            call
            for call in map(json.loads, self.world.with_suffix(".json.calls").read_text().splitlines())
            if call[0] == program
        ]


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return Rig(tmp_path)


def essence(rows):
    fields = ("kind", "job", "task", "type", "time", "owner", "program", "machines", "reason", "exit_code", "cpu_avg")
    return sorted(repr([float(row[name]) if name == "time" else row.get(name) for name in fields]) for row in rows)


def test_restarts_lag_and_outages_lose_and_repeat_nothing(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(collector, "RECORDS_AT_A_TIME", 20)
    rig.runs, draw, known = workload(3, 40, 7000), random.Random(3), T - 1
    rig.start(T - 1)
    for step, now in enumerate(range(T + 1500, T + 20_000, 1500)):
        known = known if 2 <= step < 5 else now  # For over an hour, nothing new reaches slurmdbd.
        rig.sends_left, beats = draw.choice([-1, 2, 3]) if step < 9 else -1, len(rig.beats)
        try:
            rig.poll(now, lag_s=now - known, complaint="sacct: error: Connection refused" if step in (1, 6) else None)
        except (Killed, Unanswered):
            assert len(rig.beats) == beats
            rig.start(now)
    assert essence(rig.sent) == essence(records(tmp_path, parsable(rows_at(rig.runs, 2**33))))
    assert len(rig.memory) < 10


def test_the_past_comes_in_order_a_day_at_a_time_and_what_began_before_it_is_marked(rig):
    day = 86_400
    rig.runs = [run(1, T - day, T - 100, T + day), run(2, T + 5, T + 9, T + 2 * day + 5, "FAILED"), run(3, 0, 1, T - 1)]
    rig.start(T + 3 * day, history_s=3 * day)
    rig.poll(T + 3 * day)
    assert rig.beats == [T + day, T + 2 * day, T + 3 * day]
    assert [row["time"] for row in rig.sent] == sorted(row["time"] for row in rig.sent)
    assert pick(rig.sent, "task", "job", "type", "time", "before_trace") == [
        ("1", "submit", T, True),
        ("1", "schedule", T, True),
        ("2", "submit", T + 5, None),
        ("2", "schedule", T + 9, None),
        ("1", "finish", T + day, None),
        ("2", "fail", T + 2 * day + 5, None),
    ]
    assert pick(rig.sent, "job", "cluster", "labels")[0] == ("hpc", {"account": "physics", "partition": "main"})


def test_a_job_that_slurm_drops_without_a_trace_is_forgotten(rig):
    rig.runs = [run(1, T, None, None)]
    rig.start(T)
    rig.poll(T + 30)
    assert len(rig.memory) == 3
    rig.runs = []
    rig.poll(T + 60)
    assert list(rig.memory) == ["cursor"]


def test_names_and_options_stay_text(rig):
    name = f"$(id)|x\n9|9|eve|a|b|c|1|FAILED|1:0|{T}|{T}|{T}|n1|1||||||x"
    rig.runs = [run(1, T, T, T + 1, name=name)]
    rig.start(T, partitions=("a; b", "--help"))
    rig.poll(T + 30)
    assert set(pick(rig.sent, "task", "job", "program")) == {("1", "$(id)|x")}
    assert "--partition=a; b,--help" in rig.calls("sacct")[0]


def test_sampled_windows_and_the_last_one_cover_a_run_once_across_a_restart(rig):
    rig.runs = [run(1, T, T, T + 700)]
    for now in (T + 200, T + 300, T + 400, T + 600, T + 800):
        rig.start(T, sample_every_s=300)
        rig.poll(now, rss=now - T)
    assert pick(rig.sent, "usage", "start", "time", "cpu_avg", "memory_peak", "cut_short") == [
        (T, T + 300, 1, 300, None),
        (T + 300, T + 600, 1, 600, None),
        (T + 600, T + 700, 1, 500 * 2**20, True),
    ]


def test_sstat_is_asked_of_few_jobs_at_a_time_and_no_more_of_those_that_it_refuses(rig, monkeypatch):
    monkeypatch.setattr(sampling, "JOBS_PER_POLL", 2)
    monkeypatch.setattr(sampling.getpass, "getuser", lambda: "ana")
    rig.runs, rig.private = [run(job, T, T + job, None, user="bo" if job % 2 else "ana") for job in range(1, 7)], ["bo"]
    rig.start(T, sample_every_s=300)
    for now in (T + 400, T + 430, T + 460):
        rig.poll(now)
    assert [call[-1] for call in rig.calls("sstat")] == ["--jobs=1,2", "--jobs=4,6"]


def test_a_missing_sacct_and_accounting_that_is_off_are_said_plainly(rig, monkeypatch, tmp_path):
    rig.set(T, complaint="sacct: error: Connection refused")
    check()
    rig.set(T, complaint="Slurm accounting storage is disabled")
    with pytest.raises(ForeshockError, match="accounting is off"):
        check()
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    with pytest.raises(ForeshockError, match="sacct is not on the PATH"):
        check()
