"""Turns a batch of JSON messages into a table of records, with a reject in place of each that cannot be used."""

from contextlib import suppress
from itertools import compress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from records import public
from records.codes import Kind
from records.public import MAX_RECORD_BYTES
from records.schema import concat
from replay.intake.columns import gather
from replay.intake.rejects import checked

HEARTBEAT = -1
"""The `kind` of a heartbeat, which never leaves intake."""

RAW_BYTES = 400

_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


class _Addressed(msgspec.Struct):
    cluster: public.ClusterName = public.DEFAULT_CLUSTER


class _Refusal(msgspec.Struct, gc=False):
    reason: str
    cluster: str | None


_KINDS: dict[type, int] = {
    public.TaskEvent: Kind.TASK,
    public.JobEvent: Kind.JOB,
    public.Usage: Kind.USAGE,
    public.MachineEvent: Kind.MACHINE,
    public.MachineUsage: Kind.MACHINE_USAGE,
    public.Heartbeat: HEARTBEAT,
    _Refusal: Kind.REJECT,
}
_parse = msgspec.json.Decoder(public.PublicRecord).decode
_parse_address = msgspec.json.Decoder(_Addressed).decode


def decode(messages: list[bytes | None], now_s: float) -> pa.Table:
    """Takes one message or more, and returns a row for each, in no particular order. No content makes it raise.

    Beside a record's fields there are `row` (the message's index), `cluster` (null if it cannot be told), `digest`
    (the same for messages with the same values), `size`, and `head` (the message's first bytes).
    """
    raw = pa.array(messages, pa.large_binary())
    sizes = pc.binary_length(raw).fill_null(0).to_numpy()
    readable = (sizes > 0) & (sizes <= MAX_RECORD_BYTES)
    parsed = _parse_all(messages if readable.all() else pc.if_else(readable, raw, b"").to_pylist())
    for row in np.flatnonzero(~readable):
        too_big = f"it has {sizes[row]:,} bytes, over the limit of {MAX_RECORD_BYTES:,}"
        parsed[row] = _Refusal(too_big if sizes[row] else "the message is empty", None)
    kinds = np.fromiter(map(_KINDS.get, map(type, parsed)), np.int8, len(parsed))
    heads = pc.binary_slice(raw, 0, RAW_BYTES) if sizes.max() > RAW_BYTES else raw
    tables = []
    for kind in np.unique(kinds).tolist():
        rows, some = np.flatnonzero(kinds == kind), [*compress(parsed, (kinds == kind).tolist())]
        head = heads if len(rows) == len(heads) else heads.take(rows)
        known = {"kind": kinds[rows], "row": rows, "size": sizes[rows], "head": head}
        if kind == Kind.REJECT:
            tables.append(pa.table(known | _refusals(some)))
        else:
            tables.append(checked(pa.table(known | gather(some)), now_s))
    return concat(tables)


def _parse_all(messages: list[Any]) -> list[Any]:
    parsed: list[Any] = []
    left = iter(messages)
    while len(parsed) < len(messages):
        try:
            parsed += map(_parse, left)  # keeps what came before an error, and `left` carries on after it
        except _UNREADABLE as error:
            parsed.append(_Refusal(_explain(error), _cluster_of(messages[len(parsed)])))
    return parsed


def _explain(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, UnicodeError):
        return "its text is not UTF-8"
    text = str(error).replace("\0", "\\0")
    return text if len(text) <= 200 else f"{text[:120]} ... {text[-60:]}"  # the end names the field


def _cluster_of(message: bytes) -> str | None:
    with suppress(*_UNREADABLE):
        return _parse_address(message).cluster
    return None


def _refusals(refusals: list[_Refusal]) -> dict[str, Any]:
    return {
        "time_us": np.zeros(len(refusals), np.int64),
        "digest": np.zeros(len(refusals), np.uint64),
        "reason": [refusal.reason for refusal in refusals],
        "cluster": pa.array([refusal.cluster for refusal in refusals], pa.string()),
    }
