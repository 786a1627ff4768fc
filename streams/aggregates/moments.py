"""The sums from which correlations follow, for each pair of features over the rows in which both are known."""

import math

import numpy as np

from records.codes import FAILURES, EventType
from records.schema import SECOND_US
from storage.aggregate_tables import FACTORS, FEATURES, MOMENTS, POPULATIONS, WINDOW_US
from storage.totals import Chunk
from streams.aggregates.facts import Facts
from streams.compiled import kernel

_UPPER = np.triu(np.ones((len(FEATURES), len(FEATURES)), bool))
_FAILED = FEATURES.index("failed")


def moments(facts: Facts) -> Chunk | None:
    samples = {}
    if len(verdicts := facts.verdicts):
        values = np.column_stack([verdicts[name] for name in (*FACTORS, "failed")])
        samples["run"] = values, np.ones(len(values))
        samples["task"] = values, verdicts["first_judged"].astype(np.float64)
    if len(last := facts.last_windows):
        values, failed = last["features"].copy(), np.isin(last["outcome"], FAILURES)
        values[:, _FAILED] = failed
        samples["last_window"] = values, last["sign"] * (failed | (last["outcome"] == EventType.FINISH))
    if len(facts.features):
        samples["window"] = facts.features, facts.used[:, 0] * SECOND_US / WINDOW_US
    parts = [_pairs(POPULATIONS.index(population), *sample) for population, sample in samples.items()]
    cells = np.concatenate(parts, axis=1) if parts else None
    return Chunk(cells) if cells is not None and cells.size else None


def _pairs(population: int, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns the columns of MOMENTS for each pair in which x comes no later than y."""
    count = values.shape[1]
    sums = np.zeros((4, count, count))
    _accumulate(values, weights, np.empty(count), np.empty(count), sums)
    touched = sums.any(axis=0)
    x, y = ((touched | touched.T) & _UPPER[:count, :count]).nonzero()
    n, first, second, product = sums
    columns = {"population": np.full(len(x), population), "x": x, "y": y, "n": n[x, y], "sxy": product[x, y]}
    columns |= {"sx": first[x, y], "sy": first[y, x], "sxx": second[x, y], "syy": second[y, x]}
    return np.array([columns[name] for name in MOMENTS.columns])


@kernel
def _accumulate(
    values: np.ndarray, weights: np.ndarray, known: np.ndarray, filled: np.ndarray, sums: np.ndarray
) -> None:
    for row in range(len(values)):
        for x in range(len(known)):
            known[x] = not math.isnan(values[row, x])
            filled[x] = values[row, x] if known[x] else 0.0
        for x in range(len(known)):
            weight = weights[row] * known[x]
            if weight != 0:
                first = weight * filled[x]
                second = first * filled[x]
                for y in range(len(known)):
                    sums[0, x, y] += weight * known[y]
                    sums[1, x, y] += first * known[y]
                    sums[2, x, y] += second * known[y]
                    sums[3, x, y] += first * filled[y]
