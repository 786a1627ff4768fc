"""Polls Slurm's accounting, and publishes what has happened since the last poll."""

import logging
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import msgspec
import pyarrow as pa

from records.public import PublicRecord
from records.schema import SECOND_US, to_datetime
from replay.collectors import metrics
from replay.collectors.outlet import Outlet
from replay.collectors.slurm import news
from replay.collectors.slurm.commands import Scope, Unanswered, jobs_during, jobs_named
from replay.collectors.slurm.memory import Memory
from replay.collectors.slurm.sampling import Sampler
from replay.duck import connect
from replay.formats.slurm.runs import ENDED

log = logging.getLogger(__name__)

DAY_S = 86_400
"""The past is asked for a day at a time, which also keeps intake from doubting a jump of the clock."""
SETTLE_S = 8
"""The last seconds are left to the next poll: the controller writes to slurmdbd about every five."""
LOOK_AHEAD_S = 3600
"""sacct hides a job until it is eligible. Of the past, this shows most jobs in time for their submit."""
RECORDS_AT_A_TIME = 20_000

_decode = msgspec.json.Decoder(PublicRecord).decode


class Collector:
    """`history_s` is how far back a cluster begins that has not been watched before."""

    def __init__(self, outlet: Outlet, scope: Scope, history_s: float, sample_every_s: float, now_s: float) -> None:
        self._outlet, self._scope = outlet, scope
        self._memory = Memory(outlet.memory, int(now_s - history_s) - SETTLE_S)
        self._sampler = Sampler(outlet.cluster, sample_every_s)

    def run(self, interval_s: float) -> None:
        """Never returns. While sacct fails there is no heartbeat, and afterwards nothing is missing."""
        trouble = None
        behind = time.time() - self._memory.cursor.until_s > LOOK_AHEAD_S
        if behind:
            log.info("Loading the jobs since %s.", to_datetime(self._memory.cursor.until_s * SECOND_US))
        while True:
            began_s = time.monotonic()
            try:
                self.catch_up(time.time())
            except Unanswered as error:
                metrics.ERRORS.inc()
                if str(error) != trouble:
                    log.warning("%s. Trying again every %g s.", error, interval_s)
                trouble = str(error)
            else:
                if trouble or behind:
                    log.info("Up to date with Slurm's accounting.")
                trouble, behind = None, False
            time.sleep(max(began_s + interval_s - time.monotonic(), interval_s / 2))

    def catch_up(self, now_s: float) -> None:
        """Returns once all is sent that sacct shows up to a moment before `now_s`. Raises Unanswered."""
        present_s = int(now_s) - SETTLE_S
        while (reached_s := self._memory.cursor.until_s) < present_s:
            until_s = min(reached_s + DAY_S, present_s)
            with TemporaryDirectory(prefix="foreshock-") as spill, connect(Path(spill)) as duck:
                self._look(duck, until_s, int(now_s))
                self._send(news.news(duck, self._outlet.cluster, self._memory.cursor, until_s))
                self._memory.reach(until_s)
                windows = self._sampler.sample(duck, self._memory) if until_s == present_s else []
            self._outlet.send(windows, self._memory.take_changes())
            self._outlet.beat(until_s)

    def _look(self, duck: duckdb.DuckDBPyConnection, until_s: int, now_s: int) -> None:
        cursor, sent = self._memory.cursor, self._memory.table()
        rows = jobs_during(self._scope, cursor.from_s, min(until_s + LOOK_AHEAD_S, now_s))
        news.load(duck, rows, sent)
        if doubtful := news.doubtful_jobs(duck, until_s):
            news.load(duck, pa.concat_tables([rows, *jobs_named(doubtful, cursor.since_s, now_s)]), sent)
            for subject in news.vanished(duck, doubtful):
                self._memory.forget(subject)

    def _send(self, found: pa.Table) -> None:
        while len(found):
            # A window is remembered through the end that follows it, so the two go together.
            count = RECORDS_AT_A_TIME + (not found["is_event"][:RECORDS_AT_A_TIME][-1].as_py())
            some, found = found[:count], found[count:]
            events = some.filter(some["is_event"]).select(["subject", "stage", "end_us"])
            for subject, stage, end_us in zip(*events.to_pydict().values(), strict=True):
                self._memory.note(subject, stage=stage, **({"end_us": end_us} if stage == ENDED else {}))
            self._outlet.send([*map(_decode, some["message"].to_pylist())], self._memory.take_changes())
