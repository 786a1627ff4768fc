"""What a poll has found that was not sent before. The queries read `runs`, `jobs` and `sent`."""

from enum import IntEnum

import duckdb
import pyarrow as pa

from records.codes import EventType, Kind, Tier
from records.schema import SECOND_US
from replay.collectors.slurm.memory import Cursor
from replay.formats.slurm.runs import ENDED, RECORDS, find_runs

_UNSEEN = f"""
SELECT subject, regexp_extract(subject, '^[0-9]+') AS job FROM sent
WHERE stage < {ENDED} AND subject NOT IN (SELECT subject FROM runs UNION ALL SELECT subject FROM jobs)
"""
_DOUBTFUL = f"""
SELECT job FROM jobs LEFT JOIN sent USING (subject) WHERE subject = job AND stage IS DISTINCT FROM {ENDED}
UNION SELECT job FROM ({_UNSEEN})
EXCEPT SELECT job FROM runs WHERE end_us IS NULL OR end_us >= $until_us
ORDER BY job
"""
_SINCE_LAST_SAMPLE = """
UPDATE runs SET unmeasured_from_us = sampled_us, measured_cpu_s = sampled_cpu_s
FROM sent WHERE sent.subject = runs.subject AND sampled_us IS NOT NULL
"""


def _name(column: str, codes: type[IntEnum]) -> str:
    return f"{[code.name.lower() for code in codes]}[{column} + 1]"


_ALL = " UNION ALL BY NAME ".join(f"SELECT {kind} AS code, * FROM ({query})" for kind, query in RECORDS.items())
_NEWS = f"""
SELECT subject, stage, end_us, code <> {Kind.USAGE} AS is_event, to_json(record) AS message FROM (
    SELECT found.* REPLACE ({_name("type", EventType)} AS type, {_name("tier", Tier)} AS tier, labels::JSON AS labels),
        {_name("code", Kind)} AS kind, $cluster AS cluster,
        greatest(time_us, $since_us) // {SECOND_US} AS time, greatest(start_us, $since_us) // {SECOND_US} AS start,
        nullif(time_us < $since_us, false) AS before_trace
    FROM ({_ALL}) found LEFT JOIN sent USING (subject)
    WHERE time_us < $until_us AND found.stage > coalesce(sent.stage, 0)
        AND (sent.stage IS NOT NULL OR found.end_us IS NULL OR found.end_us >= $from_us)) record
ORDER BY time_us, stage, (code = {Kind.JOB}) = (stage = {ENDED}), subject, code
"""


def load(duck: duckdb.DuckDBPyConnection, rows: pa.Table, sent: pa.Table) -> None:
    duck.register("sacct", rows.append_column("ordinal", pa.arange(0, len(rows))))
    duck.register("sent", sent)
    find_runs(duck, "UTC", by_site=False, by_generation=False)


def doubtful_jobs(duck: duckdb.DuckDBPyConnection, until_s: int) -> list[str]:
    """Returns the jobs that sacct must be asked for by id: those that have dropped out of sight unfinished, and arrays
    that seem to be over, whose other tasks may be long past or not yet eligible.
    """
    return [job for (job,) in duck.execute(_DOUBTFUL, {"until_us": until_s * SECOND_US}).fetchall()]


def vanished(duck: duckdb.DuckDBPyConnection, asked: list[str]) -> list[str]:
    """Returns the subjects that Slurm no longer knows. It keeps no row of an array's task that never started."""
    found = duck.execute(f"SELECT subject FROM ({_UNSEEN}) WHERE job IN (SELECT unnest(?::VARCHAR[]))", [asked])
    return [subject for (subject,) in found.fetchall()]


def news(duck: duckdb.DuckDBPyConnection, cluster: str, cursor: Cursor, until_s: int) -> pa.Table:
    """Returns, in order, each new record before `until_s` as a public JSON `message`, with what to remember of it.

    A window comes just before the end of its run. A job begins before its tasks, and ends after them.
    """
    duck.execute(_SINCE_LAST_SAMPLE)
    times_s = {"since_us": cursor.since_s, "from_us": cursor.from_s, "until_us": until_s}
    parameters = {"cluster": cluster, **{name: time_s * SECOND_US for name, time_s in times_s.items()}}
    return duck.sql(_NEWS, params=parameters).to_arrow_table()
