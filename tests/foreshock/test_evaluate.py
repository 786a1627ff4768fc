"""The measures on cases worked by hand, the command on small traces, and the view in real PostgreSQL."""

import json
import math
import re
from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from foreshock.cli import app
from foreshock.evaluation import evaluate, leaks, measures, output, paper, risks
from foreshock.evaluation.killers import Tasks, killers
from foreshock.evaluation.recording import record
from foreshock.evaluation.runs import job_runs, task_runs
from foreshock.evaluation.spells import rule_spells
from foreshock.evaluation.usage_alone import killers_from_usage
from models.file import Model
from models.risk import RiskModel
from records.codes import EventType
from records.errors import ForeshockError
from records.policy import Policy
from records.schema import AFTER_TRACE_US, MINUTE_US
from replay.simulator import simulate
from replay.trace import open_trace
from storage.database import Database
from tests.bypass import Bypass
from tests.story import EPOCH_US, Story

START, FAIL, FINISH, LOST, KILL = (EventType[name] for name in ("SCHEDULE", "FAIL", "FINISH", "LOST", "KILL"))
NAN = math.nan


def events(*rows):
    """Takes (minute, job, task, type), and a start's risk after them."""
    told = pd.DataFrame([(*row, NAN)[:5] for row in rows], columns=["minute", "job", "task", "type", "risk"])
    times = {"time_us": told["minute"] * MINUTE_US, "before_trace": told["minute"] == 0, "seq": told.index}
    return told.assign(**times, knn_risk=0.0, cpu_request=2.0, program=1)


def test_ranking_and_calibration():
    failed, risk = pd.Series([True, False, True, False, True]), pd.Series([0.9, 0.8, 0.5, 0.3, 0.2])
    assert measures.ranking(failed, risk, True) == pytest.approx(
        {
            **{"flagged": 3, "precision": 2 / 3, "recall": 2 / 3, "f1": 2 / 3},
            "average_precision": (1 + 2 / 3 + 3 / 5) / 3,
            "brier": (0.01 + 0.64 + 0.25 + 0.09 + 0.64) / 5,
        }
    )
    bins = measures.reliability(failed, risk)
    assert bins.index.tolist() == ["0.2 to 0.5", "0.5 to 0.8", "0.8 to 0.95"]
    assert bins.to_numpy() == pytest.approx(np.array([[2, 0.25, 0.5], [1, 0.5, 1], [2, 0.85, 0.5]]))
    nothing = measures.ranking(pd.Series([False]), pd.Series([0.1]), True)
    assert all(math.isnan(nothing[name]) for name in ("precision", "recall", "f1", "average_precision"))


def test_only_runs_with_a_start_and_an_end_are_scored_and_rules_know_only_the_past():
    told = events(
        (0, 1, 1, START, 0.1),  # before the trace
        (1, 1, 1, FAIL),
        (2, 1, 1, START, 0.7),
        (3, 1, 2, START, 0.2),  # superseded
        (4, 1, 1, LOST),
        (5, 1, 2, START),
        (6, 1, 2, FINISH),
        (7, 1, 1, START, 0.9),  # still running
    )
    runs = task_runs(told, 0)
    assert runs[["minute", "failed", "repeat", "own_failures", "job_ratio", "risk", "covered"]].values.tolist() == [
        [2, True, True, 1, 1 / 3, 0.7, True],
        [5, False, False, 0, 2 / 5, 0, False],
    ]
    assert task_runs(told, 5 * MINUTE_US)["job_ratio"].tolist() == [2 / 5]


def test_a_programs_recent_failures_fade():
    ends = [FAIL, FINISH, KILL]
    told = events(*((2 * job + 1 + end, job, 0, ends[job] if end else START) for job in range(3) for end in (0, 1)))
    assert job_runs(told, 0)["program_failures"].tolist() == pytest.approx([0, 1, 0.7 / 1.7])
    assert job_runs(told, 0)["repeat"].tolist() == [False, True, True]
    assert not job_runs(told.assign(program=0), 0)[["program_failures", "repeat"]].any(axis=None)


