"""The features of every task start, with how its run ended. The step makes them again from the stored records."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foreshock.offline import Replay
from models import features
from models.file import Model
from models.forecast import Forecast, Forecaster
from models.risk import RiskModel
from records.codes import ENDS, FAILURES, EventType, Kind
from records.policy import Policy, Rule
from records.schema import AFTER_TRACE_US
from storage.rows import TIMESTAMP

FEATURES = [name for name in features.names(features.RUN) if not name.startswith("usage.")]
"""A run has no usage when it starts."""

_IDS = [("job", pa.string()), ("task", pa.string()), ("machine", pa.string())]
_START = [*_IDS, ("started_at", TIMESTAMP), ("before_trace", pa.bool_()), *((name, pa.float32()) for name in FEATURES)]
_SPOOLED = pa.schema([("run", pa.int64()), *_START])
SCHEMA = pa.schema(
    [("cluster", pa.string()), *_START, ("ended_at", TIMESTAMP), ("outcome", pa.string()), ("failed", pa.bool_())]
)

_END = np.dtype([("time_us", np.int64), ("type", np.int8)])
_MUTED = Policy(rules=(Rule(mute=("failure_risk",)),))


@dataclass(frozen=True, eq=False)
class _Witness(RiskModel):
    """Takes the risk model's place and keeps what it is shown.

    The risk that it gives a row is the row's number. These count from 1, so that no floor on risks changes one.
    """

    shown: list[np.ndarray] = field(default_factory=list)

    def predict(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        numbers = np.arange(1, len(rows) + 1) + sum(map(len, self.shown))
        self.shown.append(features.matrix(rows).copy())
        return numbers.astype(np.float32), np.zeros(len(rows), np.int8)

    def take(self, risk: np.ndarray) -> np.ndarray:
        """Returns the rows that were given these risks, and forgets all."""
        shown = np.concatenate(self.shown or [features.matrix(np.empty(0, features.RUN))])
        self.shown.clear()
        return shown[risk.astype(np.int64) - 1]


class _NoForecast(Forecaster):
    """No feature of a start depends on a forecast, so TensorFlow need not be loaded."""

    def predict(self, history: np.ndarray) -> Forecast:
        return Forecast(np.zeros_like(history[:, -1]), np.zeros(len(history), np.float32))


def labelled_starts(cluster: str, records: Iterable[pa.Table], scratch: Path) -> Iterator[pa.RecordBatch]:
    """Yields rows of SCHEMA in the order of `records`. Starts wait for their ends in files under `scratch`."""
    starts_path, ends_path = scratch / "starts", scratch / "ends"
    witness, count = _Witness(), 0
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_stream(str(starts_path), _SPOOLED, options=options) as starts, ends_path.open("wb") as ends_file:
        for results in Replay(Model(runs=witness, forecaster=_NoForecast.untrained()), _MUTED).run(records):
            events = results.records.filter(pc.field("kind") == int(Kind.TASK))
            starts.write_table(_starts(events, witness))
            count += results.records.num_rows
            ends_file.truncate((count + 1) * _END.itemsize)
            _note_ends(events, np.memmap(ends_path, _END, "r+"))
    with pa.OSFile(str(starts_path)) as file:
        for batch in pa.ipc.open_stream(file):
            ends = np.memmap(ends_path, _END, "r")[batch["run"].to_numpy()]
            yield pa.record_batch([pa.repeat(cluster, len(batch)), *batch.columns[1:], *_labels(ends)], schema=SCHEMA)


def _starts(events: pa.Table, witness: _Witness) -> pa.Table:
    starts = events.filter(pc.field("type") == int(EventType.SCHEDULE))
    values = dict(zip(features.names(features.RUN), witness.take(starts["risk"].to_numpy()).T, strict=True))
    columns = [
        *starts.select(["seq", "job", "task", "machine"]).columns,
        starts["time_us"].cast(TIMESTAMP),
        starts["before_trace"].fill_null(False),
        *(pa.array(values[name], from_pandas=True) for name in FEATURES),
    ]
    return pa.table(columns, schema=_SPOOLED)


def _note_ends(events: pa.Table, ends_by_run: np.ndarray) -> None:
    ends = events.filter(pc.field("type").isin(list(map(int, ENDS))) & pc.field("run").is_valid())
    for name in ("time_us", "type"):
        ends_by_run[name][ends["run"].to_numpy()] = ends[name].to_numpy()


def _labels(ends: np.ndarray) -> list[pa.Array]:
    unknown = ~np.isin(ends["type"], ENDS)
    return [
        pa.array(ends["time_us"], TIMESTAMP, mask=unknown | (ends["time_us"] == AFTER_TRACE_US)),
        pa.array([code.name.lower() for code in EventType]).take(pa.array(ends["type"], mask=unknown)),
        pa.array(np.isin(ends["type"], FAILURES), mask=unknown),
    ]
