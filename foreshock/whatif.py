"""Prices policies for tasks that keep failing, on a cluster's stored history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from records.codes import FAILURES, EventType, Tier
from records.wording import counted
from storage.database import Database
from storage.failing_tasks import History, read_history

LONGEST_WAIT_S = 300
"""Where back-off stops doubling, as in Kubernetes."""

ASSUMPTIONS = (
    "A failure is a run that ends in fail or lost. A task's count goes back to 0 only when it finishes.",
    "CPU and memory time is the request times the run's length, in the source's units. Alloc sets are left out.",
    "Only runs that failed count as time saved. The runs that remain end as they did, and freed room changes nothing.",
)


@dataclass(frozen=True)
class Price:
    """What a policy would have changed.

    `tasks_lost` went on to finish, and `tasks_running` had a run going when the history ends. `cpu_hours_forgone` is
    the time of prevented runs that did not fail. `cpu_hours_demoted` is that of failed runs moved to the free tier.
    """

    policy: str
    assumption: str
    tasks_affected: int = 0
    schedulings_saved: int = 0
    cpu_hours_saved: float = 0
    memory_hours_saved: float = 0
    cpu_hours_forgone: float = 0
    tasks_lost: int = 0
    tasks_running: int = 0
    tasks_delayed: float = 0
    median_delay_s: float | None = None
    cpu_hours_demoted: float = 0
    memory_hours_demoted: float = 0


@dataclass(frozen=True)
class Comparison:
    """The prices, beside what the cluster spent: on all schedulings, and on runs that failed."""

    cluster: str
    schedulings: int
    failures: int
    failed_cpu_hours: float
    failed_memory_hours: float
    prices: list[Price]
    assumptions: list[str]


@dataclass(frozen=True)
class Cap:
    resubmissions: int

    def price(self, history: History) -> Price:
        named = Price(
            f"cap at {counted(self.resubmissions, 'resubmission')}",
            "Cap: a task is given up at its first failure past the cap, and nobody submits it again.",
        )
        return _without(named, history, history.runs["failures_before"] > self.resubmissions)


@dataclass(frozen=True)
class StopAtFlag:
    def price(self, history: History) -> Price:
        runs = history.runs
        named = Price(
            "stop at Foreshock's flag",
            "Flag: a task is given up when it enters killer_tasks. If that is at a restart, the scheduling is spent."
            if runs["flagged_s"].notna().any()
            else "Flag: no task was flagged, so nothing changes.",
        )
        flagged = runs["scheduled"] & (runs["start_s"] == runs["flagged_s"]) & (runs["failures_before"] > 0)
        after_flag = runs.groupby("life")["end_s"].shift() == runs["flagged_s"]
        price = _without(named, history, (flagged | after_flag).groupby(runs["life"]).cummax())
        spent = runs["life"][flagged].nunique()
        return replace(price, schedulings_saved=price.schedulings_saved - spent)


@dataclass(frozen=True)
class BackOff:
    first_wait_s: float

    def price(self, history: History) -> Price:
        runs, life = history.runs, history.runs["life"]
        named = Price(
            f"back off from {self.first_wait_s:g} s",
            f"Back-off: the wait after a failure doubles up to {LONGEST_WAIT_S} s, and the same runs come later. Those "
            "that ended, and are pushed past the task's kill or the history's end, count as saved. A task that "
            "finished needs all its runs.",
        )
        before = runs.groupby("life")[["outcome", "end_s"]].shift()
        doubled_s = self.first_wait_s * np.exp2((runs["failures_before"] - 1).clip(upper=60))
        wait_s = doubled_s.clip(upper=max(LONGEST_WAIT_S, self.first_wait_s))
        extra_s = (wait_s - (runs["start_s"] - before["end_s"])).clip(lower=0)
        delay_s = extra_s.where(runs["scheduled"] & before["outcome"].isin(FAILURES), 0).groupby(life).cumsum()
        last = runs.groupby("life")[["outcome", "end_s"]].transform("last", skipna=False)
        until_s = last["end_s"].where(last["outcome"] == EventType.KILL, history.now_s)
        too_late = (runs["start_s"] + delay_s > until_s) & (last["outcome"] != EventType.FINISH)
        too_late &= runs["outcome"].notna()  # a run that is still going would only have begun later
        finishes_s = delay_s[(runs["outcome"] == EventType.FINISH) & (delay_s > 0)]
        return replace(
            _without(named, history, too_late),
            tasks_affected=life[delay_s > 0].nunique(),
            tasks_delayed=len(finishes_s),
            median_delay_s=float(finishes_s.median()) if len(finishes_s) else None,
        )


@dataclass(frozen=True)
class Demote:
    failures: int

    def price(self, history: History) -> Price:
        runs, shares = history.runs, history.eviction_share
        moved = runs[runs["scheduled"] & (runs["failures_before"] >= self.failures) & (runs["tier"] > Tier.FREE)]
        failed, finished = moved[moved["outcome"].isin(FAILURES)], moved[moved["outcome"] == EventType.FINISH]
        added_chance = (shares.get(Tier.FREE, 1) - finished["tier"].map(shares)).clip(lower=0)
        return Price(
            f"lower priority after {counted(self.failures, 'failure')}",
            "Lower priority: later runs go to the free tier, which saves nothing but lets other work evict them. A run "
            "that finished is delayed as often as that tier's runs were evicted more than its own's (always, if that "
            "tier had none).",
            tasks_affected=moved["life"].nunique(),
            tasks_delayed=float(added_chance.sum()),
            cpu_hours_demoted=float(failed["cpu_hours"].sum()),
            memory_hours_demoted=float(failed["memory_hours"].sum()),
        )


Remedy = Cap | StopAtFlag | BackOff | Demote

USUAL: tuple[Remedy, ...] = (Cap(1), Cap(3), Cap(10), Cap(100), StopAtFlag(), BackOff(10), BackOff(60), Demote(3))


def whatif(database: Database, cluster: str, policies: Sequence[Remedy] = USUAL) -> Comparison:
    """Prices each policy on its own. Raises ForeshockError if there is no such cluster."""
    history = read_history(database, cluster)
    runs = history.runs
    failed = runs[runs["outcome"].isin(FAILURES)]
    prices = [policy.price(history) for policy in policies]
    assumptions = [*ASSUMPTIONS, *dict.fromkeys(price.assumption for price in prices)]
    if unpriced := int((~failed["scheduled"] | failed["cpu_hours"].isna() | failed["memory_hours"].isna()).sum()):
        assumptions.append(f"{unpriced:,} of the failures lack a start or a request, so their time is left out.")
    hours = float(failed["cpu_hours"].sum()), float(failed["memory_hours"].sum())
    return Comparison(cluster, history.schedulings, len(failed), *hours, prices, assumptions)


def _without(named: Price, history: History, prevented: pd.Series) -> Price:
    runs = history.runs[prevented]
    failed, started = runs["outcome"].isin(FAILURES), runs[runs["scheduled"]]
    lost = runs[runs["outcome"] == EventType.FINISH]
    return replace(
        named,
        tasks_affected=pd.concat([started["life"], lost["life"]]).nunique(),
        schedulings_saved=len(started),
        cpu_hours_saved=float(runs["cpu_hours"][failed].sum()),
        memory_hours_saved=float(runs["memory_hours"][failed].sum()),
        cpu_hours_forgone=float(runs["cpu_hours"][~failed].sum()),
        tasks_lost=len(lost),
        tasks_running=int((started["outcome"].isna() & (started["end_s"] == history.now_s)).sum()),
    )
