"""Views of the day's rhythm: online against offline usage by local hour, its peaks and valleys, and the bottleneck."""

from storage.aggregate_tables import MACHINE_SHARES, REPORTED, SIDES, SIDES_USED
from storage.views.definition import Column
from storage.views.resources import CAPACITY_CHANGES, RESIDUE, stored_changes, window_means
from storage.views.sums import ratio, view

_RESOURCES = {"cpu": "CPU", "memory": "memory"}
_SIDES = ("online", "offline")

_WINDOWS = window_means(stored_changes(SIDES_USED, SIDES), stored_changes(MACHINE_SHARES, REPORTED), CAPACITY_CHANGES)
_MEASURED = "online_tasks + offline_tasks > 0"


def _mean(level: str, where: str = _MEASURED) -> str:
    return f"avg(CASE WHEN {level} > {RESIDUE} THEN {level} ELSE 0 END) FILTER (WHERE {where})"


def _hourly(resource: str, word: str) -> list[Column]:
    used = [
        Column(
            f"{side}_{resource}",
            _mean(f"{side}_{resource}"),
            f"The {word} that {side} tasks used on average, in the source's unit; null if no task reported usage.",
        )
        for side in _SIDES
    ]
    capacity = _mean(f"{resource}_capacity", "machines > 0")
    of_machines = ratio(_mean(f"{resource}_shares", "true"), _mean(f"{resource}_machines", "true"))
    return [
        *used,
        Column(f"{resource}_capacity", capacity, f"The machines' {word} on average; null if no machine is known."),
        Column(
            f"task_{resource}_share",
            ratio(" + ".join(column.sql for column in used), capacity),
            f"The share of that capacity that the tasks' {word} makes up.",
        ),
        Column(
            f"machine_{resource}_share",
            of_machines,
            f"The average share of their {word} that machines used, among those that report their own usage.",
        ),
    ]


_HOURS = view(
    "hours",
    "",
    f"""{_WINDOWS} JOIN clusters c ON c.name = t.cluster
    WHERE {_MEASURED} OR cpu_machines + memory_machines > 0 GROUP BY 1, 2""",
    Column("hour", "date_part('hour', time AT TIME ZONE c.timezone)::int", "The hour in the cluster's zone, 0 to 23."),
    Column("windows", "count(*)", "How many 5-minute windows with usage fell in that hour, over all days."),
    *(
        Column(f"{side}_tasks", _mean(f"{side}_tasks"), f"How many {side} tasks reported, on average.")
        for side in _SIDES
    ),
    *(column for resource, word in _RESOURCES.items() for column in _hourly(resource, word)),
)


def _bottleneck(share: str, over: str = "") -> str:
    """`share` is SQL with `{}` for a column. Machines' own figures go first: they include what no task accounts for."""
    verdicts = []
    for whose in ("machine", "task"):
        cpu, memory = (share.format(f"{whose}_{resource}_share") + over for resource in _RESOURCES)
        verdicts.append(f"WHEN {cpu} > {memory} THEN 'cpu' WHEN {cpu} <= {memory} THEN 'memory'")
    return f"CASE {' '.join(verdicts)} END"


DAILY_PROFILE = view(
    "daily_profile",
    "One row per local hour of the day with usage: online against offline CPU and memory, as means over all days.",
    f"({_HOURS.query}) t",
    *(Column(column.name, column.name, column.meaning) for column in _HOURS.columns[1:]),
    Column(
        "bottleneck",
        _bottleneck("{}"),
        "cpu or memory, whichever is fuller in that hour: by the machines' own usage, or else by the tasks'.",
    ),
)

_SERIES = ", ".join(
    [f"('{side}', '{resource}', {side}_{resource})" for side in _SIDES for resource in _RESOURCES]
    + [f"('machines', '{resource}', machine_{resource}_share)" for resource in _RESOURCES]
)

DAILY_PEAKS = view(
    "daily_peaks",
    "One row per workload and resource that has usage: the hours of daily_profile in which it is highest and lowest.",
    f"""(
        SELECT *, {_bottleneck("avg({})", " OVER day")} AS bottleneck
        FROM ({_HOURS.query}) hours WINDOW day AS (PARTITION BY cluster)
    ) t, LATERAL (VALUES {_SERIES}) s(workload, resource, used)
    WHERE used IS NOT NULL GROUP BY 1, 2, 3, bottleneck HAVING max(used) > 0""",
    Column("workload", "workload", "online, offline, or machines for the machines' own usage."),
    Column("resource", "resource", "cpu or memory."),
    Column("hours", "count(*)", "How many of the day's 24 hours have usage."),
    Column("peak_hour", "(array_agg(hour ORDER BY used DESC, hour))[1]", "The local hour with the most."),
    Column("peak", "max(used)", "The mean of that hour, in the source's unit; for machines, a share."),
    Column("valley_hour", "(array_agg(hour ORDER BY used, hour))[1]", "The local hour with the least."),
    Column("valley", "min(used)", "The mean of that hour."),
    Column("mean", "avg(used)", "The mean of the hours."),
    Column("bottleneck", "bottleneck", "cpu or memory, whichever is fuller in the cluster over all hours."),
)

VIEWS = [DAILY_PROFILE, DAILY_PEAKS]
