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
_BITS = 1 << np.arange(len(FEATURES), dtype=np.int32)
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
    """Returns the columns of MOMENTS for each pair in which x comes no later than y.

    Rows show few patterns of known features. So powers are summed for each pattern, and only products for each pair.
    """
    count = values.shape[1]
    patterns, pattern_of = np.unique(~np.isnan(values) @ _BITS[:count], return_inverse=True)
    powers, product = np.zeros((len(patterns), 3, count)), np.zeros((count, count))
    _accumulate(values, weights, pattern_of, np.empty(count), powers, product)
    n, first, second = np.einsum("pkx,py->kxy", powers, patterns[:, None] & _BITS[:count] > 0)
    touched = np.any([n, first, second, product], axis=0)
    x, y = ((touched | touched.T) & _UPPER[:count, :count]).nonzero()
    columns = {"population": np.full(len(x), population), "x": x, "y": y, "n": n[x, y], "sxy": product[x, y]}
    columns |= {"sx": first[x, y], "sy": first[y, x], "sxx": second[x, y], "syy": second[y, x]}
    return np.array([columns[name] for name in MOMENTS.columns])


@kernel
def _accumulate(
    values: np.ndarray,
    weights: np.ndarray,
    pattern_of: np.ndarray,
    filled: np.ndarray,
    powers: np.ndarray,
    product: np.ndarray,
) -> None:
    for row in range(len(values)):
        for x in range(len(filled)):
            filled[x] = 0.0 if math.isnan(values[row, x]) else values[row, x]
        for x in range(len(filled)):
            if weights[row] != 0 and not math.isnan(values[row, x]):
                first = weights[row] * filled[x]
                powers[pattern_of[row], 0, x] += weights[row]
                powers[pattern_of[row], 1, x] += first
                powers[pattern_of[row], 2, x] += first * filled[x]
                for y in range(len(filled)):
                    product[x, y] += first * filled[y]