def test_warning_time_runs_from_the_first_risk_over_the_threshold():
    starts = [(1, 1, task, START, risk) for task, risk in enumerate([0.6, 0.1, 0.1, 0.1, 0.9])]
    told = events(*starts, (21, 1, 0, FAIL), (21, 1, 1, FAIL), (21, 1, 2, FAIL), (21, 1, 3, FINISH), (22, 1, 4, FAIL))
    told.loc[9, "time_us"] = AFTER_TRACE_US
    scores = [(0, 11, 0.9), (1, 5, 0.4), (1, 17, 0.5), (1, 19, 0.9), (2, 21, 0.9), (3, 9, 0.9)]
    later = pd.DataFrame([(run, at * MINUTE_US, risk) for run, at, risk in scores], columns=["run", "time_us", "risk"])
    runs = task_runs(told, 0)
    assert risks.warning_time(runs, risks.first_warnings(runs, later)) == pytest.approx(
        {"precision": 3 / 4, "recall": 3 / 4, "median_minutes": 12, "mean_minutes": 12, "recall_5_minutes_ahead": 1 / 3}
    )


def test_killers():
    loop = [(1, START), (2, FAIL), (3, START), (5, FAIL), (6, START), (13, FAIL)]
    others = [(1, 1, 2, START), (2, 1, 2, FAIL), (3, 1, 2, START), (4, 1, 2, FAIL), (1, 1, 3, START), (1, 1, 4, START)]
    told = events(*((minute, 1, 1, event) for minute, event in loop), *others)
    flags = pd.DataFrame({"task": [1, 1], "time_us": [3 * MINUTE_US, 6 * MINUTE_US]})
    judged = Tasks.since(told, 0, 3).compare({"ours": flags})["flags"].astype(float)
    assert judged.columns.tolist() == ["flagged", "accuracy", "precision", "recall", "lead_minutes", "saved"]
    assert judged.loc["ours"].tolist() == pytest.approx([1, 1, 1, 1, 10, 9 / 10])
    assert judged.loc["rule: 2nd failure"].tolist() == pytest.approx([2, 3 / 4, 1 / 2, 1, 8, 7 / 10])
    assert judged.loc["flag nothing"].tolist() == pytest.approx([0, 3 / 4, NAN, 0, NAN, 0], nan_ok=True)
    assert Tasks.since(told, 3 * MINUTE_US, 3).wasted.empty


def test_a_flag_from_before_the_scored_period_has_a_row_of_its_own():
    told = events(*((minute, 1, 1, FAIL if minute % 2 else START) for minute in range(2, 12)))
    flags = pd.DataFrame({"task": [1, 2, 1], "time_us": np.array([4, 4, 8]) * MINUTE_US})
    recording = SimpleNamespace(lifecycle=told, flags=flags, from_us=6 * MINUTE_US, policy=Policy(killer_failures=3))
    judged = killers(recording).tables["flags"]
    assert judged.loc["Foreshock", "flagged"] == 0
    assert judged.loc["Foreshock, with earlier flags"].tolist() == [1, 1, 1, 1, 5, 1]


@pytest.mark.parametrize(("later_killers_cpu", "recall"), [(0.1, 1), (0.9, 0)])
def test_usage_alone_learns_from_the_first_half_only(later_killers_cpu, recall):
    """Even tasks are killers. At first those are the ones that use little CPU."""
    steps = [(1 + 100 * (task >= 20) + minute, task) for task in range(40) for minute in range(10)]
    told = events(*((minute, 1, task, START if task % 2 else FAIL) for minute, task in steps))
    killers_cpu = np.where(told["task"] < 20, 0.1, later_killers_cpu)
    cpu = np.where(told["task"] % 2, 1 - killers_cpu, killers_cpu)
    usage = dict.fromkeys(("cpu_peak", "memory_avg", "memory_peak", "memory_ratio"), 1.0)
    series = told.assign(**usage, cpu_avg=cpu, start_us=told["time_us"] - MINUTE_US, alloc_set=False)
    period = {"from_us": 0, "until_us": 110 * MINUTE_US}
    found = killers_from_usage(
        SimpleNamespace(lifecycle=told, series=series, flags=told[:0], policy=Policy(), **period)
    )
    assert found.tables["tasks"].loc["all"].tolist() == [20, 10, 100]
    assert found.tables["flags"].loc["usage values", ["flagged", "recall"]].tolist() == [10, recall]


def test_leaks():
    hits = pd.DataFrame([(1, 10), (2, 10), (1, 40), (3, 50), (1, 200)], columns=["job", "time_us"]) * [1, MINUTE_US]
    spells = rule_spells(hits, "job", 30 * MINUTE_US)
    assert (spells[["opened_us", "closed_us"]] / MINUTE_US).values.tolist() == [
        [10, 70],
        [200, 230],
        [10, 40],
        [50, 80],
    ]
    rows = [(1, 5, 25, 25), (1, 190, 214, 214), (3, 20, 60, NAN), (4, 0, 90, 90)]
    truth = pd.DataFrame(rows, columns=["job", "onset_us", "end_us", "failure_us"]) * [1, *[MINUTE_US] * 3]
    assert leaks.judge(spells, truth, 0) == pytest.approx(
        {"leak_failures": 3, "announced": 1 / 3, "alerts": 4, "true": 3 / 4, "borne_out": 2 / 4}
    )


