import pytest

from tests.kubernetes.stage import Stage


@pytest.fixture
def stage():
    return Stage()
