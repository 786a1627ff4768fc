"""The KNN: how the past runs that were most like this one ended.

Runs are compared on a few coarse features. Past runs that are equal on all of them make one reference, which keeps
the search small, and keeps one large job from filling every neighbourhood. References hold counts and no ids.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from models import features
from records.codes import Verdict

NEIGHBOURS = 7
MOST_REFERENCES = 2000

_SHARE = (0.01, 0.1, 0.4, 0.8)
_COARSE = {
    features.RUN: {
        "streak": (1, 2, 3, 6),
        "job.peer_share": _SHARE,
        "program.peer_share": _SHARE,
        "owner.share": (0.02, 0.3),
        "program.finish_share": (0.2, 0.7),
        "memory_request": (0.5, 2),
        "usage.memory": (0.7, 0.9),
        "usage.next_memory_peak": (0.9, 1),
    },
    features.JOB: {
        "program.last_few": _SHARE,
        "program.share": _SHARE,
        "owner.last_many": _SHARE,
        "program.finish_share": (0.2, 0.7),
    },
}
"""For each feature, the edges between its grades. What is unknown has the lowest grade."""


def grades(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct coarse rows, and for each of `rows` which of them it is."""
    values, names = features.matrix(rows), features.names(rows.dtype)
    coarse = _COARSE[rows.dtype]
    codes = np.zeros(len(rows), np.int32)
    for name, edges in coarse.items():
        codes *= 8
        codes += (np.array(edges, np.float32)[:, None] <= values[:, names.index(name)].copy()).sum(0, dtype=np.int32)
    distinct, which = np.unique(codes, return_inverse=True)
    return (distinct[:, None] >> 3 * np.arange(len(coarse))[::-1] & 7).astype(np.int8), which


@dataclass(frozen=True, eq=False)
class Neighbours:
    points: np.ndarray
    """(references, coarse features)"""
    counts: np.ndarray
    """(references, 3): how many runs ended in each Verdict."""

    @classmethod
    def fit(cls, rows: np.ndarray, verdicts: np.ndarray, weight: np.ndarray) -> "Neighbours":
        points, which = grades(rows)
        counts = np.zeros((len(points), len(Verdict)))
        np.add.at(counts, (which, verdicts), weight)
        kept = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:MOST_REFERENCES])
        return cls(points[kept], counts[kept].astype(np.float32))

    @cached_property
    def _tree(self) -> Any:
        from sklearn.neighbors import KDTree

        return KDTree(self.points, leaf_size=16)

    @cached_property
    def _found(self) -> dict[bytes, np.ndarray]:
        return {}

    def _nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns distances and references. There are few distinct points, and each is searched for only once."""
        keys = [point.tobytes() for point in points]
        if new := [index for index, key in enumerate(keys) if key not in self._found]:
            answers = np.stack(self._tree.query(points[new], k=min(NEIGHBOURS, len(self.points))), axis=1)
            self._found.update(zip((keys[index] for index in new), answers, strict=True))
        found = np.array([self._found[key] for key in keys])
        return found[:, 0], found[:, 1].astype(int)

    def votes(self, points: np.ndarray) -> np.ndarray:
        """Returns the share of each Verdict. A reference counts for more if it is near and stands for many runs."""
        distances, nearest = self._nearest(points)
        counts = self.counts[nearest].astype(np.float64)
        runs = counts.sum(axis=2)
        votes = (counts * (1 / (runs + 5) / (0.1 + distances**2))[:, :, None]).sum(axis=1)
        return (votes / votes.sum(axis=1, keepdims=True)).astype(np.float32)

    def similar(self, rows: np.ndarray) -> np.ndarray:
        """Returns, for each row, the counts of its three nearest references."""
        points, which = grades(rows)
        return self.counts[self._nearest(points)[1][which, :3]]
