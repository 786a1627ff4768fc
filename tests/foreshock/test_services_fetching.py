"""Fetching programs, from a mirror on loopback that has none."""

import pytest

from foreshock.services import openmp
from records.errors import ForeshockError
from tests.kubernetes.standin import serving


def test_a_slim_system_asks_its_mirror_for_openmp_and_is_told_what_else_to_do(tmp_path, monkeypatch):
    asked = []

    def answer(path, query):
        asked.append(path)
        return 404, {}

    monkeypatch.setattr(openmp, "LIBRARY", "libabsent.so")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(answer) as port:
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", f"http://ana:s3cret@127.0.0.1:{port}/mirror/")
        with pytest.raises(ForeshockError, match=r"OpenMP.*libgomp1") as refusal:
            openmp.load_openmp()
    assert {path.split("/")[1:3] == ["mirror", "conda-forge"] for path in asked} == {True}
    assert "s3cret" not in str(refusal.value)