def test_three_classes():
    actual = paper.verdicts(np.array([FINISH, FAIL, LOST, KILL, START]))
    found = paper.three_classes(actual, np.array([0, 1, 2, 1, 1])).astype(float)
    assert found.loc["fail"].tolist()[:4] == pytest.approx([1 / 3, 1 / 2, 2 / 5, 2])
    assert found.loc["all", "accuracy"] == pytest.approx(2 / 5)


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    simulate(folder := tmp_path_factory.mktemp("traces") / "<b>sim", 300, 4, 101)
    return folder


def run(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False).stdout


def test_a_simulated_trace_is_scored_as_its_truth_says_and_labelled(simulated, tmp_path):
    found = json.loads(run(simulated, "--no-learn", "--json", "--after", "1h", "--out", tmp_path / "page.html"))
    truth = pd.read_parquet(simulated / "truth" / "runs.parquet")
    truth = truth[(truth["start_time"] >= 3600e6) & truth["outcome"].notna() & (truth["behaviour"] != "alloc_set")]
    counts = found["sections"]["task_starts"]["runs"]["all"]
    assert (counts["runs"], counts["failed"]) == (len(truth), truth["outcome"].isin(["fail", "lost"]).sum())
    assert counts["coverage"] == 1
    failures = pd.read_parquet(simulated / "truth" / "leaks.parquet")["failure_time"]
    assert found["sections"]["leaks"]["alerts"]["Foreshock"]["leak_failures"] == (failures >= 3600e6).sum() > 0
    assert found["sections"]["leaks"]["alerts"]["Foreshock"]["true"] > 0
    assert len(found["sections"]["forecasts"]["errors"]) == 8 + 1
    assert found["simulated"] and not any(section["in_sample"] for section in found["sections"].values())
    page = (tmp_path / "page.html").read_text()
    assert "<b>sim" not in page
    titles = re.findall(r'<figure [^>]*aria-label="(.*?)"', page)
    assert len(titles) >= 8 and all(title.endswith("(simulated)") for title in titles)


def test_the_knn_alone_is_the_steps_own_and_no_score_uses_the_future(simulated):
    trace = open_trace(simulated)
    whole, cut = (
        record(simulated, trace, Model.starter(), Policy(), False, 0, until_us).task_events.query(f"type == {START}")
        for until_us in (None, trace.zero_us + 120 * MINUTE_US)
    )
    assert 0 < len(cut) < len(whole)
    pd.testing.assert_frame_equal(cut[["risk", "knn_risk"]], whole[["risk", "knn_risk"]][: len(cut)])
    assert set(whole["knn_outcome"][whole["knn_risk"] > 0.5]) == {1}
    assert 1 not in set(whole["knn_outcome"][whole["knn_risk"] < 1 / 3])


def test_the_papers_protocol_stands_beside_the_honest_one(simulated):
    text = run(simulated, "--no-learn", "--protocol", "paper")
    assert re.findall(r"^([A-Z ]+?) +precision", text, re.MULTILINE) == [
        *("PUBLISHED", "RECIPE ON TRUE INPUTS", "RECIPE IN THE NATURAL MIX", "RECIPE ON FORECAST INPUTS", "HONEST")
    ]
    assert "(simulated)" in text


def write(folder, name, lines):
    (folder / name).mkdir()
    (folder / name / "part-00000-of-00500.csv").write_text("\n".join(lines) + "\n")


def test_forecast_errors_and_the_bound(tmp_path):
    """The untrained model repeats the last value. CPU rises by 0.01 a window, and the 18th window's memory is high."""
    rows = [(600 + 300 * n, 0.01 * n, 0.9 if n == 17 else 0.25) for n in (*range(19), 21)]
    lines = [f"{s}000000,{s + 300}000000,7,0,5,{cpu},0.2,0.5,0,0,{peak},0,0,0.5,0,,,1,0" for s, cpu, peak in rows]
    write(tmp_path, "task_usage", lines)
    found = {section.name: section for section in evaluate(tmp_path, Model(), Policy(), learn=False).sections}
    errors, bound = (found["forecasts"].tables[name] for name in ("errors", "memory_bound"))
    assert errors.loc["cpu_avg"].tolist() == pytest.approx([9, 0.01, 0.01, 1], rel=1e-5)
    assert errors.loc["memory_peak", "last_value_error"] == pytest.approx(2 * 0.65 / 9)
    assert bound.loc["rule: last peak"].tolist() == pytest.approx([4, 2 / 4, 1 / 2.3])
    assert "cpi, mai, which the trace lacks" in found["forecasts"].notes[1]
    assert not found["task_starts"].tables and not found["killers"].tables


