"""What the step makes of Slurm's jobs."""

import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from foreshock.offline import Replay
from models.file import Model
from records.codes import ENDS, EventType, Kind
from records.schema import SECOND_US
from tests.slurm.scripts import START_S, table, workload
from tests.slurm.stand_in import parsable, rows_at, run
from tests.story import merged


def play(folder, runs, now=2**33):
    replay = Replay(Model.starter())
    results = [*replay.run([table(folder, parsable(rows_at(runs, now)))])]
    return merged([*results, replay.tick(replay.clock_us + 3600 * SECOND_US)])


def risks(results, until_s=2**33):
    rows = results.records.select(["kind", "job", "task", "time_us", "risk"]).to_pylist()
    return [row for row in rows if row["risk"] is not None and row["time_us"] <= until_s * SECOND_US]


def test_an_earlier_export_gives_the_same_predictions_up_to_its_time(tmp_path):
    runs = [each | {"eligible": each["submit"]} for each in workload(2, 80, 6000)]
    whole = play(tmp_path, runs)
    for now in (START_S + 2500, START_S + 5000):
        assert risks(play(tmp_path, runs, now)) == risks(whole, now) != []


@pytest.mark.parametrize(("jobs", "name"), [(12, "sim"), (300, "sweep-{}")])
def test_a_user_whose_jobs_die_at_once_gets_one_alert(tmp_path, jobs, name):
    fine = [run(job, START_S, START_S + job, START_S + job + 50, name=name.format(job)) for job in range(500)]
    at = START_S + 1000
    doomed = [run(job, at, at + job, at + job, "FAILED", name=name.format(job)) for job in range(500, 500 + jobs)]
    alerts = play(tmp_path, fine + doomed).alerts
    assert [(alert.subject, alert.change) for alert in alerts] == [("ana", "opened"), ("ana", "resolved")]
    assert "(last: FAILED, exit code 1)" in alerts[0].summary


def test_a_name_that_has_been_fine_is_not_blamed_for_its_users_other_jobs(tmp_path):
    doomed = [run(job, START_S, START_S + job, START_S + job, "FAILED", name=f"try{job}") for job in range(100, 200)]
    at = START_S + 300
    runs = [run(1, START_S, START_S, START_S + 5), *doomed, run(2, at, at, None), run(3, at, at, None, name="new")]
    last = {row["job"]: row["risk"] for row in risks(play(tmp_path, runs)) if row["kind"] == Kind.TASK}
    assert last["2"] < 0.5 < 0.9 < last["3"]


def test_three_real_days(traces):
    results = merged([*Replay(Model.starter(), learn=True).run_trace(traces / "slurm" / "three-days.txt")])
    records = results.records.select(["kind", "type", "job", "owner", "time_us", "risk"]).to_pandas()
    assert [(alert.kind, alert.subject_type, alert.change) for alert in results.alerts] == [
        ("failure_risk", "owner", change) for change in ("opened", "resolved")
    ]
    for kind in (Kind.TASK, Kind.JOB):
        events = records[records.kind == kind]
        starts, ends = events[events.type == EventType.SCHEDULE], events[events.type.isin(ENDS)]
        counts = {EventType(code).name: count for code, count in ends.type.value_counts().items()}
        assert counts == {"FINISH": 10_134, "FAIL": 1_007 + 9, "KILL": 468, "EVICT": 86}
        assert len(starts) == 11_704 - 419
        ends = ends[ends.job.isin(starts.job)].assign(failed=ends.type == EventType.FAIL)
        before = ends[["time_us", "owner", "failed"]]
        third = pd.merge_asof(starts, before, on="time_us", by="owner", allow_exact_matches=False)[
            2 * len(starts) // 3 :
        ]
        failed = third.job.isin(ends.job[ends.failed])
        rule = average_precision_score(failed, third.failed.eq(True))
        assert average_precision_score(failed, third.risk) >= rule == pytest.approx(0.958, abs=0.001)
