"""Plays ordered records into a cluster, from where its stream stands."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from records.policy import Policy
from records.schema import moves_clock, running_clock
from replay.pacing import Pace
from replay.publisher import Publisher
from replay.routing import Pin, Router
from replay.trace import Ordered

MOST_AHEAD = 1_000_000
"""How many records may be sent and not yet stored. This bounds the disk that Kafka needs."""

LOOK_EVERY_S = 0.5

ChooseModel = Callable[[int, Callable[[], None]], tuple[int | None, int]]
"""Takes an event time, and a function that waits until all before it is stored.

Returns the model that scores from that time on, and the time before which that choice holds.
"""


@dataclass(frozen=True)
class Playback:
    publisher: Publisher
    pin: Pin
    choose_model: ChooseModel
    policy: Policy
    pace: Pace | None
    report: Callable[[int], None]
    """Is told, again and again, how many of the cluster's records are stored."""

    def play(self, ordered: Ordered, first_seq: int, earlier_us: int) -> None:
        """Returns once all records are queued for Kafka. Those that are already stored are passed over.

        `earlier_us` is the event time that earlier replays have reached. Records before it are marked late.
        """
        publisher = self.publisher
        to_skip = max(publisher.through - first_seq, 0)
        router = Router(first_seq + to_skip, self.pin)
        publisher.through, look_s = router.next_seq, 0.0
        for batch in ordered.batches():
            fresh, to_skip = batch[min(to_skip, len(batch)) :], max(to_skip - len(batch), 0)
            if not len(fresh):
                continue
            records = router.route(fresh)
            if (late := moves_clock(records) & (records["time_us"].to_numpy() < earlier_us)).any():
                records = records.append_column("late", [late])
            clock_us = running_clock(records, publisher.clock_us)
            while len(records):
                now_us = int(clock_us[0])
                model_id, until_us = self.choose_model(now_us, partial(self._wait, ahead=0))
                if self.pace:
                    until_us = min(until_us, self.pace.wait_for(now_us) + 1)
                count = int(clock_us.searchsorted(until_us))
                flush = records["seq"][count - 1].as_py() == first_seq + ordered.total - 1
                publisher.publish(records[:count], model_id, self.policy, flush)
                records, clock_us = records[count:], clock_us[count:]
                if publisher.through - publisher.stored > MOST_AHEAD or time.monotonic() >= look_s:
                    self._wait(ahead=MOST_AHEAD)
                    look_s = time.monotonic() + LOOK_EVERY_S

    def _wait(self, ahead: int) -> None:
        self.publisher.wait_until_stored(self.publisher.through - ahead, self.report)
