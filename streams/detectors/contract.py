"""What a detector is given, and what it must do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self

import pyarrow as pa

from records.codes import Tier
from records.frames import Silence
from records.policy import Policy
from records.results import AlertChange


@dataclass(frozen=True)
class Sight:
    """One partition's next records. `clock_us` is the cluster's event time after them, or 0."""

    records: pa.Table
    """Those of its jobs."""
    by_machine: pa.Table
    """Those of its machines, as `records.placement` describes them."""
    clock_us: int
    policy: Policy
    recall: Callable[[str, int], tuple[str | None, Tier | None]] = lambda job, family: (None, None)
    """Gives a job's owner and tier, which most of its records leave out."""
    gap_us: int = 0
    """How long the source was silent just before these records. That is no quiet: postpone resolutions by it."""
    cluster: str = ""
    silence: Silence | None = None
    """What intake has noticed of silence. Only the first partition is told, so that there is one alert."""


class Detector(Protocol):
    """Made with no arguments. Its alerts must not depend on where frames end, or on what shares its partition."""

    def observe(self, sight: Sight) -> list[AlertChange]: ...

    def to_bytes(self) -> bytes: ...

    @classmethod
    def from_bytes(cls, data: bytes) -> Self: ...
