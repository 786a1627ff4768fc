"""Whatever the bytes, `decode` returns a frame that can be read whole, or says that it is broken."""

import random
import zlib

import pyarrow as pa
import pytest

from records import frames
from records.codes import EventType, Kind
from records.frames import CHECKSUM, MAGIC, PREFIX, VERSION, BrokenFrame, Frame, Header
from records.schema import RECORD

ROWS = [
    {"kind": Kind.TASK, "type": EventType.FAIL, "job": "j", "task": "é", "tier": 1, "cpu_request": 0.5},
    {"kind": Kind.USAGE, "start_us": 1, "job": "j", "task": "t", "cpu_distribution": [0.1, 0.2], "late": True},
    {"kind": Kind.REJECT, "source": "file", "position": 3, "reason": "why"},
]
RECORDS = pa.Table.from_pylist([{"time_us": 9, "seq": n, "family": 1, **row} for n, row in enumerate(ROWS)], RECORD)
[MESSAGE] = frames.encode(Frame(Header(cluster_id=1, through=3, clock_us=9), RECORDS), 100)
_, HEADER_BYTES, BODY_BYTES = PREFIX.unpack_from(MESSAGE, CHECKSUM.size)
PACKED = MESSAGE[CHECKSUM.size + PREFIX.size :]
BODY = pa.decompress(PACKED, BODY_BYTES, "zstd", asbytes=True)


def sealed(packed, body_bytes, header_bytes=HEADER_BYTES):
    checked = PREFIX.pack(VERSION, header_bytes, body_bytes) + packed
    return CHECKSUM.pack(MAGIC, zlib.crc32(checked)) + checked


def mutated(data, chance):
    at = chance.randrange(len(data))
    new = chance.choice([chance.randbytes(1), b"\0", b"\xff" * 4, b"\xff\xff\xff\x7f", bytes([data[at] ^ 1])])
    return data[:at] + new + chance.choice([data[at + len(new) :]] * 8 + [data[at:], b""])


def with_bad_body(chance):
    body = mutated(BODY, chance)
    return sealed(pa.compress(body, "zstd", asbytes=True), len(body))


MUTATIONS = {
    "body": with_bad_body,
    "compressed": lambda chance: sealed(mutated(PACKED, chance), BODY_BYTES),
    "lengths": lambda chance: sealed(PACKED, BODY_BYTES + chance.randint(-1, 1), chance.randrange(2 * BODY_BYTES)),
}


def test_any_change_fails_the_checksum():
    chance = random.Random(0)
    for message in {mutated(MESSAGE, chance) for _ in range(1000)} - {MESSAGE}:
        with pytest.raises(BrokenFrame):
            frames.decode(message)


@pytest.mark.parametrize("mutation", MUTATIONS)
def test_a_change_under_a_repaired_checksum_is_refused_or_harmless(mutation):
    chance, refused = random.Random(0), 0
    for _ in range(5000):
        try:
            frame = frames.decode(MUTATIONS[mutation](chance))
        except BrokenFrame:
            refused += 1
        else:
            [again] = frames.encode(frame, 100)
            assert repr(frames.decode(again).records["seq"].to_pylist()) == repr(frame.records["seq"].to_pylist())
            assert all(row["kind"] in list(Kind) for row in frame.records.to_pylist())
    assert refused > 1000
