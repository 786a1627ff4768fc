"""The frame: one Kafka message that holds many records of one cluster, in order.

A message is `CHECKSUM` and `PREFIX`, then a zstd block of the header's JSON followed by Arrow IPC streams: the records
by family and, from version 2 on and if there are any, those by machine.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated

import pyarrow as pa
from isal.isal_zlib import crc32
from pydantic import BaseModel, ConfigDict, Field

from records import soundness
from records.errors import ForeshockError
from records.policy import Policy
from records.schema import AFTER_TRACE_US, RECORD, clock_after, column
from records.soundness import ALWAYS

VERSION = 2
MAGIC = b"FSHK"
CHECKSUM = struct.Struct("<4sI")  # magic, CRC-32 of all that follows
PREFIX = struct.Struct("<HII")  # version, bytes of header, bytes of header and records
MAX_MESSAGE_BYTES = 900_000  # under the 1 MB that brokers and clients accept by default
MAX_UNPACKED_BYTES = 64 << 20
MAX_ID_BYTES = soundness.MAX_ID_BYTES

_WORTH_PACKING_BYTES = 4 * MAX_MESSAGE_BYTES
"""A larger frame seldom compresses enough for one message, so it is halved without trying."""

NO_RECORDS = pa.schema(RECORD.field(name) for name in ALWAYS).empty_table()


class BrokenFrame(ValueError):
    """The message is not a frame, or not one whose records can be stored."""


Time = Annotated[int, Field(ge=0, lt=AFTER_TRACE_US)]


class Silence(BaseModel):
    """Where a live source's silences stand. Every later frame repeats it, so one that comes twice changes nothing."""

    model_config = ConfigDict(frozen=True)

    total_us: Time = Field(default=0, description="All of them together, in whole minutes.")
    noticed_us: Time = Field(default=0, description="The wall time at which intake noticed the latest, or 0.")
    ended_us: Time = Field(default=0, description="The wall time at which that one ended, or 0.")


class Header(BaseModel):
    """All that decides results, other than the records. It travels with them so that recovery repeats exactly."""

    model_config = ConfigDict(frozen=True)

    cluster_id: int = Field(ge=0, lt=2**63)
    through: int = Field(ge=0, lt=2**63, description="This partition has now been sent every `seq` below this.")
    clock_us: int = Field(ge=0, lt=AFTER_TRACE_US, description="The cluster's event time after these records.")
    model_id: int | None = Field(default=None, ge=0, lt=2**31, description="None turns predictions off.")
    policy: Policy = Policy()
    flush: bool = Field(default=False, description="Nothing follows for now.")
    silence: Silence = Silence()


@dataclass(frozen=True)
class Frame:
    header: Header
    records: pa.Table
    by_machine: pa.Table = field(default_factory=lambda: NO_RECORDS)
    """The partition's share of the narrow stream, for the same span of `seq`."""


def encode(frame: Frame, max_rows: int) -> Iterator[bytes]:
    """Yields the frame as one message, or as several if it has more than `max_rows` or is too big for Kafka."""
    return (message for _, message in split(frame, max_rows))


def split(frame: Frame, max_rows: int) -> Iterator[tuple[Frame, bytes]]:
    """Like `encode`, with the part of the frame that each message holds."""
    both = frame.records, frame.by_machine
    rows = max(map(len, both))
    if rows <= 1 or (rows <= max_rows and _worth_packing(both)):
        message = _pack(frame)
        if len(message) <= MAX_MESSAGE_BYTES or rows <= 1:
            yield frame, message
            return
    through = max(both, key=len)["seq"][rows // 2].as_py()
    cuts = [(records, records["seq"].to_numpy().searchsorted(through)) for records in both]
    firsts = [records[:cut] for records, cut in cuts]
    latest_us = max(map(clock_after, firsts))
    midway = {"through": through, "clock_us": min(latest_us, frame.header.clock_us), "flush": False}
    yield from split(Frame(frame.header.model_copy(update=midway), *firsts), max_rows)
    yield from split(Frame(frame.header, *(records[cut:] for records, cut in cuts)), max_rows)


def _worth_packing(both: tuple[pa.Table, ...]) -> bool:
    # The first measure is far quicker, but counts the whole of what a slice was cut from.
    return (
        sum(records.get_total_buffer_size() for records in both) <= _WORTH_PACKING_BYTES
        or sum(records.nbytes for records in both) <= _WORTH_PACKING_BYTES
    )


def _pack(frame: Frame) -> bytes:
    header = frame.header.model_dump_json().encode()
    sink = pa.BufferOutputStream()
    sink.write(header + b" " * (-len(header) % 8))  # Arrow reads in place only from aligned memory
    header_bytes = sink.tell()
    for records in (frame.records, frame.by_machine) if len(frame.by_machine) else (frame.records,):
        rows, columns = len(records), _columns(records)
        filled = [name for name, values in columns.items() if values.null_count < rows or name in ALWAYS]
        batch = pa.RecordBatch.from_arrays([columns[name] for name in filled], filled)
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
    body = sink.getvalue()
    checked = PREFIX.pack(VERSION, header_bytes, body.size) + pa.compress(body, "zstd", asbytes=True)
    return CHECKSUM.pack(MAGIC, crc32(checked)) + checked


def _columns(records: pa.Table) -> dict[str, pa.Array]:
    """A batch hands out its columns several times faster than a table does."""
    [batch] = records.combine_chunks().to_batches() or [pa.RecordBatch.from_pylist([], records.schema)]
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def decode(message: bytes) -> Frame:
    """Raises `BrokenFrame` for what must be rejected, and `ForeshockError` for a sound frame from a newer release."""
    checked = memoryview(message)[CHECKSUM.size :]
    if len(checked) < PREFIX.size or CHECKSUM.unpack_from(message) != (MAGIC, crc32(checked)):
        raise BrokenFrame("it does not begin with a frame's mark and checksum")
    version, header_bytes, body_bytes = PREFIX.unpack_from(checked)
    if version > VERSION:
        raise ForeshockError(f"A frame has version {version}, and this worker reads up to {VERSION}. Upgrade it.")
    if body_bytes > MAX_UNPACKED_BYTES:
        raise BrokenFrame(f"it unpacks to {body_bytes} bytes, over the limit of {MAX_UNPACKED_BYTES}")
    try:
        body = pa.decompress(checked[PREFIX.size :], body_bytes, "zstd")
        header = Header.model_validate_json(body[:header_bytes].to_pybytes())
        streams = pa.BufferReader(body[header_bytes:])
        records = _read(streams, header)
        by_machine = _read(streams, header) if streams.tell() < streams.size() else NO_RECORDS
        if column(by_machine, "machine").null_count:
            raise ValueError("a record in the stream by machine has no machine")
    except (pa.ArrowException, OSError, ValueError) as error:
        raise BrokenFrame(str(error)) from error
    return Frame(header, records, by_machine)


def _read(streams: pa.BufferReader, header: Header) -> pa.Table:
    records = pa.ipc.open_stream(streams).read_all()
    records.validate(full=True)
    columns = _columns(records)
    if len(columns) < records.num_columns:
        raise ValueError("a column is repeated")
    soundness.check(columns, header.through)
    return records
