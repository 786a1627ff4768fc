"""Views of requested and used CPU and memory over time, beside the machines' capacity."""

from records.codes import EventType
from records.schema import SECOND_US
from storage.aggregate_tables import CONSUMED, HELD, REQUESTED, USED, WINDOW_US, Aggregate
from storage.views.definition import Column
from storage.views.sums import entries, ratio, side_by_side, view

_WINDOW_S = WINDOW_US // SECOND_US
_CAPACITY = ("machines", "cpu_capacity", "memory_capacity")

Changes = tuple[str, tuple[str, ...]]
"""A source of changes by slot, and the names of the levels that it changes."""


def _capacity(name: str) -> str:
    """A machine keeps its last known capacity, and has none while it is removed."""
    latest = f"(max(ARRAY[date_part('epoch', time), seq, {name}]) FILTER (WHERE {name} IS NOT NULL) OVER life)[3]"
    return f"CASE WHEN type = {int(EventType.REMOVE)} THEN 0 ELSE coalesce({latest}, 0) END AS {name}"


_LIFE = "WINDOW life AS (PARTITION BY cluster, machine ORDER BY time, seq)"
_MACHINE_CHANGES = f"""(
    SELECT *, {", ".join(f"{name} * ((slot + 1) * {WINDOW_US} - time_us) AS {name}_us" for name in _CAPACITY)}
    FROM (
        SELECT cluster, time_us, floor(time_us / {WINDOW_US}) AS slot,
            {", ".join(f"{name} - coalesce(lag({name}) OVER life, 0) AS {name}" for name in _CAPACITY)}
        FROM (
            SELECT cluster, machine, time, seq, round(date_part('epoch', time) * {SECOND_US}) AS time_us,
                (type IS DISTINCT FROM {int(EventType.REMOVE)})::int AS machines,
                {_capacity("cpu_capacity")}, {_capacity("memory_capacity")}
            FROM machine_events {_LIFE}
        ) levels {_LIFE}
    ) changes
)"""


def _by_slot(source: str, levels: tuple[str, ...]) -> tuple[str, dict[str, tuple[str, str]]]:
    sums = {name: ("float8", f"sum({name})") for level in levels for name in (level, f"{level}_us")}
    return f"{source} e GROUP BY cluster, slot", sums


def stored_changes(aggregate: Aggregate, levels: tuple[str, ...]) -> Changes:
    return entries(aggregate), levels


CAPACITY_CHANGES = (_MACHINE_CHANGES, _CAPACITY)


# Every window from the stream's first to the last that its clock has passed, so that quiet ones have a row too.
_SLOTS = f"""(
    SELECT c.name AS cluster,
        generate_series(c.first_us / {WINDOW_US}, min(p.clock_us) / {WINDOW_US} - 1)::float8 AS slot
    FROM clusters c JOIN progress p ON p.cluster = c.name GROUP BY c.name HAVING count(*) = c.partitions
) s"""


def _mean(name: str) -> str:
    """The level at the window's start, and each change for as much of the window as it held."""
    return f"(coalesce(sum({name}) OVER earlier, 0) + coalesce({name}_us, 0) / {WINDOW_US}) AS {name}"


def window_means(*parts: Changes) -> str:
    """Returns a table `t` with each level's mean in each window that has passed, and the window's start as `time`."""
    changes = side_by_side("slot", *(_by_slot(*part) for part in parts), (_SLOTS, {"shown": ("bool", "true")}))
    return f"""(
    SELECT * FROM (
        SELECT cluster, shown, to_timestamp(slot * {_WINDOW_S}) AS time,
            {", ".join(_mean(name) for _, levels in parts for name in levels)}
        FROM {changes} changes
        WINDOW earlier AS (PARTITION BY cluster ORDER BY slot ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
    ) means WHERE shown
) t"""


_WINDOWS = window_means(stored_changes(REQUESTED, HELD), stored_changes(CONSUMED, USED), CAPACITY_CHANGES)

RESIDUE = 1e-9
"""What rounding leaves of a sum of changes that should come to 0."""


def _columns(over: str) -> list[Column]:
    """`over` is the aggregate function that spans the row's windows, if it has several."""

    def mean(level: str, unless_none: str = "") -> str:
        value = f"CASE WHEN {level} > {RESIDUE} THEN {level} ELSE 0 END"
        return f"{over}(CASE WHEN {unless_none} > 0 THEN {value} END)" if unless_none else f"{over}({value})"

    columns = [
        Column("tasks_running", mean("running"), "How many tasks, whose start was seen, ran on average."),
        Column("tasks_measured", mean("measured"), "How many tasks reported usage on average."),
        Column("machines", mean("machines"), "How many machines were in the cluster on average."),
    ]
    for name in ("cpu", "memory"):
        share = ratio(mean(f"{name}_compared", "measured"), mean(f"{name}_granted", "measured"))
        columns += [
            Column(
                f"{name}_requested",
                mean(f"{name}_requested"),
                f"The {name} held on average by running alloc instances, and tasks outside them, in the source's unit.",
            ),
            Column(
                f"{name}_used",
                mean(f"{name}_used", "measured"),
                f"The {name} that tasks used on average, over the windows that have usage; null if none has.",
            ),
            Column(
                f"{name}_capacity",
                mean(f"{name}_capacity", "machines"),
                f"The machines' {name} on average; null if no machine is known.",
            ),
            Column(f"{name}_use_ratio", share, f"Used over requested {name}, among the tasks that have both."),
        ]
    return columns


RESOURCE_WINDOWS = view(
    "resource_windows",
    "One row per 5 minutes that have passed: CPU and memory requested, used and installed, weighed by time.",
    _WINDOWS,
    Column("window_start", "time", "When the window begins."),
    *_columns(over=""),
)

RESOURCE_DAYS = view(
    "resource_days",
    "One row per UTC day: the means of its rows in resource_windows.",
    f"{_WINDOWS} GROUP BY 1, 2",
    Column("day", "(time AT TIME ZONE 'UTC')::date", "The UTC day."),
    Column("windows", "count(*)", "How many of its 288 windows the stream covers."),
    *_columns(over="avg"),
)

VIEWS = [RESOURCE_WINDOWS, RESOURCE_DAYS]
