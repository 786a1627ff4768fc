"""How frames are cut into messages, and which records a worker refuses."""

import numpy as np
import pyarrow as pa
import pytest

from records import frames
from records.codes import EventType, Kind
from records.frames import MAX_MESSAGE_BYTES, BrokenFrame, Frame, Header
from records.schema import AFTER_TRACE_US, RECORD, concat

TASK = {"kind": Kind.TASK, "time_us": 9, "family": 1, "type": EventType.FAIL, "job": "j", "task": "t"}
MACHINE = {"kind": Kind.MACHINE, "time_us": 9, "family": 0, "machine": "m"}


def frame(*rows):
    records = pa.Table.from_pylist([{"seq": seq, **row} for seq, row in enumerate(rows)], RECORD)
    return Frame(Header(cluster_id=1, through=len(rows), clock_us=9), records)


def sent(whole, max_rows=100):
    return [frames.decode(message) for message in frames.encode(whole, max_rows)]


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"tier": 99}, "tier is outside"),
        ({"type": -1}, "type is outside"),
        ({"start_us": AFTER_TRACE_US + 1}, "start_us is outside"),
        ({"seq": 3}, "seq is outside"),
        ({"seq": 1}, "seq does not rise"),
        ({"family": None}, "a record has no family"),
        ({"task": None}, "a task record has no task"),
        ({"kind": Kind.USAGE}, "a usage record has no start_us"),
        ({"job": "é" * 513}, "a job id is over 1024 bytes"),
        ({"owner": "a\0"}, "owner holds a NUL"),
    ],
)
def test_one_unsound_record_among_others_is_refused(change, why):
    assert len(sent(frame(TASK, MACHINE, TASK))[0].records) == 3
    with pytest.raises(BrokenFrame, match=why):
        sent(frame(TASK, MACHINE, TASK | change))


def test_a_frame_without_records_tells_the_time():
    [received] = sent(Frame(frame().header, frame(TASK).records[:0]))
    assert (len(received.records), received.header.clock_us) == (0, 9)


@pytest.mark.parametrize("distinct", [True, False])
def test_a_large_frame_arrives_whole_in_messages_that_fit(distinct):
    rng = np.random.default_rng(0)
    whole = frame(*(TASK | {"owner": rng.bytes(500).hex() if distinct else "a" * 1000} for _ in range(5000)))
    messages = list(frames.encode(whole, 5000))
    assert len(messages) > 1 and max(map(len, messages)) <= MAX_MESSAGE_BYTES
    parts = [frames.decode(message) for message in messages]
    assert concat([part.records for part in parts])["owner"].equals(whole.records["owner"])
    assert [part.header.through for part in parts] == [part.records["seq"][-1].as_py() + 1 for part in parts]
