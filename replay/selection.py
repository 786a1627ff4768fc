"""The part of a trace to replay: a span of time, and a sample of its jobs or machines."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from records.errors import ForeshockError
from records.schema import column


@dataclass(frozen=True)
class Selection:
    """Records with `from_us <= time_us < until_us`, of the share `sample` of all jobs or machines.

    An id is in the sample or not whatever else the trace holds, and a larger sample contains a smaller one.
    """

    from_us: int | None = None
    until_us: int | None = None
    sample: float = 1.0
    sample_by: Literal["job", "machine"] = "job"

    def __post_init__(self) -> None:
        if not 0 < self.sample <= 1:
            raise ForeshockError(f"the sample must be above 0 and at most 1, not {self.sample}")
        if self.sample_by not in ("job", "machine"):
            raise ForeshockError(f"a sample is by job or by machine, not by {self.sample_by}")
        if self.from_us is not None and self.until_us is not None and self.from_us >= self.until_us:
            raise ForeshockError("--from must be earlier than --until")

    def apply(self, records: pa.Table) -> pa.Table:
        """Returns the selected ones among records of one kind."""
        if self.from_us is not None:
            records = records.filter(pc.greater_equal(records["time_us"], self.from_us))
        if self.until_us is not None:
            records = records.filter(pc.less(records["time_us"], self.until_us))
        if self.sample == 1:
            return records
        ids = column(records, self.sample_by)
        if self.sample_by == "machine":
            # A pending task has no machine. Keeping all such events would keep a third of the trace.
            ids = pc.coalesce(ids, pc.binary_join_element_wise(column(records, "job"), column(records, "task"), "/"))
        encoded = pc.dictionary_encode(ids)
        chosen = pa.array([_fraction(name) < self.sample for name in encoded.dictionary.to_pylist()], pa.bool_())
        return records.filter(chosen.take(encoded.indices).fill_null(True))


def _fraction(name: str) -> float:
    return int.from_bytes(blake2b(name.encode(), digest_size=6).digest()) / 2**48
