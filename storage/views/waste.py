"""Views of the resources that were held by runs which did not finish."""

from records.codes import EventType
from storage.aggregate_tables import JOB_RUNS
from storage.views.definition import Column, fields
from storage.views.sums import FAILED, entries, ratio, side_by_side, total, view

_ENDINGS = {
    "failed": (f"outcome IN {FAILED}", "runs that failed or were lost"),
    "evicted": (f"outcome = {int(EventType.EVICT)}", "runs that were evicted"),
    "killed": (f"outcome = {int(EventType.KILL)}", "runs that were killed"),
}
_SUMS = {"runs": ("bigint", "sum(runs)", "How many runs, whose start was seen, have ended.")}
_SUMS["failed_runs"] = ("bigint", f"sum(runs) FILTER (WHERE outcome IN {FAILED})", "How many failed or were lost.")
_SUMS["failed_hours"] = ("float8", f"sum(seconds) FILTER (WHERE outcome IN {FAILED}) / 3600", "How long those ran.")
for _name in ("cpu", "memory"):
    _held = f"Requested {_name} times hours, over"
    _SUMS[f"{_name}_hours"] = ("float8", f"sum({_name}_s) / 3600", f"{_held} all ended runs that could be timed.")
    for _ending, (_condition, _runs) in _ENDINGS.items():
        _sum = f"sum({_name}_s) FILTER (WHERE {_condition}) / 3600"
        _SUMS[f"{_ending}_{_name}_hours"] = ("float8", _sum, f"{_held} {_runs}.")

_JOBS = side_by_side(
    "job",
    (
        f"{entries(JOB_RUNS)} e GROUP BY cluster, job",
        {name: (sql_type, f"coalesce({sql}, 0)") for name, (sql_type, sql, _) in _SUMS.items()},
    ),
    ("jobs", {"owner": ("text", "owner")}),
    ("job_events GROUP BY cluster, job", {"owner": ("text", "max(owner)")}),
)
_SHARE = "The share of cpu_hours that went to runs that failed or were lost."

JOB_WASTE = view(
    "job_waste",
    "One row per job with runs that have ended: the resources that they held, by how they ended.",
    f"{_JOBS} t WHERE runs > 0",
    *fields("t", ["job", "owner"]),
    *(Column(name, name, meaning) for name, (_, _, meaning) in _SUMS.items()),
    Column("failed_cpu_share", ratio("failed_cpu_hours", "cpu_hours"), _SHARE),
)

OWNER_WASTE = view(
    "owner_waste",
    "One row per owner: the sums of its rows in job_waste.",
    f"{_JOBS} t WHERE runs > 0 GROUP BY cluster, owner",
    *fields("t", ["owner"]),
    Column("jobs", "count(*)", "How many of its jobs have runs that ended."),
    total("jobs_with_failures", "1", "How many of them have runs that failed or were lost.", "failed_runs > 0"),
    *(Column(name, f"sum({name})::{sql_type}", meaning) for name, (sql_type, _, meaning) in _SUMS.items()),
    Column("failed_cpu_share", ratio("sum(failed_cpu_hours)", "sum(cpu_hours)"), _SHARE),
)

VIEWS = [JOB_WASTE, OWNER_WASTE]
