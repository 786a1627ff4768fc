"""The alert policy: when a job's trouble opens an alert, when that has grown much worse, and when it is over.

All of it happens at an urgent signal or on a tick of event time, so that it does not matter where frames end.
"""

import json
import math
import sys
from collections import defaultdict
from dataclasses import dataclass, field

from records.policy import Policy
from records.schema import HOUR_US, MINUTE_US
from streams.layout import TROUBLES
from streams.ledger import Key, Ledger
from streams.troubles import Signal, Trouble
from streams.watch import NAMED_TASKS, TICK_US
from streams.wording import farewell, report_job, report_owner

HOLD_US = 2 * MINUTE_US
"""`failure_risk` waits this long, to see whether it is a crash loop, a burst across jobs, or over already."""

STALE_US = 6 * HOUR_US
"""Tasks of which there is no news for this long no longer keep an alert open."""

BURST_JOBS = 3


@dataclass
class Alerts:
    troubles: dict[tuple[str, str], Trouble] = field(default_factory=dict)
    """By kind and job."""
    ledger: Ledger = field(default_factory=Ledger)
    """An owner's alert is told apart by the family."""
    _due_us: int = 0

    def to_json(self) -> bytes:
        return json.dumps([[vars(trouble) for trouble in self.troubles.values()], self.ledger.saved()]).encode()

    @classmethod
    def from_json(cls, data: bytes) -> "Alerts":
        troubles, opened = json.loads(data)
        return cls(
            {(fields["kind"], fields["job"]): Trouble(**fields) for fields in troubles},
            Ledger.restored(opened),
        )

    def hear(self, signal: Signal, policy: Policy) -> None:
        self.advance(signal.time_us)
        tick_us = next_tick(signal.time_us)
        if signal.kind is None:
            self._job_over(signal, tick_us)
            return
        fresh = Trouble(signal.kind, signal.family, signal.job, since_us=tick_us)
        trouble = self.troubles.setdefault((signal.kind, signal.job), fresh)
        trouble.owner, trouble.tasks = signal.owner, signal.tasks
        trouble.facts |= signal.facts
        if signal.kind == "crash_loop":
            trouble.until_us = max(trouble.until_us, signal.until_us)
        else:
            trouble.until_us = tick_us + (STALE_US if signal.tasks else math.ceil(policy.quiet_minutes) * MINUTE_US)
        self._schedule(trouble, tick_us)
        if signal.urgent and signal.task:
            trouble.named = [*(task for task in trouble.named if task != signal.task), signal.task][-NAMED_TASKS:]
            trouble.most_tasks = max(trouble.most_tasks, trouble.tasks)
            if signal.kind != "failure_risk":
                self._review_job(trouble, signal.time_us)

    def advance(self, now_us: int) -> None:
        """Carries out the reviews that fall due up to `now_us`, each at its own time."""
        while self._due_us <= now_us:
            due_us = self._due_us
            self._review(due_us)
            self._due_us = min((trouble.due_us for trouble in self.troubles.values()), default=sys.maxsize)

    def postpone(self, gap_us: int) -> None:
        """Puts off every resolution by a silence of the source, in whole ticks: no news was not good news."""
        for trouble in self.troubles.values() if gap_us else ():
            if trouble.due_us == trouble.until_us:
                trouble.due_us += gap_us
            trouble.until_us += gap_us

    def _schedule(self, trouble: Trouble, due_us: int) -> None:
        trouble.due_us = due_us
        self._due_us = min(self._due_us, due_us)

    def _job_over(self, signal: Signal, tick_us: int) -> None:
        for kind in TROUBLES:
            self._resolve((kind, "job", signal.job), signal.time_us, "ended")
            if trouble := self.troubles.get((kind, signal.job)):
                trouble.tasks, trouble.until_us = 0, tick_us
                self._schedule(trouble, tick_us)

    def _review(self, now_us: int) -> None:
        due = sorted(key for key, trouble in self.troubles.items() if trouble.due_us <= now_us)
        families = set()
        for trouble in [self.troubles[key] for key in due]:
            ripe_us = trouble.since_us + HOLD_US
            trouble.due_us = min(trouble.until_us, ripe_us) if ripe_us > now_us else trouble.until_us
            trouble.most_tasks = max(trouble.most_tasks, trouble.tasks)
            if trouble.kind == "failure_risk":
                families.add(trouble.family)
            if trouble.until_us <= now_us or (trouble.kind == "failure_risk" and self._loops(trouble)):
                self._resolve((trouble.kind, "job", trouble.job), now_us, "quiet")
                del self.troubles[trouble.kind, trouble.job]
            elif trouble.kind != "failure_risk":
                self._review_job(trouble, now_us)
        ripe = defaultdict(list)
        for trouble in self.troubles.values() if families else ():
            if trouble.kind == "failure_risk" and trouble.family in families and trouble.since_us + HOLD_US <= now_us:
                ripe[trouble.family].append(trouble)
        for family in sorted(families):
            self._review_risks(family, sorted(ripe[family], key=lambda trouble: trouble.job), now_us)

    def _loops(self, trouble: Trouble) -> bool:
        return ("crash_loop", "job", trouble.job) in self.ledger.open

    def _review_risks(self, family: int, troubles: list[Trouble], now_us: int) -> None:
        key: Key = ("failure_risk", "owner", str(family))
        troubles = [trouble for trouble in troubles if "risk" in trouble.facts and not self._loops(trouble)]
        burst = [trouble for trouble in troubles if trouble.tasks or trouble.facts["failures"]]
        owner = next((trouble.owner for trouble in troubles if trouble.owner), None)
        if owner and (key in self.ledger.open or len(burst) >= BURST_JOBS):
            for trouble in troubles:
                self._resolve(("failure_risk", "job", trouble.job), now_us, "merged")
            self.ledger.send(key, report_owner(owner, troubles, now_us), now_us, owner)
            return
        self._resolve(key, now_us, "quiet")
        for trouble in troubles:
            self._review_job(trouble, now_us)

    def _review_job(self, trouble: Trouble, now_us: int) -> None:
        if not trouble.tasks or (trouble.kind == "memory_exhaustion" and "minutes_left" not in trouble.facts):
            return
        key: Key = (trouble.kind, "job", trouble.job)
        self.ledger.send(key, report_job(trouble, now_us), now_us, trouble.owner)
        if trouble.kind == "crash_loop":
            self._resolve(("failure_risk", "job", trouble.job), now_us, "looping")
            if risk := self.troubles.get(("failure_risk", trouble.job)):
                self._schedule(risk, min(risk.due_us, next_tick(now_us)))

    def _resolve(self, key: Key, now_us: int, how: str) -> None:
        if last := self.ledger.open.get(key):
            self.ledger.resolve(key, now_us, farewell(last.kind, last.subject_type, last.subject, how))


def next_tick(time_us: int) -> int:
    return (time_us // TICK_US + 1) * TICK_US
