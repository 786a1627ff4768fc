import uuid

import psycopg
import pytest

from records.errors import ForeshockError
from storage.analysts import add_analyst
from storage.migrate import migrate
from storage.views import VIEWS


def test_an_analyst_reads_every_view_and_nothing_else(database, database_url, cluster, rows):
    name = f'ann"; -- {uuid.uuid4().hex}'
    add_analyst(database, name)
    password = add_analyst(database, name)
    rows("drop view gaps")
    migrate(database)  # as when a release adds a view
    with psycopg.connect(database_url, user=name, password=password, autocommit=True) as analyst:
        assert analyst.execute("select cluster from clusters").fetchall() == [(cluster.name,)]
        for view in VIEWS:
            analyst.execute(f"select * from {view.name}")
        analyst.execute("set default_transaction_read_only = off")
        for forbidden in ("delete from alerts", "select * from foreshock_data.models", "create table mine ()"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                analyst.execute(forbidden)


def test_another_roles_password_is_never_changed(database):
    add_analyst(database, uuid.uuid4().hex)
    with pytest.raises(ForeshockError, match="not an analyst"):
        add_analyst(database, "foreshock")
