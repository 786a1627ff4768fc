import psycopg
import pytest

from tests.console.cluster import console, fill
from tests.sites import new_database


@pytest.fixture(scope="session")
def filled(postgres):
    """The URL of a database with the awkward cluster. Tests leave it as they found it."""
    with new_database(postgres) as url:
        fill(url)
        yield url
    with psycopg.connect(postgres) as connection:
        connection.execute(f"drop role if exists {url.rpartition('/')[2]}_analysts")


@pytest.fixture(scope="session")
def client(filled):
    with console(filled) as app:
        app.testing = True
        yield app.test_client()
