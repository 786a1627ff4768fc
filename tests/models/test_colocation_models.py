"""The models of CPI and interference, the jobs' norms, and their place in the model file."""

import io
import json
from dataclasses import replace
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pytest
from sklearn.naive_bayes import GaussianNB

from foreshock.offline import Examples
from models.examples import Head
from models.factors import EXAMPLE, NAMES, Readings, places
from models.file import STARTER, Model
from models.interference import Interference, best_cut, inputs_of
from models.learning import EXAMPLE_LIMITS, refit
from models.norms import Norms
from models.performance import Performance
from records.errors import ForeshockError
from records.results import EXAMPLES, Results
from records.schema import HOUR_US, SECOND_US
from tests.story import Story


def made_up(count=3000, seed=0, hours=12):
    """CPI is 1 or 2 by the job, and doubles beyond some pressure. A tenth of the factors are unknown."""
    random, rows = np.random.default_rng(seed), np.zeros(count, EXAMPLE)
    rows["factors"] = np.where(random.random((count, len(NAMES))) < 0.1, np.nan, random.random((count, len(NAMES))))
    rows["norm_key"], rows["label"] = random.integers(1, 3, count), random.random(count) < 0.15
    rows["factors"][:, places("pressure")[0]] = rows["label"] + random.normal(0, 0.1, count)
    rows["factors"][:, places("recent_cpi", "last_cpi")] = np.log(rows["norm_key"])[:, None]
    rows["sampling"] = Norms().sampling
    rows["cpi"] = rows["norm_key"] * (1 + rows["label"]) * random.lognormal(0, 0.05, count)
    return Readings(np.linspace(0, hours * HOUR_US, count).astype(int), rows)


def test_the_cpi_model_learns_despite_absurd_readings_and_ignores_batch_size():
    data, later = made_up(), made_up(seed=1)
    data.rows["cpi"][::200] = 50
    model = Performance.fit(data)
    assert model.loss(later) < 0.01 < 0.05 < Performance().loss(later)
    assert np.array_equal(model.predict(later.factors)[:3], model.predict(later[:3].factors))
    assert Performance.fit(data).trees == model.trees and Performance.fit(data[:100]) is None


def test_the_classifier_is_naive_bayes_on_its_components():
    data, later = made_up(), made_up(seed=1)
    model = Interference.fit(data)
    assert model.loss(later) < 0.02 and np.isnan(Interference().predict(later.factors)).all()
    projected = [(model.components @ inputs_of(each.factors)).T for each in (data, later)]
    expected = np.diff(GaussianNB().fit(projected[0], data.rows["label"]).predict_joint_log_proba(projected[1]))[:, 0]
    assert np.ptp(model._log_odds(inputs_of(later.factors)) - expected) < 0.05
    assert Interference.fit(data[data.rows["label"] == 0]) is None


def test_a_cut_never_parts_equal_scores():
    assert best_cut(np.array([3.0, 2, 2, 2, 1]), np.array([True, True, False, False, False])) == (3, 2 / 3)


def test_norms_withstand_interference_and_outlive_their_examples():
    norms = Norms().fit(made_up())
    log_cpi, spread = norms.find(np.array([1, 2, 3]))
    assert np.exp(log_cpi[:2]) == pytest.approx([1, 2], rel=0.02) and spread[:2] == pytest.approx(0.055, abs=0.01)
    assert np.isnan(log_cpi[2])
    data = made_up(seed=1)
    data.rows["cpi"] *= 2
    assert np.exp(norms.fit(data[data.rows["norm_key"] == 1]).find(np.array([1, 2]))[0]) == pytest.approx(2, rel=0.02)


def test_a_large_cluster_is_sampled_more_thinly():
    thinner = Norms().fit(crowded := made_up(30_000, hours=0.1))
    assert thinner.sampling < Norms().sampling < Norms().fit(made_up()).sampling
    assert thinner.fit(crowded) is thinner


def test_a_refit_learns_all_three_parts_and_they_survive_the_file():
    data = made_up()
    named = {"head": np.full(len(data), Head.TENANT), "subject": np.arange(len(data)), "time_us": data.time_us}
    named |= dict.fromkeys(("job", "task"), ("j",) * len(data)) | {"weight": np.ones(len(data))}
    examples = Examples(EXAMPLE_LIMITS)
    examples.add(Results(None, examples=pa.table(named | {"inputs": [*map(bytes, data.rows[:, None])]}, EXAMPLES)))
    decision = refit(Model(), examples.labelled(), 13 * HOUR_US)
    assert {name for name, part in decision.report.items() if part["won"]} == {"performance", "interference", "norms"}
    copy = Model.from_bytes(decision.model.to_bytes())
    assert copy.name == decision.model.name != replace(decision.model, norms=Norms()).name
    assert copy.performance.loss(data) < 0.01 and copy.interference.loss(data) < 0.02 and len(copy.norms.rows) == 2


def saved(arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def test_a_file_of_format_1_keeps_its_name_and_works():
    arrays = {name: array for name, array in np.load(STARTER).items() if name.startswith(("fore", "runs", "jobs"))}
    header = {"format": 1, "label": "old", "features": json.loads(arrays["foreshock"].tobytes())["features"]}
    arrays["foreshock"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    digest = blake2b(b"".join(name.encode() + array.tobytes() for name, array in arrays.items()), digest_size=4)
    model = Model.from_bytes(saved(arrays))
    assert model.name == f"old-{digest.hexdigest()}" == Model.from_bytes(model.to_bytes()).name
    story = Story().start().use(cpi=2.0).use(cpi=3.0).wait(1 / SECOND_US)
    assert story.play(model).machine_windows["tenant_predicted_cpi"][1].as_py() == pytest.approx([2])


@pytest.mark.parametrize("name", ["performance.linear", "interference.components", "norms.rows"])
def test_a_damaged_part_is_refused(name):
    with pytest.raises(ForeshockError, match="damaged"):
        Model.from_bytes(saved(dict(np.load(STARTER)) | {name: np.zeros((2, 2), np.float32)}))
