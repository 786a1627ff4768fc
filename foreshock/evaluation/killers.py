"""Flags of killer tasks, against the tasks that did go on failing.

A killer has at least `killer_failures` fail events in the scored period. Accuracy is over all tasks with a start or an
end; killers are rare, so compare it with flagging nothing. Lead is the mean time from a killer's flag to its last
failure. Saved is the share of the killers' failed CPU time in runs that began at or after the flag.

"Analysis of Frequently Failing Tasks and Rescheduling Strategy in the Cloud System" reports on the whole 2011 month.
These definitions are our own, and a shorter trace cuts lead and saving, so its figures are not like for like.
"""

from dataclasses import dataclass

import pandas as pd

from foreshock.evaluation.recording import Recording
from foreshock.evaluation.section import OURS, Section, share, table
from records.codes import EventType
from records.schema import AFTER_TRACE_US, MINUTE_US

RULE_FAILURES = {"rule: 2nd failure": 2, "rule: 5th failure": 5}
PUBLISHED = {"the paper, on its own data": {"accuracy": 0.936, "lead_minutes": 633.0, "saved": 0.866}}


@dataclass(frozen=True)
class Tasks:
    """The tasks that have a start or an end in a period."""

    ids: pd.Index
    failures: pd.DataFrame
    """Each with its `ordinal` within the period, its run's `start_us`, and its `cost`: CPU request times length."""
    wasted: pd.DataFrame
    """The failures of killers."""

    @classmethod
    def since(cls, lifecycle: pd.DataFrame, from_us: int, killer_failures: int) -> "Tasks":
        events = lifecycle[["task", "type", "time_us", "cpu_request"]]
        events = events.assign(start_us=events.groupby("task")["time_us"].shift())
        events = events[(events["time_us"] >= from_us) & (events["time_us"] < AFTER_TRACE_US)]
        failures = events[events["type"] == EventType.FAIL]
        failures = failures.assign(
            ordinal=failures.groupby("task").cumcount() + 1,
            cost=failures["cpu_request"] * (failures["time_us"] - failures["start_us"]),
        )
        killer = failures.groupby("task")["ordinal"].transform("max") >= killer_failures
        return cls(pd.Index(events["task"].unique()), failures, failures[killer])

    def judge(self, flags: pd.DataFrame) -> dict[str, float]:
        """Takes rows of `task` and `time_us`. A task's first flag counts."""
        flagged_us = flags.groupby("task")["time_us"].min()
        last_us = self.wasted.groupby("task")["time_us"].max()
        lead_us = (last_us - flagged_us).dropna()
        wrong = len(flagged_us) + len(last_us) - 2 * len(lead_us)
        saved = self.wasted["start_us"] >= self.wasted["task"].map(flagged_us)
        return {
            "flagged": len(flagged_us),
            "accuracy": 1 - share(wrong, len(self.ids)),
            "precision": share(len(lead_us), len(flagged_us)),
            "recall": share(len(lead_us), len(last_us)),
            "lead_minutes": lead_us.mean() / MINUTE_US,
            "saved": share(self.wasted["cost"][saved].sum(), self.wasted["cost"].sum()),
        }

    def compare(self, flags: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        """Returns the tables that set these flags beside the plain rules' and the paper's figures."""
        rules = {name: self.failures[self.failures["ordinal"] == count] for name, count in RULE_FAILURES.items()}
        judged = {
            name: self.judge(rows) for name, rows in (flags | rules | {"flag nothing": self.failures[:0]}).items()
        }
        counts = {"tasks": len(self.ids), "killers": self.wasted["task"].nunique(), "their_failures": len(self.wasted)}
        return {"tasks": table({"all": counts}), "flags": table(judged | PUBLISHED)}


def killers(recording: Recording) -> Section:
    section, least = Section("killers", "Killer tasks"), recording.policy.killer_failures
    tasks = Tasks.since(recording.lifecycle, recording.from_us, least)
    firsts = recording.flags.drop_duplicates("task")
    flags = firsts[firsts["time_us"] >= recording.from_us]
    if tasks.wasted.empty:
        return section.lacking(f"no task fails {least} times in the scored period ({len(flags):,} were flagged)")
    rows = {OURS: flags}
    carried = firsts[(firsts["time_us"] < recording.from_us) & firsts["task"].isin(tasks.failures["task"])]
    if len(carried):
        rows[f"{OURS}, with earlier flags"] = pd.concat([flags, carried.assign(time_us=recording.from_us)])
        section.notes.append(
            f"{len(carried):,} of the tasks that fail in the period were flagged before it. The first row counts "
            "them as never flagged, and the second as flagged when it begins. The rules count failures afresh."
        )
    section.tables = tasks.compare(rows)
    section.notes += [
        f"A killer fails at least {least} times in the scored period. Lead runs from its flag to its last failure. "
        "Saved is the share of the killers' failed CPU time that began after their flag.",
        "The paper's figures are not like for like. It had a month of trace, and lead and saving grow with the time "
        "that a loop has to run. Our accuracy is over all tasks, so flagging nothing scores high too.",
    ]
    return section
