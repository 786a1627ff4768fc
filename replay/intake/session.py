"""Intake at work under one lease: read, hold, release, write ahead, publish.

What is released when depends on the wall clock, so it cannot be worked out again after a crash. Each frame is
therefore committed, with the offsets that it came from, before Kafka sees it, and is sent again until it is stored.
"""

import logging
import time

import numpy as np
import pyarrow as pa

from records import frames
from records.admin import Admin
from records.sender import Sender
from replay.intake import metrics
from replay.intake.decoding import decode
from replay.intake.instants import Sorter
from replay.intake.reader import Messages, Reader, survey
from replay.intake.repeats import Repeats
from replay.intake.roster import Roster
from replay.intake.stream import Setup, Stream
from replay.playback import MOST_AHEAD
from storage import intake
from storage.intake import Commit, Entry, Position
from storage.leases import Lease

log = logging.getLogger(__name__)

HELD_BYTES = 256 << 20
"""Shared evenly by the partitions. A partition that has used up its share is not read."""

RECORD_OVERHEAD_BYTES = 300
MOST_UNSTORED_ENTRIES = 10_000
ENTRY_ROWS = 16_384
"""So many records usually fit in one message. An entry that does not is packed again, in halves."""

DEAF_S = 5
"""After a longer pause between turns, as when a service was down, the sources get their full time again."""


class Session:
    """After any exception but Kafka's, memory is ahead of the database: close the session and open another."""

    def __init__(self, setup: Setup, lease: Lease, admin: Admin, sender: Sender) -> None:
        self._setup, self._lease = setup, lease
        found = survey(admin, lease.topic)
        positions = intake.resume(setup.database, lease, found.topic_id, found.spans)
        self.roster = Roster(setup, sender)
        self._repeats, self._sorter = Repeats(intake.digests(setup.database)), Sorter()
        self._listening_since_s = self._turned_s = 0.0
        self._held_bytes = np.zeros(len(positions))
        self.reader = Reader(setup.broker, admin, found.topic_id, positions)

    def republish(self) -> None:
        """Sends again what workers have not stored. They drop what they get twice."""
        self.workers_keep_up()
        streams = {stream.cluster.id: stream for stream in self.roster.streams.values()}
        for frame in map(frames.decode, intake.unstored(self._setup.database)):
            if stream := streams.get(frame.header.cluster_id):
                stream.publish(frame)

    def workers_keep_up(self) -> bool:
        """Trims the journal, and tells whether there is room for more in it."""
        entries, records = intake.prune(self._setup.database)
        metrics.UNSTORED.set(records)
        return entries < MOST_UNSTORED_ENTRIES and records < MOST_AHEAD

    def turn(self) -> None:
        """Reads for a moment, and passes on what may go. Raises `Fenced` and `TopicChanged`."""
        began_s = time.time()
        messages = self.reader.read(self._full(), expecting=bool(self._held_bytes.any() or self._silent(began_s)))
        if time.time() - self._turned_s > DEAF_S:
            self._listening_since_s = time.time()
        self._turned_s = time.time()
        if messages.values:
            self._hold(messages)
        metrics.LAG.set(self.reader.lag)
        metrics.HELD.set(sum(len(stream.holding) for stream in self._waiting()))
        if self.reader.behind - self._full():
            return  # the more of a backlog is in memory, the better it is merged
        if decided := self._decide(self.reader.looked_s, self.reader.behind):
            self._pass_on(decided)

    def _decide(self, now_s: float, behind: set[int]) -> list[tuple[Stream, frames.Frame]]:
        decided = []
        # Other clusters may lie further on in a backlog, so the one that was sent first goes alone.
        for stream in sorted(self._waiting(), key=lambda stream: stream.holding.values("stamped_ms").min()):
            if (released := stream.holding.release(now_s, behind)) is not None:
                self._held_bytes -= self._weigh(released)
                flush = stream.holding.goes_idle(now_s)
                decided += [(stream, frame) for frame in stream.frames(released, self._repeats, self._sorter, flush)]
                if behind:
                    break
        if not behind:
            decided += [(stream, stream.silent_frame(now_s)) for stream in self._silent(now_s)]
        return decided

    def _waiting(self) -> list[Stream]:
        return [stream for stream in self.roster.streams.values() if len(stream.holding)]

    def _silent(self, now_s: float) -> list[Stream]:
        streams = self.roster.streams.values()
        return [stream for stream in streams if stream.has_fallen_silent(self._listening_since_s, now_s)]

    def _full(self) -> set[int]:
        return set(np.flatnonzero(self._held_bytes >= HELD_BYTES / len(self._held_bytes)).tolist())

    def _weigh(self, records: pa.Table) -> np.ndarray:
        sizes = records["size"].to_numpy() + RECORD_OVERHEAD_BYTES
        return np.bincount(records["partition"].to_numpy(), sizes, len(self._held_bytes))

    def _hold(self, messages: Messages) -> None:
        records = decode(messages.values, time.time())
        rows = records["row"].to_numpy()
        for name in ("partition", "offset", "arrived_s", "stamped_ms"):
            records = records.append_column(name, pa.array(getattr(messages, name)[rows]))
        self._held_bytes += self._weigh(records)
        self.roster.hold(records)

    def _pass_on(self, decided: list[tuple[Stream, frames.Frame]]) -> None:
        entries = [
            Entry(part.header.cluster_id, len(part.records), part.header.through, part.header.clock_us, message)
            for _, frame in decided
            for part, message in frames.split(frame, ENTRY_ROWS)
        ]
        tallies = [stream.tally for stream in {stream for stream, _ in decided}]
        work = Commit(self._positions(), tallies, entries, self._repeats.take_unsaved())
        intake.commit(self._setup.database, self._lease, work)
        for stream, frame in decided:
            stream.publish(frame)

    def _positions(self) -> dict[int, Position]:
        held = [stream.holding for stream in self._waiting()]
        partitions, offsets = (
            np.concatenate([np.zeros(0, np.int64), *(holding.values(name) for holding in held)])
            for name in ("partition", "offset")
        )
        return {
            number: self.reader.position(number, offsets[partitions == number]) for number in self.reader.next_offsets
        }
