"""Folds of time: each is scored by models that learned only from what came before it.

The last four fifths of the readings that refits learn from, or those after `--after`, make four folds.
"""

from itertools import pairwise

import numpy as np
import pandas as pd

from foreshock.evaluation.section import table
from models.factors import Readings

FOLDS = 4
MOST_READINGS = 30_000

Fold = tuple[Readings, Readings]
"""What to learn from, and what to score."""


def folds(data: Readings, from_us: int) -> list[Fold]:
    """Scores the last four fifths, or what is from `from_us` on if that is less. No window is in two folds."""
    data = data[:: 1 + len(data) // MOST_READINGS]
    first = max(int(data.time_us.searchsorted(from_us)), len(data) // (FOLDS + 1))
    if first >= len(data):
        return []
    starts = data.time_us.searchsorted(data.time_us[np.linspace(first, len(data), FOLDS, endpoint=False, dtype=int)])
    return [(data[:start], data[start:end]) for start, end in pairwise([*np.unique(starts), len(data)])]


def stability(by_fold: dict[str, list[float]]) -> pd.DataFrame:
    """Takes each model's measure in each fold."""
    return table(
        {
            name: {f"fold_{number}": value for number, value in enumerate(values, 1)}
            | {"deviation": float(pd.Series(values).std(ddof=0))}
            for name, values in by_fold.items()
        }
    )
