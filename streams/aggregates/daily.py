"""What online tasks, offline tasks and whole machines use over time, counted when it was used and not when reported."""

import numpy as np

from records.codes import Kind
from records.placement import is_online
from storage.aggregate_tables import FEATURES, MACHINE_SHARES, SIDES_USED
from storage.totals import Chunk
from streams.aggregates.facts import Facts
from streams.aggregates.resources import spanning
from streams.inputs import numbers


def sides_used(facts: Facts) -> Chunk | None:
    if not len(windows := facts.windows):
        return None
    online, levels = is_online(windows["tier"], windows["scheduling_class"]), {}
    for side, own in (("online", online), ("offline", ~online)):
        levels[f"{side}_tasks"] = own.astype(np.float64)
        for resource in ("cpu", "memory"):
            used = facts.features[:, FEATURES.index(f"{resource}_avg")]
            levels[f"{side}_{resource}"] = np.where(own & ~np.isnan(used), used, 0)
    return spanning(SIDES_USED, windows, levels)


def machine_shares(facts: Facts) -> Chunk | None:
    if not len(chosen := np.flatnonzero(facts.rows["kind"] == Kind.MACHINE_USAGE)):
        return None
    levels = {}
    for resource in ("cpu", "memory"):
        shares = numbers(facts.records, f"{resource}_share", -1)[chosen]
        levels[f"{resource}_machines"] = (shares >= 0).astype(np.float64)
        levels[f"{resource}_shares"] = np.maximum(shares, 0)
    return spanning(MACHINE_SHARES, facts.rows[chosen], levels)
