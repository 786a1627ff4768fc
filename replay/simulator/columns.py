"""The simulator's working tables: named NumPy arrays of one length."""

from types import SimpleNamespace

import numpy as np


class Columns(SimpleNamespace):
    """A table whose columns are attributes. A DataFrame costs too much a call for the loop over restarts."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def take(self, rows: np.ndarray) -> "Columns":
        """Returns a copy of the rows that an index or a mask picks."""
        return Columns(**{name: values[rows] for name, values in vars(self).items()})


def stack(tables: list[Columns]) -> Columns:
    """Joins tables with the same columns end to end."""
    return Columns(**{name: np.concatenate([vars(table)[name] for table in tables]) for name in vars(tables[0])})


def expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives parent `i` `counts[i]` children. Returns each child's parent and its position among its siblings."""
    parent = np.repeat(np.arange(len(counts)), counts)
    return parent, np.arange(len(parent)) - (np.cumsum(counts) - counts)[parent]


def least(groups: np.ndarray, values: np.ndarray, group_count: int) -> np.ndarray:
    """Returns the least value in each group, or infinity for an empty one."""
    result = np.full(group_count, np.inf)
    np.minimum.at(result, groups, values)
    return result
