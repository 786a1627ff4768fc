"""Gives each record its number and its family, which decides its partition."""

from collections.abc import Callable
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from records.schema import column

REMEMBERED_JOBS = 500_000

Pin = Callable[[pa.Table], dict[str, int]]
"""Takes jobs at first sight (`job`, `owner`, `seq`, `family`) and returns the family that holds for each."""


class Router:
    """Keeps a job with its owner's other jobs, although most of its records do not name the owner.

    A job's family is fixed at first sight: its owner's if that record names one, else its own. With `pin`, that
    choice outlives the process and memory is bounded. Without, it is kept in memory alone.
    """

    def __init__(self, next_seq: int = 0, pin: Pin | None = None) -> None:
        self.next_seq = next_seq
        self._pin = pin
        self._families: dict[str, int] = {}

    def route(self, records: pa.Table) -> pa.Table:
        """Adds `seq` and `family`. Records without a job have family 0."""
        records = records.append_column("seq", pa.array(np.arange(self.next_seq, self.next_seq + records.num_rows)))
        self.next_seq += records.num_rows
        if self._pin and len(self._families) > REMEMBERED_JOBS:
            self._families.clear()
        encoded = pc.dictionary_encode(column(records, "job"))
        jobs = encoded.dictionary.to_pylist()
        if unseen := [code for code, job in enumerate(jobs) if job not in self._families]:
            # Codes are given in order of appearance, so the highest so far reaches each at its first record.
            highest = np.maximum.accumulate(encoded.indices.fill_null(-1).to_numpy())
            self._learn(records, highest.searchsorted(unseen))
        families = pa.array([self._families[job] for job in jobs], pa.int64())
        return records.append_column("family", families.take(encoded.indices).fill_null(0))

    def _learn(self, records: pa.Table, rows: np.ndarray) -> None:
        firsts = {name: column(records, name).take(rows) for name in ("job", "owner", "seq")}
        jobs, owners = firsts["job"].to_pylist(), firsts["owner"].to_pylist()
        families = [_hash(f"owner {owner}" if owner else f"job {job}") for job, owner in zip(jobs, owners, strict=True)]
        if self._pin:
            self._families.update(self._pin(pa.table({**firsts, "family": families})))
        else:
            self._families.update(zip(jobs, families, strict=True))


def _hash(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest()) >> 1
