import os
import signal
import socket
import stat
import time
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from foreshock.services.postgres import local_postgres
from foreshock.services.sharing import server_pid
from records.errors import ForeshockError


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("closed") / "Zoë's home"
    home.mkdir(mode=0o700)
    with local_postgres(home) as url, psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 42 AS answer")
    return home


def ask(url, query):
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchone()


def test_each_test_gets_an_empty_database_with_safe_settings(database_url):
    assert ask(database_url, "SELECT count(*) FROM pg_stat_user_tables") == (0,)
    assert ask(database_url, "SELECT datcollate FROM pg_database WHERE datname = current_database()") == ("C",)
    expected = {"server_encoding": "UTF8", "timezone": "UTC", "fsync": "on", "synchronous_commit": "on"}
    assert {name: ask(database_url, f"SHOW {name}")[0] for name in expected} == expected


def test_it_is_closed_to_others(home):
    with local_postgres(home) as url:
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(url, password="wrong")
        assert ask(url, "SELECT array_agg(auth_method) FROM pg_hba_file_rules") == (["scram-sha-256"],)
        assert ask(url, "SHOW listen_addresses") == ("127.0.0.1",)
        assert ask(url, "SHOW unix_socket_directories") == ("",)
    assert stat.S_IMODE((home / "postgres" / "password").stat().st_mode) == 0o600
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert (home / "postgres" / "data").stat().st_uid != 0
    assert urlsplit(url).password not in (home / "postgres" / "server.log").read_text()


def test_the_port_is_kept_while_it_is_free(home):
    with local_postgres(home) as first:
        pass
    with local_postgres(home) as second:
        assert second == first
    with socket.create_server(("127.0.0.1", urlsplit(first).port)), local_postgres(home) as third:
        assert third != first
        assert ask(third, "TABLE kept") == (42,)


def test_a_relative_home_and_the_users_variables_do_no_harm(home, monkeypatch):
    monkeypatch.chdir(home.parent)
    monkeypatch.setenv("PGDATA", "elsewhere")
    with local_postgres(Path(home.name)) as url:
        assert ask(url, "TABLE kept") == (42,)


def test_a_lost_password_is_replaced(home):
    (home / "postgres" / "password").unlink()
    with local_postgres(home) as url:
        assert ask(url, "TABLE kept") == (42,)


def test_it_comes_back_after_kill_9_in_mid_query(home):
    with local_postgres(home) as url, psycopg.connect(url, autocommit=True) as busy:
        busy.execute("CREATE TABLE late AS SELECT 1")
        busy.pgconn.send_query(b"SELECT count(*) FROM (SELECT generate_series(1, 1e12::bigint)) AS endless")
        time.sleep(0.2)
        os.kill(server_pid(home / "postgres"), signal.SIGKILL)
        with local_postgres(home) as again:
            assert again == url
            assert ask(url, "TABLE late") == (1,)
        busy.close()


def test_a_failed_start_quotes_the_log(home):
    settings = home / "postgres" / "data" / "postgresql.auto.conf"
    settings.write_text("no_such_setting = 1\n")
    with pytest.raises(ForeshockError, match=r"(?s)server\.log.*no_such_setting"), local_postgres(home):
        pass
    settings.write_text("")
    assert server_pid(home / "postgres") is None
