"""The recipe of the KNN and LSTM paper (Golani, Datta and Singh), beside the same classes predicted honestly.

At most 20,000 task events, joined with their windows, are classed as fail, finish or other. The rarer classes are
up-sampled, and the rows split 70/30 at random. A KNN classifies them from their true inputs, and from the LSTM's
forecast of those. The paper names no k, scaling or treatment of missing values: we take 5, standardise, and fill in
medians. Its published averages are of unbalanced classes, so one table weights the test rows back to their natural mix.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, precision_recall_fscore_support
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from foreshock.evaluation.recording import Recording
from foreshock.evaluation.runs import task_runs
from foreshock.evaluation.section import Section, table
from models.examples import verdicts
from records.codes import Verdict
from records.schema import MEASURES

FEATURES = ["time_us", *MEASURES, "memory_ratio", "memory_class"]
MOST_EVENTS = 20_000
FEWEST_PER_CLASS = 5

PUBLISHED = {
    "finish": {"precision": 0.69, "recall": 1.0, "f1": 0.82},
    "fail": {"precision": 0.28, "recall": 0.99, "f1": 0.44},
    "other": {"precision": 1.0, "recall": 0.94, "f1": 0.97},
    "all": {"accuracy": 0.94},
}


def paper(recording: Recording) -> Section:
    section = Section("paper", "The KNN paper's protocol", tables={"published": table(PUBLISHED)})
    events = joined(recording)
    events = events.sample(min(len(events), MOST_EVENTS), random_state=0).reset_index(drop=True)
    counts = np.bincount(events["verdict"], minlength=len(Verdict))
    if counts.min() < FEWEST_PER_CLASS:
        found = ", ".join(f"{count:,} {verdict.name.lower()}" for verdict, count in zip(Verdict, counts, strict=True))
        section.lacking(f"the recipe, which takes {FEWEST_PER_CLASS} events with usage in each class ({found})")
    else:
        section.tables |= _recipe(events, counts)
        section.notes.append(
            f"The recipe ran on {len(events):,} events with usage. Its test rows are weighted back to the classes' "
            "real shares in the natural mix table, which is the one to compare with the published table."
        )
    runs = task_runs(recording.lifecycle, recording.from_us).dropna(subset="knn_outcome")
    if runs.empty:
        return section.lacking("the honest table, since no run of a task both starts and ends in the scored period")
    section.tables["honest"] = three_classes(
        verdicts(runs["outcome"].to_numpy(float)), runs["knn_outcome"].to_numpy(int)
    )
    section.notes.append(
        "They differ because the recipe copies rare rows before it splits at random, so it is tested on rows that it "
        "was trained on, and classifies an event from the window that contains it, when it has already happened; the "
        "honest table is Foreshock's KNN at a run's start, from earlier data alone."
    )
    return section


def three_classes(actual: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> pd.DataFrame:
    scores = precision_recall_fscore_support(
        actual, predicted, labels=list(Verdict), sample_weight=weight, zero_division=np.nan
    )
    rows = {
        verdict.name.lower(): {"precision": precision, "recall": recall, "f1": f1, "rows": round(support)}
        for verdict, precision, recall, f1, support in zip(Verdict, *scores, strict=True)
    }
    return table(rows | {"all": {"accuracy": accuracy_score(actual, predicted, sample_weight=weight)}})


def joined(recording: Recording) -> pd.DataFrame:
    """Returns events of all types with their windows, and as `next_*` what had been forecast for those windows."""
    events, series = recording.task_events, recording.series
    events = events[~events["before_trace"] & events["time_us"].between(recording.from_us, recording.until_us)]
    window = events["seq"].map(recording.meetings.set_index("event")["usage"]).fillna(events["last_window"]).dropna()
    forecasts = series.groupby("task")[[f"next_{name}" for name in MEASURES]].shift()
    windows = series[FEATURES[1:]].join(forecasts).set_index(series["seq"]).loc[window.astype("int64")]
    events = events.loc[window.index]
    return windows.assign(time_us=events["time_us"].to_numpy(), verdict=verdicts(events["type"].to_numpy(float)))


def _recipe(events: pd.DataFrame, counts: np.ndarray) -> dict[str, pd.DataFrame]:
    copies = [
        rows.sample(counts.max() - len(rows), replace=True, random_state=0) for _, rows in events.groupby("verdict")
    ]
    train, test = train_test_split(pd.concat([events, *copies], ignore_index=True), test_size=0.3, random_state=0)
    usual = train[FEATURES].median().fillna(0)
    knn = make_pipeline(StandardScaler(), KNeighborsClassifier()).fit(train[FEATURES].fillna(usual), train["verdict"])
    actual, predicted = test["verdict"].to_numpy(), knn.predict(test[FEATURES].fillna(usual))
    tables = {
        "recipe_on_true_inputs": three_classes(actual, predicted),
        "recipe_in_the_natural_mix": three_classes(actual, predicted, (counts / counts.max())[actual]),
    }
    if len(test := test[test["next_memory_avg"].notna()]):
        forecast = test.assign(**{name: test[f"next_{name}"] for name in MEASURES})
        ratio = (test["memory_ratio"] * forecast["memory_avg"] / test["memory_avg"]).replace(np.inf, np.nan)
        forecast = forecast.assign(memory_ratio=ratio, memory_class=np.floor(10 * ratio.clip(0, 0.95)) + 1)
        predicted = knn.predict(forecast[FEATURES].fillna(usual))
        tables["recipe_on_forecast_inputs"] = three_classes(test["verdict"].to_numpy(), predicted)
    return tables
