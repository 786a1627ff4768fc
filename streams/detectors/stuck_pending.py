"""`stuck_pending`: tasks of a job cannot start.

An `update_pending` event with a reason says so of one task. Any other news of that task takes it back.
"""

import json
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from records.codes import ENDS, EventType, Kind, Tier
from records.results import AlertChange
from records.schema import AFTER_TRACE_US, MINUTE_US, SECOND_US, column
from records.wording import counted
from streams.detectors.contract import Sight
from streams.expiry import SILENT_US
from streams.inputs import numbers
from streams.ledger import Ledger, Report
from streams.watch import NAMED_TASKS

KIND = "stuck_pending"

GATHER_US = 3 * SECOND_US
"""The alert waits this long for the job's other tasks, which are mostly stuck for the same reason."""

STARTED_US = MINUTE_US
"""How long the alert outlasts a stuck task that starts: the pod's next container may be stuck too."""

GONE_US = 10 * MINUTE_US
"""How long it outlasts one that goes without starting: its replacement takes a while to be found stuck."""

REASON_LENGTH = 300

_IMAGE = "Check the image's name and tag, that the registry can be reached, and the pull secret."
ADVICE = {
    **dict.fromkeys(("ImagePullBackOff", "ErrImagePull", "InvalidImageName"), _IMAGE),
    "CreateContainerConfigError": "Check that the Secrets and ConfigMaps that it names exist, with the keys it needs.",
    "Unschedulable": "No machine can take it: check its requests, selectors, tolerations and volumes, or add machines.",
}
_ANY_ADVICE = "Remove that cause, or stop the job."
_READ = ("kind", "type", "time_us", "start_us", "family", "job", "task", "owner", "tier", "reason")


@dataclass
class Stuck:
    opens_us: int | None = None
    """When the alert opens, until it has."""
    reason: str = ""
    owner: str | None = None
    tier: str | None = None
    until_us: int = 0
    """When the alert resolves, unless there is news."""
    now_us: int = 0
    replaced_by_us: int = 0
    """Until then, a task that went without starting may come back as another."""
    since_us: dict[str, int] = field(default_factory=dict)
    """When each of the job's stuck tasks was last said to be so."""


