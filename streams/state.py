"""What one partition remembers of one cluster."""

import numpy as np


class State:
    live_tasks = 0

    def arrays(self) -> dict[str, np.ndarray]:
        return {}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "State":
        return cls()
