from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic import command

from records.errors import ForeshockError
from storage.database import Database
from storage.migrate import alembic_config, migrate
from storage.views import VIEWS


def test_the_migrations_make_the_tables_that_the_code_declares(database):
    with database.engine.begin() as connection:
        assert command.check(alembic_config(connection)) is None  # raises if they differ


def test_every_view_has_a_cluster_and_every_column_a_comment(database, rows):
    comments = rows("""
        select relname, attname, obj_description(c.oid), col_description(c.oid, attnum)
        from pg_class c join pg_attribute on attrelid = c.oid where relnamespace = 'public'::regnamespace""")
    assert all(of_view and of_column for _, _, of_view, of_column in comments)
    assert {view for view, column, *_ in comments if column == "cluster"} == {view.name for view in VIEWS}


def test_several_processes_may_start_at_once(database_url):
    databases = [Database(database_url) for _ in range(4)]
    with ThreadPoolExecutor() as pool:
        assert [*pool.map(migrate, databases)] == [None] * 4


def test_a_users_own_view_survives_an_upgrade_of_ours(database, rows):
    rows("create view mine as select job from attempts")
    rows("update foreshock_data.installed_views set digest = 'older'")
    migrate(database)
    assert rows("select * from mine") == []
    assert rows("select * from foreshock_data.installed_views where digest = 'older'") == []


def test_a_users_view_of_the_same_name_is_never_replaced(database_url):
    database = Database(database_url)
    with database.connect() as connection:
        connection.execute("create view alerts as select 'mine'::text as cluster")
    with pytest.raises(ForeshockError, match="already has a table or view named alerts"):
        migrate(database)


def test_a_newer_database_is_refused(database, rows):
    rows("update foreshock_data.alembic_version set version_num = '9999'")
    with pytest.raises(ForeshockError, match="newer Foreshock"):
        migrate(database)


@pytest.mark.parametrize(
    "damage",
    [
        lambda url: url.replace("postgresql://", "mysql://"),
        lambda url: url.replace(":hunter2", ":a@hunter2"),
        lambda url: url.replace("hunter2", "hunter2/a"),
        lambda url: url,
    ],
)
def test_errors_never_show_the_password(database_url, damage):
    login, _, place = database_url.rpartition("@")
    with pytest.raises(ForeshockError) as raised:
        Database(damage(f"{login.rpartition(':')[0]}:hunter2@{place}")).check()
    assert "hunter2" not in str(raised.value)
