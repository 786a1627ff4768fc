from pathlib import Path

import pytest

pytest_plugins = ["tests.services"]

TRACES = Path(__file__).resolve().parents[2] / "shared" / "traces"


@pytest.fixture(scope="session")
def traces():
    if not TRACES.is_dir():
        pytest.skip("the real traces are not in ../shared/traces")
    return TRACES
