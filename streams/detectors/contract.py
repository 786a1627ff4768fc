"""What a detector is given, and what it must do."""

from dataclasses import dataclass
from typing import Protocol, Self

import pyarrow as pa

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


class Detector(Protocol):
    """Made with no arguments. Its alerts must not depend on where frames end, or on what shares its partition."""

    def observe(self, sight: Sight) -> list[AlertChange]: ...

    def to_bytes(self) -> bytes: ...

    @classmethod
    def from_bytes(cls, data: bytes) -> Self: ...
