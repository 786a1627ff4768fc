"""Recognises killer tasks, those that will fail again and again, as they restart."""

import numpy as np


def is_killer(rows: np.ndarray, risk: np.ndarray, killer_failures: int) -> np.ndarray:
    """Takes the features and the risk of runs at their start."""
    return (rows["streak"] >= 2) & (risk.astype(np.float64) ** np.maximum(killer_failures - rows["failures"], 1) >= 0.4)
