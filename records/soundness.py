"""Refuses records that would make the step index out of bounds, or PostgreSQL refuse their frame for ever."""

import pyarrow as pa

from records import strings
from records.codes import EventType, Kind, Tier
from records.schema import AFTER_TRACE_US, RECORD, REQUIRED, distinct_kinds

MAX_ID_BYTES = 1024  # a job's and a task's id together must fit in one entry of a PostgreSQL index
ALWAYS = ("kind", "time_us", "seq", "family")

_TYPES = dict(zip(RECORD.names, RECORD.types, strict=True))
_IDS = ("job", "task", "machine")
_TEXTS = {name for name, arrow_type in _TYPES.items() if arrow_type == pa.string()}
_LIMITS = {"kind": int(max(Kind)), "type": int(max(EventType)), "tier": int(max(Tier))}
_LIMITS |= {"time_us": AFTER_TRACE_US, "start_us": AFTER_TRACE_US}

Columns = dict[str, pa.Array]


def check(columns: Columns, through: int) -> None:
    """Takes valid Arrow arrays, of records numbered below `through`. Raises ValueError, which says what is wrong."""
    _check_types(columns)
    _check_numbers(columns, through)
    _check_required(columns)
    _check_texts(columns)


def _check_types(columns: Columns) -> None:
    for name, values in columns.items():
        if name not in _TYPES or not values.type.equals(_TYPES[name]):
            raise ValueError(f"column {name!r} of type {values.type} is not a field of a record")
    for name in ALWAYS:
        if name not in columns or columns[name].null_count:
            raise ValueError(f"a record has no {name}")


def _check_numbers(columns: Columns, through: int) -> None:
    for name, limit in {**_LIMITS, "seq": through - 1}.items():
        if (values := columns.get(name)) is not None:
            numbers = (values.drop_null() if values.null_count else values).to_numpy()
            if len(numbers) and (numbers.min() < 0 or int(numbers.max()) > limit):
                raise ValueError(f"{name} is outside 0 to {limit}")
    seq = columns["seq"].to_numpy()
    if (seq[1:] <= seq[:-1]).any():
        raise ValueError("seq does not rise")


def _check_required(columns: Columns) -> None:
    kinds = columns["kind"].to_numpy()
    present = distinct_kinds(kinds)
    for name in dict.fromkeys(name for kind in present for name in REQUIRED[kind]):
        if name not in columns:
            lacking = present
        elif columns[name].null_count:
            lacking = distinct_kinds(kinds[columns[name].is_null().to_numpy(zero_copy_only=False)])
        else:
            continue
        for kind in lacking:
            if name in REQUIRED[kind]:
                raise ValueError(f"a {kind.name.lower()} record has no {name}")


def _check_texts(columns: Columns) -> None:
    for name in columns.keys() & _IDS:
        if strings.lengths(columns[name]).max(initial=0) > MAX_ID_BYTES:
            raise ValueError(f"a {name} id is over {MAX_ID_BYTES} bytes")
    for name in columns.keys() & _TEXTS:
        if not strings.characters(columns[name]).min(initial=1):
            raise ValueError(f"{name} holds a NUL character")
