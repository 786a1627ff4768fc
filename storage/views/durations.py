"""Views of how long jobs and runs last, and of the time that jobs and tasks spend in each state."""

from dataclasses import dataclass

from storage.aggregate_tables import BINS_PER_DECADE, RUN_LENGTHS, STATE_TIMES, Aggregate
from storage.views.definition import Column, View
from storage.views.inputs import AFTER_TRACE
from storage.views.job_profiles import DURATION_S, PROFILES
from storage.views.outcomes import END
from storage.views.sums import bin_edge, distribution, entries, ranked, tier_name, time_bin, total, type_name, view

_BAND_BINS = BINS_PER_DECADE // 4


@dataclass(frozen=True)
class _Timing:
    """`of_jobs` has `cluster`, `alloc_set`, `tier`, `seconds` and `code`, which is the aggregate's key `key`."""

    what: str
    key: str
    meaning: str
    of_jobs: str
    of_tasks: Aggregate

    @property
    def histogram(self) -> str:
        return f"""(
            SELECT cluster, scope, {tier_name("tier")} AS tier, {type_name("code")} AS {self.key}, bin,
                sum(count) AS count, sum(seconds) AS seconds
            FROM (
                SELECT cluster, CASE WHEN alloc_set THEN 'alloc_set' ELSE 'job' END AS scope, tier, code,
                    {time_bin("seconds")} AS bin, 1 AS count, seconds
                FROM {self.of_jobs} j WHERE seconds IS NOT NULL
                UNION ALL
                SELECT cluster, CASE WHEN alloc_set = 1 THEN 'alloc_instance' ELSE 'task' END, tier, {self.key},
                    bin, count, seconds
                FROM {entries(self.of_tasks)} e
            ) timed GROUP BY cluster, scope, timed.tier, code, bin
        )"""

    def _keys(self, tier_also: str = "", key_also: str = "") -> list[Column]:
        return [
            Column("scope", "scope", "job, alloc_set, task or alloc_instance."),
            Column("tier", "tier", f"Band of priority; null if unknown.{tier_also}"),
            Column(self.key, self.key, self.meaning + key_also),
        ]

    def summary(self, name: str, roll_up_key: bool) -> View:
        also = " The row named all repeats the others together."
        keys = f"(h.{self.key}), ('all')" if roll_up_key else f"(h.{self.key})"
        widened = f"""(
            SELECT cluster, scope, tiers.tier, codes.{self.key}, bin, count, seconds FROM {self.histogram} h,
                LATERAL (VALUES (h.tier), ('all')) tiers(tier), LATERAL (VALUES {keys}) codes({self.key})
        ) w"""
        meaning = f"One row per scope, tier and {self.key}: {self.what}."
        columns = self._keys(also, also if roll_up_key else "")
        return view(name, meaning, ranked(widened, f"scope, tier, {self.key}"), *columns, *distribution())

    def bins(self, name: str) -> View:
        band = f"floor(bin / {_BAND_BINS}) * {_BAND_BINS}"
        return view(
            name,
            f"One row per scope, tier, {self.key} and bin of 2%: {self.what}.",
            f"{self.histogram} t GROUP BY cluster, scope, tier, {self.key}, bin",
            *self._keys(),
            Column("from_s", bin_edge("bin"), "The seconds at which the bin begins. A duration of 0 has its own bin."),
            Column("to_s", bin_edge("bin", 1), "The seconds at which the next bin begins."),
            Column("band_s", bin_edge(band), "Where its wider band begins, of which a decade has four, for charts."),
            total("count", "count", "How many fell in the bin."),
            Column("seconds", "sum(seconds)", "The sum of their durations."),
        )


_DURATIONS = _Timing(
    "how long jobs, and runs of tasks, lasted if both their start and their end are in the trace",
    "outcome",
    "finish, fail, evict, kill or lost.",
    f"(SELECT cluster, alloc_set, tier, outcome AS code, {DURATION_S} AS seconds FROM {PROFILES} p)",
    RUN_LENGTHS,
)

_STATES = _Timing(
    "the time from an event to the next one of the same job or task, if both are in the trace",
    "state",
    "The event with which the state began: submit, queue, enable, schedule, update_pending or update_running.",
    f"""(
        SELECT cluster, bool_or(alloc_set) OVER so_far AS alloc_set, tier, type AS code,
            CASE WHEN before_trace IS NOT TRUE AND type NOT IN {END}
                THEN date_part('epoch', nullif(lead(time) OVER so_far, {AFTER_TRACE}) - time) END AS seconds
        FROM job_events WINDOW so_far AS (PARTITION BY cluster, job ORDER BY time, seq)
    )""",
    STATE_TIMES,
)

VIEWS = [
    _DURATIONS.summary("durations", roll_up_key=True),
    _DURATIONS.bins("duration_histogram"),
    _STATES.summary("state_times", roll_up_key=False),
    _STATES.bins("state_time_histogram"),
]
