"""The step on a real storm, whose right answers were counted from the raw files."""

import pyarrow.compute as pc

from foreshock.offline import Replay
from models.file import Model
from records.codes import EventType, Kind
from records.schema import MINUTE_US
from tests.story import merged

STORM_JOB = "6336594489"


def test_the_storm_has_the_right_runs_and_one_early_alert(traces):
    results = merged(list(Replay(Model.starter()).run_trace(traces / "google-2011" / "storm")))
    events = results.records.filter(pc.field("kind") == int(Kind.TASK))
    counts = events.filter(pc.field("run").is_valid())["type"].value_counts().to_pylist()
    assert {EventType(row["values"]).name: row["counts"] for row in counts} == {
        "SCHEDULE": 384_941,
        "FINISH": 53_597,
        "EVICT": 1_899,
        "KILL": 41_251,
        "FAIL": 258_162,
    }
    assert len(events) - events["risk"].null_count == 384_941
    failures = events.filter((pc.field("job") == STORM_JOB) & (pc.field("type") == int(EventType.FAIL)))
    (alert,) = (alert for alert in results.alerts if alert.job == STORM_JOB and alert.change == "opened")
    assert alert.kind == "crash_loop"
    assert alert.time_us - failures["time_us"][0].as_py() < 5 * MINUTE_US
