"""Views that answer the questions of someone on call quickly, however much is stored."""

from dataclasses import replace

from records.schema import SECOND_US
from storage.aggregate_tables import RUN_ENDS, WINDOW_US
from storage.views.definition import Column, fields
from storage.views.outcomes import RISKIEST_COUNT
from storage.views.sums import entries, total, view

FAILURE_WINDOWS = view(
    "failure_windows",
    "One row per 5 minutes in which runs ended whose start was seen: how many failed, and what those had held.",
    f"{entries(RUN_ENDS)} t GROUP BY cluster, slot",
    Column("window_start", f"to_timestamp(slot * {WINDOW_US // SECOND_US})", "When the window begins."),
    total("runs", "runs", "How many runs ended in it."),
    total("failed_runs", "failed", "How many of them failed or were lost."),
    total("evicted_runs", "evicted", "How many of them were evicted."),
    Column("failed_hours", "sum(failed_s) / 3600", "How long the failed ones had run."),
    Column("failed_cpu_hours", "sum(failed_cpu_s) / 3600", "The same, times the CPU that they requested."),
    Column("failed_memory_hours", "sum(failed_memory_s) / 3600", "The same, times the memory that they requested."),
)

JOB_OWNERS = view(
    "job_owners",
    "One row per job that has been sent to the workers, stored yet or not. It is quick to search.",
    "jobs t",
    *fields("t", ["job"]),
    replace(fields("t", ["owner"])[0], meaning="The user or namespace that its first record named."),
)

RISKIEST_JOBS = view(
    "riskiest_jobs",
    f"The {RISKIEST_COUNT} running jobs of each cluster with the riskiest task, and that task, as of seconds ago.",
    f"""(
        SELECT *, row_number() OVER (PARTITION BY cluster ORDER BY risk DESC, tie) AS place
        FROM (SELECT DISTINCT ON (cluster, job) * FROM riskiest ORDER BY cluster, job, risk DESC, tie) leaders
    ) t WHERE place <= {RISKIEST_COUNT}""",
    *fields("t", ["job", "task", "time_us", "risk"]),
)

REPLAY_SIZES = view(
    "replay_sizes",
    "One row per replayed cluster. Its replay is complete when clusters.records has reached records.",
    "replays t GROUP BY cluster",
    Column("records", "max(first_seq + records)", "How many records its replays hold, rejects included."),
)

VIEWS = [FAILURE_WINDOWS, JOB_OWNERS, RISKIEST_JOBS, REPLAY_SIZES]
