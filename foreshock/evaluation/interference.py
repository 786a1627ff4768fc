"""The classifier of interference against its label, beside the paper's baselines."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from foreshock.evaluation.folds import folds, stability
from foreshock.evaluation.measures import THRESHOLD, flagging
from foreshock.evaluation.recording import Recording
from foreshock.evaluation.section import OURS, Section, table
from models.factors import Readings
from models.interference import FEWEST_OF_A_CLASS, Interference, best_cut, inputs_of

MOST_FOR_SVM = 5000


def interference(recording: Recording) -> Section:
    section = Section("interference", "Interference, against its label")
    if not len(recording.readings):
        return section.lacking("the trace has no CPI, so it has no labels and raises no interference alert")
    split = [fold for fold in folds(recording.readings.labelled, recording.from_us) if _has_both_classes(fold[0])]
    if not split:
        return section.lacking(f"a classifier needs {FEWEST_OF_A_CLASS} earlier readings of each class to learn from")
    trees = LGBMClassifier(n_estimators=40, num_leaves=8, reg_lambda=5, n_jobs=1, random_state=0, verbosity=-1)
    methods: dict[str, Callable[[Readings, Readings], np.ndarray]] = {
        OURS: lambda _, later: later.rows["interference_score"] >= THRESHOLD,
        "PCA-GNB": _pca_gnb,
        "logistic regression": partial(_baseline, make_pipeline(StandardScaler(), LogisticRegression()), None),
        "SVM": partial(_baseline, make_pipeline(StandardScaler(), SVC()), MOST_FOR_SVM),
        "LightGBM": partial(_baseline, trees, None),
        "always no": lambda _, later: np.zeros(len(later), bool),
    }
    labels = [later.rows["label"] > 0 for _, later in split]
    said = {name: [method(*fold) for fold in split] for name, method in methods.items()}
    pooled = {name: classified(np.concatenate(labels), np.concatenate(each)) for name, each in said.items()}
    section.tables["classifiers"] = table(pooled)
    section.tables["f1_by_fold"] = stability(
        {name: [classified(*pair)["f1"] for pair in zip(labels, each, strict=True)] for name, each in said.items()}
    )
    section.notes.append(
        f"The label is CPI well above its norm, and no classifier is given a CPI. {OURS} is what PCA-GNB said on the "
        "stream. The others are fitted anew for each fold, on the same inputs and all earlier readings, and each says "
        "yes from the score that gave it the best F1 there."
    )
    return section


def classified(right: np.ndarray, said: np.ndarray) -> dict[str, float]:
    measures = flagging(pd.Series(right), pd.Series(said))
    return {"windows": len(right), "positive": int(right.sum()), **measures, "accuracy": float((right == said).mean())}


def _has_both_classes(data: Readings) -> bool:
    return bool(np.bincount(data.rows["label"].astype(int), minlength=2).min() >= FEWEST_OF_A_CLASS)


def _pca_gnb(earlier: Readings, later: Readings) -> np.ndarray:
    return (Interference.fit(earlier) or Interference()).predict(later.factors) >= THRESHOLD


def _baseline(classifier: Any, most: int | None, earlier: Readings, later: Readings) -> np.ndarray:
    """Where a classifier can bear only `most` readings, each class gives up to half of them."""
    label = earlier.rows["label"] > 0
    inputs, later_inputs = (pd.DataFrame(inputs_of(data.factors).T) for data in (earlier, later))
    classes = [np.flatnonzero(label), np.flatnonzero(~label)]
    rows = np.concatenate([each[:: 1 + 2 * len(each) // most] if most else each for each in classes])
    classifier.fit(inputs.iloc[rows], label[rows])
    score = getattr(classifier, "decision_function", None) or partial(classifier.predict, raw_score=True)
    return score(later_inputs) >= best_cut(score(inputs), label)[0]
