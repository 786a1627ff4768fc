"""A checkpoint holds the state as it was when it was taken, in chunks that fit in Kafka messages."""

import numpy as np
import pytest

from records.errors import ForeshockError
from streams import layout
from streams.aggregates import memory
from streams.cluster import ClusterState
from streams.machines import layout as machines
from streams.worker import checkpoint


def filled(rows):
    held = ClusterState(through=7, clock_us=9)
    slots, _ = held.state.series.locate(np.random.default_rng(0).integers(1, 2**62, rows))
    values = held.state.series.rows["values"]
    values[slots] = np.random.default_rng(1).random(values[slots].shape)
    return held


@pytest.mark.parametrize("copied_bytes", [0, checkpoint.COPIED_BYTES], ids=["compressed at once", "copied"])
def test_the_state_may_change_while_its_chunks_are_read(monkeypatch, copied_bytes):
    monkeypatch.setattr(checkpoint, "COPIED_BYTES", copied_bytes)
    held = filled(10_000)
    expected = {name: array.copy() for name, array in held.arrays().items()}
    unread = checkpoint.dump({3: held})
    held.state.series.rows["values"] = 0
    chunks = [*unread]
    assert len(chunks) > 4 and all(0 < len(chunk) <= checkpoint.CHUNK_BYTES for chunk in chunks)
    [(cluster_id, restored)] = checkpoint.load(b"".join(chunks)).items()
    assert (cluster_id, restored.through, restored.clock_us) == (3, 7, 9)
    np.testing.assert_equal(restored.arrays(), expected)


def test_a_newer_checkpoint_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "VERSION", 99)
        saved = b"".join(checkpoint.dump({}))
    with pytest.raises(ForeshockError, match="has version 99"):
        checkpoint.load(saved)


def test_the_rows_are_those_of_this_version():
    """If this fails, raise the version and add a step to streams/upgrades.py."""
    rows = [layout.TASK, layout.SERIES, layout.JOB, layout.GROUP, layout.EVENT]
    rows += [memory.JOB, memory.TASK, memory.SERIES, machines.TENANT, machines.MACHINE]
    assert (checkpoint.VERSION, [row.itemsize for row in rows]) == (3, [240, 352, 392, 232, 40, 24, 176, 264, 144, 88])
