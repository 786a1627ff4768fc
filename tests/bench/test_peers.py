"""The peers' per-record join must keep giving what the step gives, or the benchmark compares different jobs."""

from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa

from bench.peers.agreement import shares
from bench.peers.join import follow
from bench.peers.results import results
from bench.peers.scoring import score
from bench.peers.state import Family
from bench.peers.topic import convert
from foreshock.offline import Replay
from models.file import Model
from models.forecast import Forecast
from records.codes import EventType, Kind
from records.public import PublicRecord
from records.results import DERIVED
from records.schema import RECORD, concat
from replay.intake.decoding import decode
from replay.simulator import simulate
from replay.trace import open_trace, read
from tests.story import Story, merged

CHECKPOINT_RECORDS = 1000


class Highest:
    """Reads all of a history as the LSTM does, and spares loading TensorFlow."""

    def predict(self, history):
        highest = np.fmax.reduce(history, axis=1)
        return Forecast(highest, highest[:, 3].copy())


def failing_jobs():
    """One owner's jobs fail one after another, which the simulator has too little of."""
    story = Story()
    for number in range(40):
        story.job(EventType.SCHEDULE, f"job-{number}", program=f"program-{number // 2}").wait(1)
        story.crash(2, "0").job(EventType.FAIL).wait(minutes=10)
    return story.table()


def by_the_peers(lines, model):
    """Their state goes through its store at every checkpoint."""
    stores, found = {}, []
    for first in range(0, len(lines), CHECKPOINT_RECORDS):
        families, batch = {}, []
        for seq, line in enumerate(lines[first : first + CHECKPOINT_RECORDS].to_pylist(), first):
            if (key := line["key"]) not in families:
                families[key] = Family(stores.setdefault(key, {}).get)
            batch.append(follow(msgspec.json.decode(line["value"], type=PublicRecord), seq, families[key]))
        found += results(batch, score(model, batch))
        for key, family in families.items():
            stores[key].update(family.changes())
    return merged(found)


def test_the_per_record_join_agrees_with_the_step(tmp_path):
    simulate(tmp_path / "trace", tasks=150, hours=3)
    with read(open_trace(tmp_path / "trace")) as ordered:
        lines = concat([*convert([*ordered.batches(), failing_jobs()])])
    model = replace(Model.starter(), forecaster=Highest())
    decoded = decode(lines["value"].to_pylist(), 2e9).sort_by("row")
    records = decoded.select([name for name in decoded.column_names if name in RECORD.names])
    expected, found = merged([*Replay(model).run([records])]), by_the_peers(lines, model)

    assert len(expected.meetings) > 500
    assert found.meetings.sort_by("event") == expected.meetings.sort_by("event")
    ours, theirs = (pa.table(side.records).sort_by("seq").to_pandas() for side in (expected, found))
    assert set(ours["kind"]) == {Kind.TASK, Kind.JOB, Kind.USAGE, Kind.MACHINE}
    names = ["kind", "time_us", *(name for name in DERIVED.names if name != "memory_ratio")]
    # A window that is cut short repeats its run's last risk, which may be from a rescore, and the peers make none.
    ours.loc[ours["cut_short"].notna(), "risk"] = theirs.loc[theirs["cut_short"].notna(), "risk"] = np.nan
    ours.loc[ours["kind"] == Kind.JOB, ["run", "knn_outcome"]] = np.nan  # not stored
    agreed = dict(shares(ours[names], theirs[names]))
    assert agreed["join"] == agreed["forecasts"] == 1
    assert agreed["risk"] > 0.998
    assert agreed["KNN outcome"] > 0.995
