"""What the collector knows across its restarts: how far it is, and what it has said of each recent run and job."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from records.errors import ForeshockError
from records.schema import SECOND_US
from replay.formats.slurm.runs import ENDED

VERSION = 1
OVERLAP_S = 600
LONGEST_LAG_S = 7 * 86_400
_CURSOR = "cursor"

SENT = pa.schema(
    [
        ("subject", pa.string()),
        ("stage", pa.int8()),
        ("end_us", pa.int64()),
        ("sampled_us", pa.int64()),
        ("sampled_cpu_s", pa.float64()),
    ]
)
"""The last stage that was sent of a subject; and for a run, when sstat last measured it, and its CPU time by then."""


@dataclass(frozen=True)
class Cursor:
    since_s: int
    """When the cluster's story begins."""
    until_s: int
    """All that sacct showed of the time before this has been sent."""
    last_end_s: int
    version: int = VERSION

    @property
    def from_s(self) -> int:
        """From when to ask sacct. That depends on what slurmdbd has been seen to hold, and not on the time of day.

        The controller passes on the ends of jobs in order. However far it is behind, the missing ones are the later.
        """
        return max(self.since_s, self.last_end_s - OVERLAP_S, self.until_s - LONGEST_LAG_S)


class Memory:
    """Changes take effect here at once. `take_changes` gives them for the outlet to store with their records."""

    def __init__(self, stored: Mapping[str, Any], since_s: int) -> None:
        self._sent = dict(stored)
        self._changes: dict[str, Any] = {}
        cursor = self._sent.pop(_CURSOR, None)
        if cursor and cursor["version"] > VERSION:
            raise ForeshockError("A later release of Foreshock has been watching this cluster. Use that one.")
        self.cursor = Cursor(**cursor) if cursor else Cursor(since_s, since_s, since_s)

    def table(self) -> pa.Table:
        return pa.Table.from_pylist([*self._sent.values()], SENT)

    def note(self, subject: str, **facts: float) -> None:
        self._changes[subject] = self._sent[subject] = {**self._sent.get(subject, {}), "subject": subject, **facts}
        if facts.get("stage") == ENDED and facts["end_us"] > self.cursor.last_end_s * SECOND_US:
            self.cursor = replace(self.cursor, last_end_s=int(facts["end_us"] // SECOND_US))

    def forget(self, subject: str) -> None:
        del self._sent[subject]
        self._changes[subject] = None

    def reach(self, until_s: int) -> None:
        self.cursor = replace(self.cursor, until_s=until_s)

    def take_changes(self) -> dict[str, Any]:
        """First forgets what ended too long ago for sacct to show it again."""
        from_us = self.cursor.from_s * SECOND_US
        for subject in [name for name, sent in self._sent.items() if sent.get("end_us", from_us) < from_us]:
            self.forget(subject)
        changes, self._changes = self._changes, {}
        return changes | {_CURSOR: vars(self.cursor)}
