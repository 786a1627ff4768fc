"""Records that were parsed and still cannot be used: finding them, marking them and passing them on."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from records import strings
from records.codes import Kind
from records.frames import MAX_ID_BYTES
from records.public import EARLIEST_S
from records.schema import DAY_US, FIELDS, RECORD, SECOND_US, column, contiguous

MOST_AHEAD_S = 300
LONGEST_WINDOW_US = 366 * DAY_US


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


def checked(records: pa.Table, now_s: float) -> pa.Table:
    """Takes records of one kind, and refuses each for the first fault that it has."""
    for marked, reason in _faults(records, now_s):
        records = refuse(records, marked, reason)
    return records


def as_records(refused: pa.Table, topic: str) -> pa.Table:
    """Returns rejects as frames carry them: by their place in the topic, and with their `head` as text."""
    refused = refused.sort_by([("partition", "ascending"), ("offset", "ascending")])
    raw = [
        (head and head.decode(errors="backslashreplace").replace("\0", "\\x00")) or None
        for head in refused["head"].to_pylist()
    ]
    source = pc.binary_join_element_wise(f"{topic}[", refused["partition"].cast(pa.string()), "]", "")
    columns = [refused["kind"], refused["time_us"], source, refused["offset"], column(refused, "reason"), raw]
    return pa.table(columns, pa.schema(RECORD.field(name) for name in ("kind", "time_us", *FIELDS[Kind.REJECT])))


def _faults(records: pa.Table, now_s: float) -> Iterator[tuple[Any, str]]:
    """What the types cannot say, or only slowly."""
    time_us = records["time_us"].to_numpy()
    yield time_us < EARLIEST_S * SECOND_US, "its time is before the year 2000"
    yield time_us > (now_s + MOST_AHEAD_S) * SECOND_US, f"its time is over {MOST_AHEAD_S} s in the future"
    if "start_us" in records.column_names:
        start_us = records["start_us"].to_numpy()
        yield start_us > time_us, "its start is after its time, which is the window's end"
        yield start_us < time_us - LONGEST_WINDOW_US, "its window is over a year long"
    for name, values in zip(records.column_names, records.columns, strict=True):
        if values.type == pa.string():
            texts = contiguous(values)
            if not strings.characters(texts).all():
                yield pc.match_substring(texts, "\0"), f"its {name} holds a NUL character"
            if name not in ("reason", "labels", "machines") and (long := strings.lengths(texts) > MAX_ID_BYTES).any():
                yield long, f"its {name} is over {MAX_ID_BYTES} bytes"