@pytest.fixture
def early_2011(tmp_path):
    story = [(700, 1), (800, 3), (60_000, 1), (60_100, 4)]
    write(tmp_path, "task_events", [f"{s}000000,,7,0,5,{event},ana,0,0,0.1,0.1,0,0" for s, event in story])
    return tmp_path


def test_it_says_what_is_missing_and_what_the_starter_has_seen(early_2011):
    text = " ".join(run(early_2011).split())
    assert text.count("In-sample") == 1 and "simulated data" not in text
    assert "Not measured: no job both starts and ends" in text and "Not measured: the trace has no usage" in text
    assert "In-sample" not in run(early_2011, "--after", "50712")
    assert "Not measured: the recipe" in run(early_2011, "--protocol", "paper")
    other = evaluate(early_2011, Model(), Policy(), until="900")
    assert "In-sample" not in output.as_text(other)
    assert other.sections[0].tables["runs"].loc["all", "runs"] == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--after", "2h", "--until", "1h"], "must be earlier than --until"),
        (["--after", "9d"], "past the last record"),
        (["--until", "1"], "no job, task or usage records before --until"),
        (["--after", "soon"], "is not a time"),
        (["--out", "nowhere/page.html"], "a folder that exists"),
        (["--out", "scores.json"], "must end in .html"),
    ],
)
def test_bad_options_name_their_cause(early_2011, options, cause):
    with pytest.raises(ForeshockError, match=cause):
        run(early_2011, *options)


def test_the_view_counts_by_the_day_of_the_start_and_reads_only_the_days_asked_for(database_url, monkeypatch):
    def by_class(_, rows):
        return (rows["scheduling_class"] / 4).astype(np.float32), np.zeros(len(rows), np.int8)

    monkeypatch.setattr(RiskModel, "predict", by_class)
    story = Story().start(9, scheduling_class=3, before_trace=True).wait(1).fail()
    story.start(0).wait(1).fail().wait(1).start(0).wait(1).finish()
    story.about(job="calm").start(1, scheduling_class=1).wait(1).start(1).start(2)  # superseded, lost later, and no end
    story.job(START, "a", program="p", scheduling_class=1).wait(1).job(FAIL, program="p").wait(1)
    story.job(START, "b", program="p", scheduling_class=2).wait(hours=48).job(FAIL, program="p")
    story.event(LOST, 1, job="calm").wait(1).start(3).wait(1).finish()
    stored = Bypass(Database(database_url), "prod", model=Model())
    stored.publish(story.table(), EPOCH_US)
    stored.finish()

    first = date(1970, 1, 1) + timedelta(microseconds=EPOCH_US)
    rows = stored.view("prediction_quality").set_index(["scope", "day"]).sort_index()
    assert set(rows.pop("model")) == {Model().name}
    assert rows.index.tolist() == [("job", first), ("task", first), ("task", first + timedelta(2))]
    expected = {
        **{"scored": [2, 5, 1], "ended": [2, 3, 1], "failed": [2, 2, 0], "flagged": [1, 2, 0], "hits": [1, 1, 0]},
        **{"precision": [1, 1 / 2, NAN], "recall": [1 / 2, 1 / 2, NAN], "failure_rate": [1, 2 / 3, 0]},
        **{"mean_risk": [3 / 8, 7 / 12, 1 / 4], "brier": [13 / 32, 19 / 48, 1 / 16]},
        **{"rule_flagged": [1, 1, 0], "rule_hits": [1, 0, 0]},
        **{"rule_precision": [1, 0, NAN], "rule_recall": [1 / 2, 0, NAN]},
    }
    assert rows.astype(float).to_dict("list") == {name: pytest.approx(v, nan_ok=True) for name, v in expected.items()}
    with stored.database.connect() as connection:
        query = f"EXPLAIN ANALYZE SELECT * FROM prediction_quality WHERE day = '{first + timedelta(2)}'"
        plan = [line for (line,) in connection.execute(query)]
    earlier = [line for line in plan if re.search(rf" on task_events_\w+_{first:%Y%m%d} ", line)]
    assert earlier and all("never executed" in line for line in earlier)
