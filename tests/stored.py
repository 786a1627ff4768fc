"""Stores a story in PostgreSQL as a worker would, with no Kafka."""

from contextlib import closing

from foreshock.offline import Replay
from records.policy import Policy
from storage import clusters, ownership
from storage.migrate import migrate
from storage.rows import Batch, rows_of
from storage.writer import Writer
from streams.aggregates import Memory, observe, totals


def store(database, story, name="prod", model=None, frame_rows=10_000):
    """Stores the story as the cluster `name`, up to its present time. Returns the step's results, frame by frame."""
    migrate(database)
    cluster = clusters.ensure(database, name, "live", "UTC", 1)
    ownership.register(database, "frames", "id", {0: range(0)})
    claim = ownership.claim(database, "frames", 0)
    records, replay = story.table(), Replay(model, Policy())
    frames = [records.slice(first, frame_rows) for first in range(0, len(records), frame_rows)]
    played = list(replay.run(frames))
    progress = {"through": len(records), "clock_us": story.now_us, "live_tasks": 0}
    memory = Memory()
    with closing(Writer(database, claim)) as writer:
        for offset, results in enumerate(played, claim.next_offset):
            added = totals(observe(memory, results.records, 0, Policy()))
            batch = Batch(cluster, rows_of(results, name, 1 if model else None), added, progress=progress)
            writer.commit(range(offset, offset + 1), batch)
    return played
