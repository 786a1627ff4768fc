"""The evaluation of CPI, interference and suspects."""

import numpy as np
import pandas as pd
import pytest

from foreshock.evaluation.folds import folds
from foreshock.evaluation.interference import interference
from foreshock.evaluation.neighbours import judge_alerts, neighbours
from foreshock.evaluation.performance import performance
from foreshock.evaluation.recording import record
from models.factors import Readings
from models.file import Model
from records.policy import Policy
from replay.simulator import simulate
from replay.trace import open_trace


def recorded(path):
    return record(path, open_trace(path), Model.starter(), Policy(), False, 0, None)


def test_a_fold_learns_only_from_earlier_windows():
    data = Readings(np.arange(100) // 7, np.arange(100))
    split = folds(data, 0)
    assert len(split) == 4 and all(earlier.time_us.max() < later.time_us.min() for earlier, later in split)
    assert np.concatenate([later.rows for _, later in split]).tolist() == [*range(14, 100)]
    assert folds(data, 9)[0][1].time_us[0] == 9 and folds(data, 99) == []


def test_alerts_are_judged_by_when_they_were_open():
    episodes = pd.DataFrame({"machine": ["a", "a", "b"], "opened_us": [1, 20, 1], "last_us": [3, 20, 3]})
    victims = pd.DataFrame({"machine": [*"aaaabbb"], "time_us": [1, 2, 3, 20, 1, 2, 3]})
    spells = pd.DataFrame({"machine": ["a", "b"], "opened_us": [2, 4], "closed_us": [9, 12]})
    found = judge_alerts(spells, episodes.assign(closed_us=0), victims, 0)
    assert found == pytest.approx({"episodes": 3, "alerts": 2, "precision": 1 / 2, "recall": 1 / 3, "f1": 0.4})


def test_on_an_unseen_seed_the_models_beat_the_rules(tmp_path):
    simulate(tmp_path, tasks=600, hours=8, seed=301)
    recording = recorded(tmp_path)
    errors = performance(recording).tables["errors"]["mse"]
    assert max(errors["Foreshock"], errors["LightGBM"]) < 0.8 * errors["last value"]
    classifiers = interference(recording).tables["classifiers"]
    assert classifiers["accuracy"]["Foreshock"] > classifiers["accuracy"]["always no"]
    tables = neighbours(recording).tables
    assert tables["alerts"]["precision"]["Foreshock"] > 0.9 > tables["alerts"]["precision"].iloc[1]
    assert tables["first_suspect"]["right"]["Foreshock"] >= 0.85


def test_on_real_containers_the_trees_beat_every_baseline_and_nobody_is_paged(traces):
    recording = recorded(traces / "alibaba-2018")
    assert performance(recording).tables["errors"]["mse"].idxmin() == "LightGBM"
    assert not [alert for alert in recording.alerts if alert.kind == "interference"]
