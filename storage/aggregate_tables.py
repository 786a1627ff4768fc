"""The aggregates: for each, the keys that tell its rows apart and the sums that frames add to.

All are stored in `tables.totals`, so a new one needs no migration. Changing the columns of one needs a new name.
"""

from dataclasses import dataclass

from records.schema import MEASURES, MINUTE_US

WINDOW_US = 5 * MINUTE_US
BINS_PER_DECADE = 120
"""A duration's bin is floor(120 log10(microseconds)), or -1 for none at all. Its middle is within 0.96% of it."""

LAST_WAIT_DECADE = 4
"""Waits before a restart are banded by decade: 0 is under a second, and this is 1,000 seconds or more."""

EDGE_TOLERANCE = 1e-9
"""Added to a logarithm before it is rounded down, so that no value on an edge falls below it by rounding."""

RESOURCES = ("cpu", "memory", "disk")
FACTORS = (*(f"{resource}_request" for resource in RESOURCES), "priority", "scheduling_class")
FEATURES = (*FACTORS, "failed", *MEASURES, "memory_ratio")
POPULATIONS = ("run", "task", "last_window", "window")
AVERAGED = ("cpu_avg", "cpu_peak", "memory_avg", "memory_peak", "cpu_request", "memory_request")
HELD = ("running", "cpu_requested", "memory_requested")
USED = ("measured", *(f"{name}_{part}" for name in RESOURCES[:2] for part in ("used", "compared", "granted")))
"""`compared` is the usage of the tasks that asked for something, and `granted` is what they asked for."""
SIDES = tuple(f"{side}_{name}" for side in ("online", "offline") for name in ("tasks", "cpu", "memory"))
REPORTED = tuple(f"{name}_{part}" for name in RESOURCES[:2] for part in ("machines", "shares"))
"""How many machines report their own usage of a resource, and the sum of the shares that they report."""


@dataclass(frozen=True)
class Aggregate:
    """Keys and sums are float64, in which counts are exact. NaN is an unknown key. `subject` is one more key, an id."""

    name: str
    keys: tuple[str, ...]
    sums: tuple[str, ...]
    subject: str | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.keys + self.sums


def _levels(name: str, levels: tuple[str, ...]) -> Aggregate:
    """Changes of levels: how much in all, and each multiplied by the microseconds that were left of its window."""
    return Aggregate(name, ("slot",), (*levels, *(f"{level}_us" for level in levels)))


EVENTS = Aggregate("events", ("day", "kind", "type", "tier"), ("count",))
JOB_TASKS = Aggregate(
    "job_tasks",
    ("alloc_set", "priority", "tier", "scheduling_class"),
    (
        *("tasks", "hosted", "scheduled"),
        *(f"{resource}_{part}" for resource in RESOURCES for part in ("known", "zero", "request")),
    ),
    subject="job",
)
JOB_RUNS = Aggregate("job_runs", ("outcome", "killer"), ("runs", "seconds", "cpu_s", "memory_s"), subject="job")
RUN_ENDS = Aggregate(
    "run_ends", ("slot",), ("runs", "failed", "evicted", "failed_s", "failed_cpu_s", "failed_memory_s")
)
RUN_LENGTHS = Aggregate("run_lengths", ("alloc_set", "tier", "outcome", "bin"), ("count", "seconds"))
STATE_TIMES = Aggregate("state_times", ("alloc_set", "tier", "state", "bin"), ("count", "seconds"))
REQUESTED = _levels("requested", HELD)
CONSUMED = _levels("consumed", USED)
SIDES_USED = _levels("sides_used", SIDES)
MACHINE_SHARES = _levels("machine_shares", REPORTED)
VERDICTS = Aggregate("verdicts", ("first", "factor", "value"), ("failed", "finished"))
MOMENTS = Aggregate("moments", ("population", "x", "y"), ("n", "sx", "sy", "sxx", "syy", "sxy"))
LAST_MEMORY = Aggregate("last_memory", ("outcome", "memory_class", "average_over", "peak_over"), ("runs",))
LAST_USAGE = Aggregate("last_usage", ("outcome", "cpu_from", "memory_from"), ("runs", "cpu_avg", "memory_peak"))
MACHINE_RUNS = Aggregate("machine_runs", (), ("runs", "failures"), subject="machine")
MACHINE_VICTIMS = Aggregate("machine_victims", ("job_hash", "family"), ("tasks",), subject="machine")
TASK_FAILURES = Aggregate("task_failures", ("failures", "killer"), ("tasks",))
KILLER_USAGE = Aggregate("killer_usage", ("killer",), ("seconds", *AVERAGED, *(f"{name}_s" for name in AVERAGED)))
RESTARTS = Aggregate("restarts", ("cause", "killer", "same_machine", "bin"), ("count", "seconds"))
RESTART_ENDS = Aggregate("restart_ends", ("cause", "killer", "same_machine", "decade", "outcome"), ("count",))
SIZED = ("cpu", "memory", "cpu_request", "memory_request")
JOB_HOURS = Aggregate(
    "job_hours", ("hour", "peak"), ("seconds", "cpu_roots", *SIZED, *(f"{name}_s" for name in SIZED)), subject="job"
)

BY_NAME = {value.name: value for value in [*globals().values()] if isinstance(value, Aggregate)}
