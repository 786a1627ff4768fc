"""Users' own servers, whose defaults are not those of the local one."""

import pytest

from records.errors import ForeshockError
from storage.database import Database
from storage.migrate import migrate
from storage.query import ask
from tests.sites import new_database
from tests.stored import store
from tests.story import Story


def created_as(postgres, encoding):
    return new_database(postgres, f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")


def test_the_servers_encoding_and_styles_change_nothing(postgres):
    with created_as(postgres, "SQL_ASCII") as url:
        database = Database(url)
        with database.connect() as connection:
            for setting in ("DateStyle = 'SQL, DMY'", "IntervalStyle = iso_8601"):
                connection.execute(f"alter database {connection.info.dbname} set {setting}")
        store(database, Story().start(job="é 数").wait(90).fail())
        with ask(database.connect(), "select job, started_at, duration from attempts") as answer:
            assert [*answer.rows] == [("é 数", "2024-10-04 00:00:00+00", "00:01:30")]


def test_a_database_that_cannot_hold_every_name_is_refused(postgres):
    with created_as(postgres, "LATIN1") as url, pytest.raises(ForeshockError, match="encoding is LATIN1"):
        migrate(Database(url))
