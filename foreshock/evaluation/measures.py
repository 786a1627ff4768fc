"""How good a score is at telling failures from the rest, and how well it is calibrated. NaN is undefined."""

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, brier_score_loss

from foreshock.evaluation.section import share

THRESHOLD = 0.5
"""A score from here up is a flag."""

RISK_BINS = (0, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 1)


def flagging(failed: pd.Series, flagged: pd.Series) -> dict[str, float]:
    hits, flags, failures = int((failed & flagged).sum()), int(flagged.sum()), int(failed.sum())
    return {
        "flagged": flags,
        "precision": share(hits, flags),
        "recall": share(hits, failures),
        "f1": share(2 * hits, flags + failures),
    }


def ranking(failed: pd.Series, score: pd.Series, is_probability: bool) -> dict[str, float]:
    return flagging(failed, score >= THRESHOLD) | {
        "average_precision": average_precision_score(failed, score) if failed.any() else np.nan,
        "brier": brier_score_loss(failed, score.clip(0, 1), pos_label=True) if is_probability else np.nan,
    }


def reliability(failed: pd.Series, risk: pd.Series) -> pd.DataFrame:
    """Has a row for each bin of risk that occurs. A bin holds its lower edge."""
    bins = failed.groupby(place := np.digitize(risk, RISK_BINS[1:-1]))
    rows = pd.DataFrame({"runs": bins.size(), "mean_risk": risk.groupby(place).mean(), "failure_rate": bins.mean()})
    return rows.rename(lambda place: f"{RISK_BINS[place]:g} to {RISK_BINS[place + 1]:g}")
