import io
import json
import zipfile

import numpy as np
import pytest

from models import features
from models.file import MOST_BYTES, STARTER, Model
from records.errors import ForeshockError


def rewritten(**changes):
    arrays = dict(np.load(STARTER))
    header = json.loads(arrays["foreshock"].tobytes()) | changes.pop("header", {})
    buffer = io.BytesIO()
    np.savez(buffer, **arrays | {"foreshock": np.frombuffer(json.dumps(header).encode(), np.uint8)} | changes)
    return buffer.getvalue()


def bomb():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("foreshock.npy", bytes(MOST_BYTES + 1))
    return buffer.getvalue()


def test_saving_writes_through_a_link(tmp_path):
    (tmp_path / "current").symlink_to("first")
    Model.starter().save(tmp_path / "current")
    assert (tmp_path / "current").is_symlink() and (tmp_path / "first").read_bytes() == Model.starter().to_bytes()


def test_a_saved_model_is_the_same_model(tmp_path):
    Model.starter().save(tmp_path / "copy")
    copy = Model.load(tmp_path / "copy")
    rows = np.random.default_rng(0).random((50, len(features.names(features.RUN))), np.float32).view(features.RUN)[:, 0]
    assert (copy.name, copy.to_bytes()) == (Model.starter().name, Model.starter().to_bytes())
    assert np.array_equal(copy.runs.predict(rows), Model.starter().runs.predict(rows))
    assert copy.name != Model("starter").name


def test_the_starter_is_small_and_has_not_learned_outcomes_from_stray_usage():
    assert STARTER.stat().st_size < 5_000_000
    assert not Model.starter().runs.knows_usage


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"", "not a file that `foreshock train` wrote"),
        (lambda: b"time,job\n1,2\n", "not a file that `foreshock train` wrote"),
        (lambda: STARTER.read_bytes()[:-200], "damaged"),
        (lambda: STARTER.read_bytes()[:5000] + b"oops" + STARTER.read_bytes()[5004:], "damaged"),
        (lambda: rewritten(extra=np.array([{}], object)), "damaged"),
        (lambda: rewritten(**{"runs.0.points": np.zeros((3, 2), np.int8)}), "damaged"),
        (lambda: rewritten(**{"runs.0.trees": np.frombuffer(b"tree\n", np.uint8)}), "damaged"),
        (lambda: rewritten(header={"format": 3}), "format 3"),
        (lambda: rewritten(header={"features": {}}), "Train it again"),
        (bomb, "more than 64 MiB"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, make, message):
    (tmp_path / "my.model").write_bytes(make())
    with pytest.raises(ForeshockError, match=rf"my\.model.*{message}"):
        Model.load(tmp_path / "my.model")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ForeshockError, match="absent cannot be read"):
        Model.load(tmp_path / "absent")
