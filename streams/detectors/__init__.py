"""Alerts that need no model. A new detector is a module here, a line in `DETECTORS` and one in `ALERT_KINDS`."""

from dataclasses import dataclass

import numpy as np

from records.results import AlertChange
from streams.detectors.contract import Detector, Sight
from streams.detectors.machine_failures import MachineFailures
from streams.detectors.source_silent import SourceSilent
from streams.detectors.stuck_pending import StuckPending

__all__ = ["DETECTORS", "Detectors", "Sight"]

DETECTORS: dict[str, type[Detector]] = {
    "machine_failures": MachineFailures,
    "source_silent": SourceSilent,
    "stuck_pending": StuckPending,
}


@dataclass(frozen=True)
class Detectors:
    """What each detector remembers of one cluster on one partition."""

    each: dict[str, Detector]

    def observe(self, sight: Sight) -> list[AlertChange]:
        return [change for detector in self.each.values() for change in detector.observe(sight)]

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.frombuffer(detector.to_bytes(), np.uint8) for name, detector in self.each.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Detectors":
        """A detector of which nothing was saved starts afresh."""
        saved = {name: array.tobytes() for name, array in arrays.items()}
        return cls(
            {name: kind.from_bytes(saved[name]) if name in saved else kind() for name, kind in DETECTORS.items()}
        )

    @classmethod
    def fresh(cls) -> "Detectors":
        return cls.from_arrays({})
