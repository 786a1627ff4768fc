"""`source_silent`: a live cluster's source has stopped sending. Intake notices it, and says so in the frames' header.

Event time stands still meanwhile, so this alert's times are intake's wall clock.
"""

import json
from dataclasses import dataclass, field

from records.results import AlertChange
from records.schema import to_datetime
from streams.detectors.contract import Sight
from streams.ledger import Key, Ledger, Report
from streams.wording import duration

KIND = "source_silent"


@dataclass
class SourceSilent:
    noticed_us: int = 0
    """Of the latest silence. A frame that is sent again can tell of an earlier one."""
    ledger: Ledger = field(default_factory=Ledger)

    def observe(self, sight: Sight) -> list[AlertChange]:
        silence, key = sight.silence, _key(sight.cluster)
        if silence is None or silence.noticed_us < self.noticed_us:
            return []
        if silence.noticed_us > self.noticed_us:
            self.noticed_us = silence.noticed_us
            if not sight.policy.mutes(KIND):
                self.ledger.send(key, _report(sight), silence.noticed_us)
        if silence.ended_us:
            self.ledger.resolve(key, silence.ended_us, f"Cluster {sight.cluster} is sending records again.")
        return self.ledger.take_changes()

    def to_bytes(self) -> bytes:
        return json.dumps([self.noticed_us, self.ledger.saved()]).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "SourceSilent":
        noticed_us, ledger = json.loads(data)
        return cls(noticed_us, Ledger.restored(ledger))


def _key(cluster: str) -> Key:
    return KIND, "cluster", cluster


def _report(sight: Sight) -> Report:
    summary = (
        f"Cluster {sight.cluster} has sent nothing for {duration(sight.policy.silent_minutes)}, so no trouble in it "
        "can be seen, and its open alerts stay open. Check that its collector runs, and reaches the cluster and Kafka."
    )
    return Report("critical", 0, summary, {"last_record_at": f"{to_datetime(sight.clock_us):%Y-%m-%dT%H:%M:%SZ}"})
