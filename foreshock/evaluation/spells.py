"""Spells: the times for which a job or a machine had an alert open, or would have had under a plain rule."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from records.results import AlertChange


def alert_spells(changes: Iterable[AlertChange], kind: str, subject: str) -> pd.DataFrame:
    """Returns the column `subject`, opened_us and closed_us, which is infinite for an alert that is still open."""
    latest = {change.id: change for change in changes if change.kind == kind}.values()
    rows = [(each.subject, each.opened_us, each.time_us if each.change == "resolved" else np.inf) for each in latest]
    types = {subject: str, "opened_us": np.int64, "closed_us": float}
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def rule_spells(hits: pd.DataFrame, subject: str, quiet_us: float) -> pd.DataFrame:
    """Takes the windows that meet a rule. Like an alert, a spell closes `quiet_us` after its `last_us`."""
    hits = hits[[subject, "time_us"]].sort_values([subject, "time_us"], ignore_index=True)
    opens = ~(hits.groupby(subject)["time_us"].diff() <= quiet_us)
    columns = {subject: (subject, "first"), "opened_us": ("time_us", "min"), "last_us": ("time_us", "max")}
    spells = hits.groupby(opens.cumsum().to_numpy()).agg(**columns)
    return spells.assign(closed_us=spells["last_us"] + quiet_us)
