"""Turns a batch of JSON messages into a table of records, with a reject in place of each that cannot be used.

msgspec parses and checks each message. `map` drives it and gathers the columns, so the loops run in C.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import reduce
from itertools import compress, repeat
from operator import iadd, itemgetter, sub
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import astuple
from xxhash import xxh3_64_intdigest

from records import public
from records.codes import EventType, Kind, Tier
from records.frames import MAX_ID_BYTES
from records.public import EARLIEST_S, MAX_RECORD_BYTES
from records.schema import DAY_US, RECORD, SECOND_US, column, concat, contiguous, to_datetime

HEARTBEAT = -1
"""The `kind` of a heartbeat, which never leaves intake."""

MOST_AHEAD_S = 300
LONGEST_WINDOW_US = 366 * DAY_US
RAW_BYTES = 400

_EPOCH = to_datetime(0)
_EMPTY = pa.scalar("")
_CODES = {"type": EventType, "tier": Tier}
_CODE_NAMES = {field: pa.array([code.name.lower() for code in codes]) for field, codes in _CODES.items()}
_NOT_TEXT = {field.name: field.type for field in RECORD if field.type != pa.string()}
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
_write_sorted = msgspec.json.Encoder(order="sorted").encode
_pack_into = msgspec.msgpack.Encoder().encode_into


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
            tables.append(_checked(pa.table(known | _columns(some)), now_s))
    return concat(tables)


def refuse(records: pa.Table, marked: Any, reason: str) -> pa.Table:
    """Turns the marked records into rejects, in place. Those that are rejects already keep their reason."""
    marked = pa.array(marked)
    if not marked.true_count:
        return records
    marked = pc.and_(marked.fill_null(False), pc.not_equal(column(records, "kind"), Kind.REJECT))
    if "reason" not in records.column_names:
        records = records.append_column("reason", column(records, "reason"))
    for name, value in {"kind": Kind.REJECT, "time_us": 0, "reason": reason}.items():
        values = pc.if_else(marked, pa.scalar(value, records[name].type), records[name])
        records = records.set_column(records.column_names.index(name), name, values)
    return records


def only(records: pa.Table, marked: np.ndarray) -> pa.Table:
    """Unlike `filter`, copies nothing if all are marked."""
    return records if marked.all() else records.filter(marked)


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


def _columns(records: list[Any]) -> dict[str, Any]:
    """Takes records of one type. Leaves out the fields that none of them has."""
    count, names = len(records), records[0].__struct_fields__
    columns: dict[str, Any] = {"digest": _digests(records)}
    cells: list[Any] = reduce(
        iadd, map(astuple, records), []
    )  # far quicker than a pass over the records for each field
    for place, name in enumerate(names):
        values = cells[place :: len(names)]
        if values[0] is None and values == [None] * count:
            continue
        if name in ("time", "start"):
            columns[f"{name}_us"] = _microseconds(values)
        elif name == "labels":
            written = pa.array([*map(_write_sorted, values)], pa.binary()).cast(pa.string())
            columns[name] = pc.if_else(pc.equal(written, "null"), None, written)
        elif name in _CODE_NAMES:
            columns[name] = pc.index_in(pa.array(values, pa.string()), _CODE_NAMES[name]).cast(pa.int8())
        elif name in _NOT_TEXT:
            columns[name] = pa.array(values, _NOT_TEXT[name])
        else:
            columns[name] = _texts(values)
    return columns


def _digests(records: list[Any]) -> np.ndarray:
    """Hashes each record's MessagePack. Digests are stored, so a record must always pack alike."""
    buffer = bytearray()  # each record in turn is packed into it and hashed, which spares an allocation
    turns = zip(map(_pack_into, records, repeat(buffer)), map(xxh3_64_intdigest, repeat(buffer)), strict=False)
    try:
        return np.fromiter(map(itemgetter(1), turns), np.uint64, len(records))
    except OverflowError:  # MessagePack is quicker, and only JSON can write an id of over 64 bits
        if len(records) == 1:
            return np.array([xxh3_64_intdigest(msgspec.json.encode(records[0]))], np.uint64)
        return np.concatenate([_digests([record]) for record in records])


def _microseconds(times: list[Any]) -> np.ndarray:
    """Takes date-times and Unix seconds, in any mix."""
    with suppress(TypeError):
        return np.rint(np.fromiter(times, np.float64, len(times)) * SECOND_US).astype(np.int64)
    with suppress(TypeError):
        return pa.array([*map(sub, times, repeat(_EPOCH))], pa.duration("us")).to_numpy().astype(np.int64)
    written = np.fromiter(map(isinstance, times, repeat(datetime)), bool, len(times))
    mixed, time_us = np.fromiter(times, object, len(times)), np.zeros(len(times), np.int64)
    for rows in (written, ~written):
        time_us[rows] = _microseconds(mixed[rows].tolist())
    return time_us


def _texts(values: list[Any]) -> pa.Array:
    """Numbers become their digits, and empty text becomes null."""
    try:
        texts = pa.array(values, pa.string())
    except pa.ArrowTypeError:
        given = np.not_equal(np.fromiter(values, object, len(values)), None)  # type: ignore[call-overload]
        texts = pa.array([*map(str, values)], pa.string(), mask=~given)
    empty = pc.equal(texts, _EMPTY)
    return pc.if_else(empty, None, texts) if empty.true_count else texts


def _checked(records: pa.Table, now_s: float) -> pa.Table:
    for marked, reason in _faults(records, now_s):
        records = refuse(records, marked, reason)
    return records


def _faults(records: pa.Table, now_s: float) -> Iterator[tuple[Any, str]]:
    """What the types cannot say, or only slowly."""
    time_us = records["time_us"].to_numpy()
    yield time_us < EARLIEST_S * SECOND_US, "its time is before the year 2000"
    yield time_us > (now_s + MOST_AHEAD_S) * SECOND_US, f"its time is over {MOST_AHEAD_S} s in the future"
    if "start_us" in records.column_names:
        start_us = records["start_us"].to_numpy()
        yield start_us > time_us, "its start is after its time, which is the window's end"
        yield start_us < time_us - LONGEST_WINDOW_US, "its window is over a year long"
    any_long = records["size"].to_numpy().max() > MAX_ID_BYTES  # no text is longer than its message
    for name, values in zip(records.column_names, records.columns, strict=True):
        if values.type == pa.string():
            texts = contiguous(values)
            if not np.frombuffer(texts.buffers()[2], np.uint8).all():
                yield pc.match_substring(texts, "\0"), f"its {name} holds a NUL character"
            if any_long and name not in ("reason", "labels", "machines"):
                yield pc.greater(pc.binary_length(texts), MAX_ID_BYTES), f"its {name} is over {MAX_ID_BYTES} bytes"
