"""Fixtures for the real Kafka and PostgreSQL: each is started once a session, and only if a test asks for it."""

import pytest

from foreshock.services.kafka import local_kafka
from foreshock.services.openmp import load_openmp
from foreshock.services.postgres import local_postgres
from tests.sites import Site, new_database


def pytest_sessionstart():
    load_openmp()


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The broker's HOST:PORT. Tests share it, so each takes a topic prefix of its own."""
    with local_kafka(tmp_path_factory.mktemp("kafka")) as address:
        yield address


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """The superuser's URL."""
    with local_postgres(tmp_path_factory.mktemp("postgres")) as url:
        yield url


@pytest.fixture
def database_url(postgres):
    """The URL of a new, empty database, which is dropped after the test."""
    with new_database(postgres) as url:
        yield url


@pytest.fixture
def site(kafka, database_url, tmp_path):
    return Site(kafka, database_url, tmp_path / "home")
