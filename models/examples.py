"""Lays out examples for storing, and reads them back into what the models learn from."""

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from models import features
from models.forecast import HISTORY_WINDOWS, HORIZON_WINDOWS
from records.codes import ENDS, FAILURES, EventType, Verdict
from records.schema import HOUR_US, MEASURES


class Head(IntEnum):
    """What an example is of. Examples are stored with this code, and each kind has a limit of its own."""

    START = 0
    JOB = 1
    RUNNING = 2
    FORECAST = 3
    TENANT = 4


BLOCK = np.dtype(
    [("count", np.float32), ("follows", np.float32), ("values", np.float32, (HISTORY_WINDOWS, len(MEASURES)))]
)
"""A forecaster's example: ten windows of a task, how many it had by then, and a bit for each that followed on."""

SURVIVAL_US = 12 * HOUR_US
"""A run that has gone on for this long counts in full as one that did not fail."""


class Columns:
    """Arrays of equal length that are sliced together."""

    time_us: np.ndarray

    def __len__(self) -> int:
        return len(self.time_us)

    def __getitem__(self, chosen: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Outcomes(Columns):
    """Rows of features with how each run, or job, turned out, in order of time."""

    time_us: np.ndarray
    rows: np.ndarray
    verdict: np.ndarray
    weight: np.ndarray
    job: np.ndarray

    @property
    def failed(self) -> np.ndarray:
        return self.verdict == Verdict.FAIL


@dataclass(frozen=True)
class Continuations(Columns):
    """Histories of usage with the windows that followed, in order of time."""

    time_us: np.ndarray
    history: np.ndarray
    future: np.ndarray


def run_outcomes(examples: pa.Table, now_us: int | np.ndarray) -> Outcomes:
    return _outcomes(examples, (Head.START, Head.RUNNING), features.RUN, now_us)


def job_outcomes(examples: pa.Table, now_us: int | np.ndarray) -> Outcomes:
    return _outcomes(examples, (Head.JOB,), features.JOB, now_us)


def _outcomes(examples: pa.Table, heads: tuple[Head, ...], layout: np.dtype, now_us: int | np.ndarray) -> Outcomes:
    """`now_us` is when the labels were read, for all examples or for each.

    Failures often come sooner than other ends, and a healthy service has no end at all. Leaving out the runs that
    are still going would make all look doomed, so they count as not failing, the more the longer they have lasted.
    Examples are drawn by their features alone, so that they give calibrated risks without their sampling weights.
    """
    age_us = now_us - examples["time_us"].to_numpy()
    examples, rows = decode(examples.append_column("age_us", pa.array(age_us)), heads, layout)
    label = examples["label"].fill_null(-1).to_numpy()
    weight = np.where(label < 0, np.minimum(examples["age_us"].to_numpy() / SURVIVAL_US, 1), np.isin(label, ENDS))
    job = examples["job"].combine_chunks().dictionary_encode().indices.to_numpy()
    return Outcomes(examples["time_us"].to_numpy(), rows, verdicts(label), weight, job)[weight > 0]


def verdicts(ends: np.ndarray) -> np.ndarray:
    """Returns the Verdict for each EventType."""
    return np.select([np.isin(ends, FAILURES), ends == EventType.FINISH], [Verdict.FAIL, Verdict.FINISH], Verdict.OTHER)


def continuations(examples: pa.Table) -> Continuations:
    """Puts each task's blocks end to end, and takes every window whose next six are there as an example."""
    examples, blocks = decode(examples, (Head.FORECAST,), BLOCK)
    order = np.argsort(examples["subject"].to_numpy(), kind="stable")
    subject, time_us, blocks = (
        examples["subject"].to_numpy()[order],
        examples["time_us"].to_numpy()[order],
        blocks[order],
    )
    joined = np.zeros(len(blocks), bool)
    joined[1:] = (subject[1:] == subject[:-1]) & (np.diff(blocks["count"]) == HISTORY_WINDOWS)
    chain = np.repeat(np.cumsum(~joined), HISTORY_WINDOWS)
    windows = blocks["values"].reshape(-1, len(MEASURES))
    follows = (blocks["follows"].astype(int)[:, None] >> np.arange(HISTORY_WINDOWS)[::-1] & 1).ravel() > 0
    last = np.arange(len(windows) - HORIZON_WINDOWS)
    last = last[(chain[last] == chain[last + HORIZON_WINDOWS]) & follows[last + 1]]
    known_us = time_us[(last + HORIZON_WINDOWS) // HISTORY_WINDOWS]
    before, after = last[:, None] + np.arange(1 - HISTORY_WINDOWS, 1), last[:, None] + np.arange(1, HORIZON_WINDOWS + 1)
    remembered = (before >= 0) & (chain[before] == chain[last, None])
    history = np.where(remembered[:, :, None], windows[before], np.float32("nan"))
    future = np.where(follows[after].cumprod(axis=1)[:, :, None], windows[after], np.float32("nan"))
    return Continuations(known_us, history, future)[np.argsort(known_us, kind="stable")]


def encode(rows: np.ndarray) -> pa.Array:
    """Returns the `inputs` column of EXAMPLES: the bytes of each row."""
    inputs = pa.Array.from_buffers(pa.binary(rows.itemsize), len(rows), [None, pa.py_buffer(rows.view(np.uint8))])
    return inputs.cast(pa.binary())


def decode(examples: pa.Table, heads: tuple[Head, ...], layout: np.dtype) -> tuple[pa.Table, np.ndarray]:
    """Returns the examples of these heads in order of time, but for any that an earlier release laid out otherwise."""
    wanted = pc.is_in(examples["head"], pa.array(heads, examples["head"].type))
    examples = examples.filter(pc.and_(wanted, pc.equal(pc.binary_length(examples["inputs"]), layout.itemsize)))
    examples = examples.sort_by([("time_us", "ascending"), ("subject", "ascending")])
    return examples, np.frombuffer(b"".join(examples["inputs"].to_pylist()), layout)
