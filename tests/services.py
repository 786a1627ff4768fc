"""Fixtures for the real Kafka and PostgreSQL: each is started once a session, and only if a test asks for it."""

import uuid

import psycopg
import pytest

from foreshock.services.kafka import local_kafka
from foreshock.services.openmp import load_openmp
from foreshock.services.postgres import local_postgres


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
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    yield f"{postgres.rpartition('/')[0]}/{name}"
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
