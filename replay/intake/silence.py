"""Tells when a source that sends heartbeats has been silent. It reads no clock.

The length of a silence comes from Kafka's timestamps, so it is right even if intake was down, too, or is behind.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from records.codes import Kind
from records.frames import Silence
from records.schema import MINUTE_US, SECOND_US
from replay.intake.decoding import HEARTBEAT
from replay.intake.holding import only
from storage.intake import Tally


class Listener:
    """Keeps the silences of one cluster in its `tally`, which is committed with the frames that tell of them."""

    def __init__(self, tally: Tally, limit_minutes: float) -> None:
        self._tally, self._limit_us = tally, limit_minutes * MINUTE_US
        self._arrived_s = 0.0
        self._announced = False

    @property
    def silence(self) -> Silence:
        return Silence(total_us=self._tally.silent_us, noticed_us=self._tally.noticed_us, ended_us=self._tally.ended_us)

    def has_news(self, listening_since_s: float, now_s: float) -> bool:
        """Tells whether a silence is to be announced, if nothing of the source's is waiting.

        One that lasts through a restart is announced again: its frame holds no record, so the journal does not keep it.
        """
        if self._silent:
            return not self._announced
        quiet_s = now_s - max(self._arrived_s, listening_since_s)
        return self._tally.heard_us > 0 and quiet_s * SECOND_US > self._limit_us

    def announce(self, now_s: float) -> None:
        tally, self._announced = self._tally, True
        if not self._silent:
            tally.noticed_us, tally.ended_us = max(int(now_s * SECOND_US), tally.ended_us + 1), 0

    def spells(self, released: pa.Table, clock_us: int) -> Iterator[tuple[pa.Table, int]]:
        """Cuts the records at each silence. Yields each part with the clock after it, once the tally knows what came
        before it. `clock_us` is the clock after the last.
        """
        tally, kind, time_us = self._tally, released["kind"].to_numpy(), released["time_us"].to_numpy()
        heard, beats = kind != Kind.REJECT, kind == HEARTBEAT
        if not heard.any() or not (tally.heard_us or beats.any()):
            yield released, clock_us
            return
        arrived_s = released["arrived_s"].to_numpy()
        sent_us = np.minimum(released["stamped_ms"].to_numpy() * 1000, (arrived_s * SECOND_US).astype(np.int64))
        since_us = tally.heard_us or max(int(sent_us[beats].min()), 1)
        stamps = np.unique(np.append(sent_us[heard & (sent_us > since_us)], since_us))
        gaps = np.flatnonzero(np.diff(stamps) > self._limit_us)
        cuts_us = [int(time_us[heard & (sent_us <= stamp)].max(initial=-1)) for stamp in stamps[gaps]]
        places = np.searchsorted(cuts_us, time_us)
        self._arrived_s, tally.heard_us = float(arrived_s[heard].max()), int(stamps[-1])
        if self._silent:
            tally.ended_us = max(int(self._arrived_s * SECOND_US), tally.noticed_us)
        for place, gap_us in enumerate([0, *np.diff(stamps)[gaps].tolist()]):
            here, after_us = places == place, min(clock_us, cuts_us[place]) if place < len(gaps) else clock_us
            if gap_us:
                # The source's clock may have jumped further than the wall's.
                jump_us = int(time_us[here & beats].min(initial=after_us)) - tally.clock_us
                tally.silent_us += -(-max(gap_us, jump_us) // MINUTE_US) * MINUTE_US
            if here.any() or place == len(gaps):
                yield only(released, here), max(after_us, tally.clock_us)

    @property
    def _silent(self) -> bool:
        return self._tally.noticed_us > 0 and not self._tally.ended_us
