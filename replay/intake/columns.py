"""Turns parsed records into Arrow columns. `map` drives every loop over them, so that it runs in C."""

from contextlib import suppress
from datetime import datetime
from functools import reduce
from itertools import repeat
from operator import iadd, itemgetter, sub
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import astuple
from xxhash import xxh3_64_intdigest

from records.codes import EventType, Tier
from records.schema import RECORD, SECOND_US, to_datetime

_EPOCH = to_datetime(0)
_EMPTY = pa.scalar("")
_CODES = {"type": EventType, "tier": Tier}
_CODE_NAMES = {field: pa.array([code.name.lower() for code in codes]) for field, codes in _CODES.items()}
_NOT_TEXT = {field.name: field.type for field in RECORD if field.type != pa.string()}

_write_sorted = msgspec.json.Encoder(order="sorted").encode
_pack_into = msgspec.msgpack.Encoder().encode_into


def gather(records: list[Any]) -> dict[str, Any]:
    """Takes records of one type. Returns their `digest`, and a column for each field that any of them has."""
    count, names = len(records), records[0].__struct_fields__
    columns: dict[str, Any] = {"digest": _digests(records)}
    # Row after row, all in one list: that is far quicker than a pass over the records for each field.
    cells: list[Any] = reduce(iadd, map(astuple, records), [])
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
