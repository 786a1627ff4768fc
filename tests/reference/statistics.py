"""The statistics that several views share, and their spelling of ids and tiers."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from tests.reference.raw import TIERS

Z = norm.ppf(0.975)


def by(rows, *keys):
    return rows.groupby([*keys], dropna=False)


def as_text(ids):
    return ids.astype(np.int64).astype(str)


def tier_names(ranks):
    return ranks.map(dict(enumerate(TIERS)))


def share(part, whole):
    return part / whole.where(whole != 0)


def wilson(name, part, whole):
    n = whole.where(whole > 0).astype(float)
    p = part / n
    centre, reach = p + Z**2 / (2 * n), Z * np.sqrt(p * (1 - p) / n + Z**2 / (4 * n**2))
    return {
        name: p,
        f"{name}_low": (centre - reach) / (1 + Z**2 / n),
        f"{name}_high": (centre + reach) / (1 + Z**2 / n),
    }


def pearson(x, y, weights):
    """Returns the weight of the rows that have both, and their correlation with its interval."""
    both = (x.notna() & y.notna() & (weights > 0)).to_numpy()
    x, y, weights = (values.to_numpy(float)[both] for values in (x, y, weights))
    n, r, low, high = weights.sum(), np.nan, np.nan, np.nan
    if n and np.ptp(x) and np.ptp(y):
        covariance = np.cov(x, y, aweights=weights, ddof=0)
        r = np.clip(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]), -1, 1)
        if n > 3:
            with np.errstate(divide="ignore"):
                low, high = np.tanh(np.arctanh(r) + np.array([-Z, Z]) / np.sqrt(n - 3))
    return {"observations": n, "correlation": r, "correlation_low": low, "correlation_high": high}


def power_of_two(amounts):
    """Rounds down. A mean of equal powers of two can be a hair under it."""
    return (2.0 ** (np.frexp(amounts * (1 + 1e-10))[1] - 1)).where(amounts > 0, amounts)


def distribution(rows, *keys):
    """Of `us`, with exact quantiles by the nearest rank."""
    rows = rows.sort_values("us").assign(seconds=lambda rows: rows.us / 1e6)
    groups = by(rows, *keys).seconds
    rank, size = groups.cumcount() + 1, groups.transform("size")
    quantiles = {f"p{p}_s": by(rows[rank * 100 >= size * p], *keys).seconds.min() for p in (50, 90, 99)}
    return pd.DataFrame({"count": groups.size(), "mean_s": groups.mean(), **quantiles})


def histogram(rows, *keys):
    """Of `us`, on 120 bins a decade."""
    edges_us = np.concatenate([[0], 10 ** (np.arange(120 * 15) / 120)])
    place = np.searchsorted(edges_us, rows.us.to_numpy(float), side="right") - 1
    edges = {"from_s": place, "to_s": place + (place > 0), "band_s": np.where(place > 0, (place - 1) // 30 * 30 + 1, 0)}
    rows = rows.assign(seconds=rows.us / 1e6, **{name: edges_us[at] / 1e6 for name, at in edges.items()})
    return by(rows, *keys, "from_s").agg(
        to_s=("to_s", "max"), band_s=("band_s", "max"), count=("us", "size"), seconds=("seconds", "sum")
    )