@dataclass
class StuckPending:
    jobs: dict[str, Stuck] = field(default_factory=dict)
    """Those whose alert is open, or about to be."""
    ledger: Ledger = field(default_factory=Ledger)

    def observe(self, sight: Sight) -> list[AlertChange]:
        for stuck in self.jobs.values() if sight.gap_us else ():
            stuck.until_us += sight.gap_us
            stuck.replaced_by_us += sight.gap_us
        sight = replace(sight, recall=cache(sight.recall))
        for row in self._relevant(sight.records):
            self._advance(row["job"], row["time_us"])
            if row["blocked"]:
                self._block(row, sight)
            elif row["job"] in self.jobs:
                self._clear(row)
        for job in [job for job, stuck in self.jobs.items() if (stuck.opens_us or stuck.until_us) <= sight.clock_us]:
            self._advance(job, sight.clock_us)
        return self.ledger.take_changes()

    def to_bytes(self) -> bytes:
        return json.dumps([{job: vars(stuck) for job, stuck in self.jobs.items()}, self.ledger.saved()]).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "StuckPending":
        jobs, ledger = json.loads(data)
        return cls({job: Stuck(**fields) for job, fields in jobs.items()}, Ledger.restored(ledger))

    def _relevant(self, records: pa.Table) -> list[dict[str, Any]]:
        """Returns the records about tasks that are or become stuck, and the ends of their jobs."""
        blocked = np.zeros(len(records), bool)
        if "reason" in records.column_names and records["reason"].null_count < len(records):
            blocked = (numbers(records, "type") == EventType.UPDATE_PENDING) & (numbers(records, "kind") == Kind.TASK)
            blocked &= records["reason"].is_valid().to_numpy()
        if not len(records) or not (self.jobs or blocked.any()):
            return []
        jobs, tasks = column(records, "job"), column(records, "task")
        of_jobs = _among(jobs, [*self.jobs], blocked)
        if not of_jobs.any():
            return []
        of_tasks = _among(tasks, [task for stuck in self.jobs.values() for task in stuck.since_us], blocked)
        ends = (numbers(records, "kind") == Kind.JOB) & np.isin(numbers(records, "type"), ENDS)
        wanted = of_jobs & (of_tasks | ends) & (numbers(records, "time_us") < AFTER_TRACE_US)
        read = pa.table({"blocked": blocked, **{name: column(records, name) for name in _READ}})
        return read.filter(wanted).to_pylist()

    def _block(self, row: dict[str, Any], sight: Sight) -> None:
        job, (owner, tier) = row["job"], sight.recall(row["job"], row["family"])
        owner, tier = row["owner"] or owner, tier if row["tier"] is None else Tier(row["tier"])
        tier_name = None if tier is None else tier.name.lower()
        if sight.policy.mutes(KIND, job, owner, tier_name):
            return
        stuck = self.jobs.setdefault(job, Stuck(opens_us=row["time_us"] + GATHER_US))
        stuck.reason, stuck.owner, stuck.tier = row["reason"][:REASON_LENGTH], owner, tier_name
        stuck.now_us = max(stuck.now_us, row["time_us"])
        stuck.since_us[row["task"]] = row["time_us"]
        stuck.until_us = stuck.now_us + SILENT_US
        if not stuck.opens_us:
            self._send(job, stuck)

    def _clear(self, row: dict[str, Any]) -> None:
        job, stuck, used = row["job"], self.jobs[row["job"]], row["kind"] == Kind.USAGE
        now_us = max(stuck.now_us, row["time_us"])
        if row["kind"] == Kind.JOB:
            self._resolve(job, now_us, f"Job {job} has ended.")
        # A late event, or the last window of an earlier run, says nothing of the present.
        elif stuck.since_us.get(row["task"], AFTER_TRACE_US) <= row["start_us" if used else "time_us"]:
            del stuck.since_us[row["task"]]
            stuck.now_us = now_us
            if not used and row["type"] != EventType.SCHEDULE:
                stuck.replaced_by_us = now_us + GONE_US
            if not stuck.since_us:
                stuck.until_us = max(now_us + STARTED_US, stuck.replaced_by_us)

    def _advance(self, job: str, now_us: int) -> None:
        if (stuck := self.jobs.get(job)) and stuck.opens_us and stuck.opens_us <= now_us:
            stuck.now_us, stuck.opens_us = stuck.opens_us, None
            if stuck.since_us:
                self._send(job, stuck)
            else:
                del self.jobs[job]
        if (stuck := self.jobs.get(job)) and stuck.until_us <= now_us:
            forgotten = f"There has been no news of the stuck tasks of job {job} for 30 days."
            self._resolve(job, stuck.until_us, forgotten if stuck.since_us else f"No task of job {job} is stuck now.")

    def _send(self, job: str, stuck: Stuck) -> None:
        self.ledger.send((KIND, "job", job), _report(job, stuck), stuck.now_us, stuck.owner)

    def _resolve(self, job: str, now_us: int, resolution: str) -> None:
        del self.jobs[job]
        self.ledger.resolve((KIND, "job", job), now_us, resolution)


def _among(ids: pa.Array, known: list[str], blocked: np.ndarray) -> np.ndarray:
    wanted = pa.concat_arrays([pa.array(known, pa.string()), ids.filter(blocked)])
    return pc.is_in(ids, wanted).to_numpy(zero_copy_only=False)


def _report(job: str, stuck: Stuck) -> Report:
    reason, tier, tasks = stuck.reason, stuck.tier, len(stuck.since_us)
    advice = ADVICE.get(reason.partition(":")[0], _ANY_ADVICE)
    summary = f"{counted(tasks, 'task')} of job {job} cannot start ({reason}). {advice}"
    evidence = {"last_reason": reason, "sample_tasks": [*islice(stuck.since_us, NAMED_TASKS)]}
    return Report("warning", tasks, summary, evidence | ({"tier": tier} if tier else {}))
