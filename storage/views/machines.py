"""Views of a cluster's machines: what they are, when they come and go, and where work fails."""

from records.codes import EventType
from records.placement import DEDICATED
from storage.aggregate_tables import MACHINE_RUNS, MACHINE_VICTIMS
from storage.views.definition import Column, fields
from storage.views.inputs import AFTER_TRACE
from storage.views.sums import entries, ratio, side_by_side, total, view

ADD, REMOVE = int(EventType.ADD), int(EventType.REMOVE)
FALSE_ALARM = 0.05
"""The chance, at most, that any of a cluster's machines is called unusual if all are alike."""
FEWEST_OWNERS = 3

_DESCRIPTION = ("platform", "switch", "cpu_capacity", "memory_capacity")
_IN_TRACE = f"before_trace IS NOT TRUE AND time < {AFTER_TRACE}"


def _latest(sql: str, where: str) -> str:
    return f"(array_agg({sql} ORDER BY time DESC, seq DESC) FILTER (WHERE {where}))[1]"


_MACHINES = f"""(
    SELECT cluster, machine, {", ".join(f"{_latest(name, f'{name} IS NOT NULL')} AS {name}" for name in _DESCRIPTION)},
        {_latest("type", f"time < {AFTER_TRACE}")} IS DISTINCT FROM {REMOVE} AS present,
        count(*) FILTER (WHERE type = {ADD} AND {_IN_TRACE}) AS additions,
        count(*) FILTER (WHERE type = {REMOVE} AND {_IN_TRACE}) AS removals
    FROM machine_events GROUP BY cluster, machine
) t"""

MACHINES = view(
    "machines",
    "One row per machine that has events, as the latest of them describe it.",
    _MACHINES,
    *fields("t", ["machine", *_DESCRIPTION]),
    Column("present", "present", "False if its latest event removed it."),
    Column("additions", "additions", "How often it was added during the trace."),
    Column("removals", "removals", "How often it was removed during the trace."),
)

MACHINE_PLATFORMS = view(
    "machine_platforms",
    "One row per platform and size of machine.",
    f"{_MACHINES} GROUP BY cluster, platform, cpu_capacity, memory_capacity",
    *fields("t", ["platform", "cpu_capacity", "memory_capacity"]),
    Column("machines", "count(*)", "How many such machines have been seen."),
    total("present", "present::int", "How many of them were not removed by their latest event."),
    total("removals", "removals", "How often they were removed during the trace."),
)

MACHINE_ATTRIBUTE_COUNTS = view(
    "machine_attribute_counts",
    "One row per attribute and value: on how many machines it was set last, and not deleted.",
    """(
        SELECT DISTINCT ON (cluster, machine, attribute) * FROM machine_attributes
        ORDER BY cluster, machine, attribute, time DESC, seq DESC
    ) t WHERE deleted IS NOT TRUE GROUP BY cluster, attribute, value""",
    *fields("t", ["attribute", "value"]),
    Column("machines", "count(*)", "How many machines have it."),
)

MACHINE_CHANGES = view(
    "machine_changes",
    "One row per day: how many machines came, went and changed.",
    "machine_events t GROUP BY 1, 2",
    Column(
        "day",
        f"CASE WHEN {_IN_TRACE} THEN (time AT TIME ZONE 'UTC')::date END",
        "The UTC day; null for events from before or after the trace.",
    ),
    total("added", "1", "How many events added a machine.", f"type = {ADD}"),
    total("removed", "1", "How many removed one.", f"type = {REMOVE}"),
    total("updated", "1", "How many changed one.", f"type = {int(EventType.UPDATE)}"),
)

_COUNTS = side_by_side(
    "machine",
    (
        f"{entries(MACHINE_RUNS)} e GROUP BY cluster, machine",
        {name: ("bigint", f"sum({name})") for name in MACHINE_RUNS.sums},
    ),
    (
        f"{entries(MACHINE_VICTIMS, 'job_hash', 'family')} e GROUP BY cluster, machine",
        {"jobs": ("bigint", "count(DISTINCT job_hash)"), "owners": ("bigint", "count(DISTINCT family)")},
    ),
)

# Chernoff's bound on the chance that a Poisson count reaches `jobs`, times the number of machines that were looked at.
_SURPRISE = "CASE WHEN jobs > expected THEN jobs * ln(jobs / expected) - jobs + expected ELSE 0 END"
_CHANCE = f"least(exp(greatest(ln(machines::float8) - {_SURPRISE}, -700)), 1)"

MACHINE_FAILURES = view(
    "machine_failures",
    "One row per machine on which runs have ended: how many jobs failed there, against how many were to be expected.",
    f"""(
        SELECT cluster, machine, runs, failures, coalesce(jobs, 0) AS jobs, coalesce(owners, 0) AS owners,
            runs * {ratio("coalesce(sum(jobs) OVER fleet, 0)", "sum(runs) OVER fleet")} AS expected,
            count(*) OVER fleet AS machines
        FROM {_COUNTS} counts WHERE machine <> '{DEDICATED}' WINDOW fleet AS (PARTITION BY cluster)
    ) t""",
    *fields("t", ["machine"]),
    Column("runs", "runs", "How many runs ended on it."),
    Column("failures", "failures", "How many of them failed or were lost."),
    Column("failed_jobs", "jobs", "How many different jobs had a task fail here for its first time."),
    Column("failed_owners", "owners", "How many different owners those jobs have."),
    Column("expected_jobs", "expected", "Its share of the cluster's failed_jobs, by its share of the runs."),
    Column("chance", _CHANCE, "A bound on the chance that any machine would stand out as far, if all were alike."),
    Column(
        "unusual",
        f"owners >= {FEWEST_OWNERS} AND {_CHANCE} < {FALSE_ALARM}",
        f"True if that chance is under {FALSE_ALARM:.0%} and at least {FEWEST_OWNERS} owners were hit.",
    ),
)

VIEWS = [MACHINES, MACHINE_PLATFORMS, MACHINE_ATTRIBUTE_COUNTS, MACHINE_CHANGES, MACHINE_FAILURES]
