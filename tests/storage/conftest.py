import pytest

from storage import clusters, ownership
from storage.database import Database
from storage.migrate import migrate


@pytest.fixture
def database(database_url):
    database = Database(database_url)
    migrate(database)
    ownership.register(database, "frames", "id-1", {0: range(0)})
    yield database
    database.engine.dispose()


@pytest.fixture
def cluster(database):
    return clusters.ensure(database, "it's 100% ours", "google-2019", "UTC", 1)


@pytest.fixture
def rows(database):
    def ask(query):
        with database.connect() as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else None

    return ask
