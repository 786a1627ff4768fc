"""Every view of the aggregates, worked out with pandas from a trace's raw files.

It follows docs/sql.md and imports nothing of the product. It sees the whole history at once, and forgets nothing.
"""

import numpy as np
import pandas as pd

from tests.reference import daily, failures, killers, machines, resources, workload
from tests.reference.history import History

QUANTILES = ("p50_s", "p90_s", "p99_s")


def expected_views(folder, until_s=None):
    """Returns each view's rows, indexed by its keys. `until_s` leaves out what is not earlier on the trace's clock."""
    history = History(folder, until_s)
    return {
        name: rows
        for part in (workload, resources, daily, machines, failures, killers)
        for name, rows in part.views(history)
    }


def differences(expected, actual):
    """Describes how a view's rows differ from those expected. Quantiles may be 1% off, other numbers one in 10^9."""
    keys = [*expected.index.names]
    expected = expected.reset_index()
    if {*expected} != {*actual}:
        return [f"only one side has the columns {sorted({*expected} ^ {*actual})}"]
    expected, actual = (rows.set_axis(_labels(rows[keys])).drop(columns=keys) for rows in (expected, actual))
    if len(expected) != len(actual) or len(expected.index.symmetric_difference(actual.index)):
        stray = [*expected.index.symmetric_difference(actual.index)[:3]]
        return [f"{len(actual)} rows, not {len(expected)}; only one side has {stray}"]
    actual, found = actual.loc[expected.index], []
    for name in expected:
        wanted, got = expected[name], actual[name]
        if any(isinstance(value, str) for value in [*wanted.dropna()[:1], *got.dropna()[:1]]):
            same = wanted.map(_spelled) == got.map(_spelled)
        else:
            wanted, got = (pd.to_numeric(side.astype(object).where(side.notna(), np.nan)) for side in (wanted, got))
            tolerance = 0.01 if name in QUANTILES else 1e-9
            same = np.isclose(got.astype(float), wanted.astype(float), rtol=tolerance, atol=1e-9, equal_nan=True)
        if len(wrong := np.flatnonzero(~same)):
            row = wrong[0]
            found.append(
                f"{name} of {wanted.index[row]} is {got.iloc[row]}, not {wanted.iloc[row]} ({len(wrong)} rows)"
            )
    return found


def _labels(keys):
    return pd.Index(["|".join(map(_spelled, row)) for row in keys.itertuples(index=False)], dtype=object)


def _spelled(value):
    if pd.isna(value):
        return "null"
    return f"{float(value):.9g}" if isinstance(value, int | float | np.number | np.bool_) else str(value)
