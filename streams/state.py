"""What one partition remembers of one cluster."""

import numpy as np
import pyarrow as pa

from records.codes import Tier
from streams import layout
from streams.alerts import Alerts
from streams.pool import Pool
from streams.texts import Heap, hashes

_ROWS = {"tasks": layout.TASK, "series": layout.SERIES, "jobs": layout.JOB, "groups": layout.GROUP}


class State:
    def __init__(self) -> None:
        self.tasks, self.series, self.jobs, self.groups = (Pool(np.zeros(1, kind)) for kind in _ROWS.values())
        self.events = np.zeros(1, layout.EVENT)
        self.event_count = 1
        self.heap = Heap()
        self.alerts = Alerts()
        self.now_us = 0

    @property
    def live_tasks(self) -> int:
        """How many tasks are remembered, whether they are running or not."""
        return len(self.tasks)

    def recall(self, job: str, family: int) -> tuple[str | None, Tier | None]:
        """Returns the job's owner and tier, as far as they are known."""
        [slot] = self.jobs.find(hashes(pa.array([job]), np.array([family])))
        row = self.jobs.rows[slot]
        return self.heap.text(int(row["owner_name"])), Tier(row["tier"] - 1) if slot and row["tier"] else None

    def reserve_events(self, count: int) -> None:
        if self.event_count + count > len(self.events):
            grown = np.zeros(2 * (self.event_count + count), layout.EVENT)
            grown[: self.event_count] = self.events[: self.event_count]
            self.events = grown

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns the whole state as one-dimensional arrays: views that hold until the next step."""
        return {
            "header": np.array([self.now_us], np.int64),
            **{name: getattr(self, name).used.view(np.uint8) for name in _ROWS},
            "events": self.events[: self.event_count].view(np.uint8),
            "heap": self.heap.data[: self.heap.size],
            "alerts": np.frombuffer(self.alerts.to_json(), np.uint8),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "State":
        """Returns a state that continues exactly as the one that gave `arrays` would, and takes them over."""
        state = cls()
        state.now_us = int(arrays["header"][0])
        for name, kind in _ROWS.items():
            setattr(state, name, Pool(arrays[name].view(kind)))
        state.events = arrays["events"].view(layout.EVENT)
        state.event_count = len(state.events)
        state.heap = Heap(arrays["heap"])
        state.alerts = Alerts.from_json(arrays["alerts"].tobytes())
        return state
