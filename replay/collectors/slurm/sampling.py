"""Measures running jobs with sstat. That asks the controller and each job's nodes, so it is done sparingly."""

import getpass
import logging
import shutil

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from records.public import Usage
from records.schema import SECOND_US
from replay.collectors import metrics
from replay.collectors.slurm.commands import Unanswered, call
from replay.collectors.slurm.memory import Memory
from replay.formats.slurm.values import ID, as_seconds, as_size, in_tres

log = logging.getLogger(__name__)

JOBS_PER_POLL = 50
TIMEOUT_S = 20
PAUSE_S = 900
_REFUSALS = ("Invalid user id", "permission denied")

_DUE = """
CREATE OR REPLACE TEMP TABLE due AS
SELECT runs.* FROM runs JOIN sent USING (subject) LEFT JOIN asked USING (subject)
WHERE runs.end_us IS NULL AND started_us IS NOT NULL AND owner = coalesce($only_of, owner)
    AND greatest(unmeasured_from_us, asked_us) <= $before_us
ORDER BY greatest(unmeasured_from_us, asked_us), subject LIMIT $most
"""
# sstat tells of the steps that run, and sacct of those that have ended. By release, sstat's id is the raw one or not.
_MEASURED = """
SELECT subject, job, task, owner, machine, unmeasured_from_us, measured_cpu_s,
    sum(rss), sum(step_cpu_s) + coalesce(any_value(cpu_s), 0)
FROM due JOIN steps ON if(id.tasks IS NULL, id.job = raw_id, id.job = job AND id.tasks = task)
WHERE rss > 0 AND step_cpu_s IS NOT NULL GROUP BY ALL
"""


class Sampler:
    def __init__(self, cluster: str, every_s: float) -> None:
        self._cluster, self._every_us = cluster, round(every_s * SECOND_US)
        self._asked_us: dict[str, int] = {}
        self._only_of: str | None = None
        self._resume_s = 0
        if every_s and not shutil.which("sstat"):
            log.info("sstat is not on the PATH, so what a job used is known only at its end.")
            self._every_us = 0

    def sample(self, duck: duckdb.DuckDBPyConnection, memory: Memory) -> list[Usage]:
        """Returns a window for some running jobs, those first that have waited longest, and notes it in `memory`.

        The windows end at the cursor, a few seconds ago. At the present, they would make the next poll's events late.
        """
        cursor = memory.cursor
        if not self._every_us or cursor.until_s < self._resume_s or not (ids := self._choose(duck, cursor.until_s)):
            return []
        try:
            duck.register("steps", self._steps(ids))
        except Unanswered as error:
            metrics.ERRORS.inc()
            log.warning("%s. Running jobs are not measured for %d minutes.", error, PAUSE_S // 60)
            self._resume_s = cursor.until_s + PAUSE_S
            return []
        windows = []
        for subject, job, task, owner, machine, from_us, before_s, rss, cpu_s in duck.sql(_MEASURED).fetchall():
            from_s = from_us // SECOND_US
            cpu = (cpu_s - before_s) / (cursor.until_s - from_s) if cpu_s >= before_s else None
            where = {"cluster": self._cluster, "job": job, "task": task, "owner": owner, "machine": machine}
            span = {"start": max(from_s, cursor.since_s), "time": cursor.until_s}
            windows.append(Usage(**where, **span, cpu_avg=cpu, memory_avg=rss, memory_peak=rss))
            memory.note(subject, sampled_us=cursor.until_s * SECOND_US, sampled_cpu_s=cpu_s)
        return windows

    def _choose(self, duck: duckdb.DuckDBPyConnection, now_s: int) -> list[str]:
        """A job that gave no answer waits its turn too."""
        before_us = now_s * SECOND_US - self._every_us
        asked = {
            "subject": pa.array(self._asked_us, pa.string()),
            "asked_us": pa.array(self._asked_us.values(), pa.int64()),
        }
        duck.register("asked", pa.table(asked))
        duck.execute(_DUE, {"only_of": self._only_of, "before_us": before_us, "most": JOBS_PER_POLL})
        due = dict(duck.sql("SELECT subject, raw_id FROM due").fetchall())
        running = {subject for (subject,) in duck.sql("SELECT subject FROM runs WHERE end_us IS NULL").fetchall()}
        self._asked_us = {subject: time_us for subject, time_us in self._asked_us.items() if subject in running}
        self._asked_us |= dict.fromkeys(due, now_s * SECOND_US)
        return sorted(due.values())

    def _steps(self, ids: list[str]) -> pa.Table:
        layout = ["--allsteps", "--parsable2", "--noheader", "--noconvert", "--format=JobID,TRESUsageInTot"]
        printed, complaints = call("sstat", [*layout, f"--jobs={','.join(ids)}"], TIMEOUT_S)
        if not self._only_of and any(sign in complaints for sign in _REFUSALS):
            self._only_of = getpass.getuser()
            log.info(
                "sstat shows other users' jobs only to root and SlurmUser. Only those of %s are measured as they run.",
                self._only_of,
            )
        lines = pa.array(printed.splitlines(), pa.string())
        names, amounts = pc.extract_regex(lines, r"^(?P<id>[^|]*)\|(?P<amounts>.*)").flatten()
        cpu_s, rss = in_tres("cpu", as_seconds).tidy(amounts), in_tres("mem", as_size).tidy(amounts)
        return pa.table({"id": ID.read(names), "step_cpu_s": cpu_s, "rss": rss})
