"""Who may see the console, where it listens, and that it cannot write."""

import socket
import uuid
from contextlib import closing, contextmanager

import psycopg
import pytest
from psycopg import errors

from foreshock.console import address
from foreshock.console.guard import WRONG_TOKENS_A_MINUTE
from foreshock.console.reader import Query, Reader, Unavailable
from foreshock.settings import Settings
from records.errors import ForeshockError
from storage.analysts import add_analyst, reading_only
from storage.database import Database
from storage.migrate import migrate
from tests.console.cluster import console, refusing, words

TOKEN = "correct horse ✓"


@pytest.mark.parametrize(
    ("host", "without_token", "with_token"),
    [
        ("localhost:8750", 200, 401),
        ("127.0.0.1:9000", 200, 401),
        ("[::1]:8750", 200, 401),
        ("Console.Example", 200, 401),
        ("192.0.2.7:8750", 400, 401),
        ("elsewhere.example", 400, 400),
        ("localhost.elsewhere.example", 400, 400),
        ("[broken", 400, 400),
    ],
)
def test_the_host_is_checked(hosted, host, without_token, with_token):
    for client, status in zip(hosted, (without_token, with_token), strict=True):
        assert client.get("/alerts", headers={"Host": host}).status_code == status
        assert client.get("/healthz", headers={"Host": host}).status_code == 200


@pytest.fixture(scope="module")
def hosted(filled):
    with (
        console(filled, url="http://console.example") as unlocked,
        console(filled, TOKEN, "http://console.example") as locked,
    ):
        yield unlocked.test_client(), locked.test_client()


def test_pages_are_confined(client):
    headers = client.get("/alerts").headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert headers["Cache-Control"] == "no-store"


def test_signing_in_returns_to_the_page_and_leaves_the_token_nowhere(hosted):
    client = hosted[1].application.test_client()
    for locked in ("/", "/alerts/failure_risk", "/csv/clusters", "/nowhere", f"/?token={TOKEN}"):
        page = client.get(locked)
        assert (page.status_code, "prod" in page.text) == (401, False)
    assert "That is not this console's token" in words(client.post("/job?job=web", data={"token": TOKEN[:-1]}))
    welcome = client.post("/job?job=web", data={"token": TOKEN})
    assert (welcome.status_code, welcome.location) == (303, "/job?job=web")
    assert "HttpOnly" in welcome.headers["Set-Cookie"] and "horse" not in str(welcome.headers)
    assert client.get("/alerts").status_code == 200
    assert client.post("/search?q=why?", data={"token": TOKEN}).location == "/search?q=why?"  # from a second tab
    client.post("/sign-out")
    assert client.get("/alerts").status_code == 401
    assert client.post("http://localhost//other/", data={"token": TOKEN}).location == "/"


def test_the_cookie_stays_below_the_console_s_own_path(filled):
    with console(filled, TOKEN, "https://ops.example/foreshock") as app:
        welcome = app.test_client().post("/alerts", base_url="https://ops.example/foreshock", data={"token": TOKEN})
    assert welcome.location == "/foreshock/alerts"
    assert {"Path=/foreshock", "Secure"} <= {*welcome.headers["Set-Cookie"].split("; ")}


def test_a_cookie_ends_with_its_token_and_guessing_is_slowed(filled):
    with console(filled, "old") as old, console(filled, "new") as new:
        signed_in, stranger = old.test_client(), new.test_client()
        signed_in.post("/", data={"token": "old"})
        stranger.set_cookie("foreshock_8750", signed_in.get_cookie("foreshock_8750").value)
        assert stranger.get("/alerts").status_code == 401
        assert stranger.get("/alerts", headers={"Authorization": "Bearer new"}).status_code == 200
        guesser = old.test_client()
        guesses = [guesser.post("/", data={"token": n}).status_code for n in range(WRONG_TOKENS_A_MINUTE + 1)]
        assert guesses == [401] * WRONG_TOKENS_A_MINUTE + [429]
        assert signed_in.get("/alerts").status_code == 200


@pytest.mark.parametrize("where", ["0.0.0.0:8750", "[::]:8750", "192.0.2.7:80", "console.example:80"])
def test_any_address_but_loopback_needs_a_token(where):
    with pytest.raises(ForeshockError, match="needs a token"):
        address.host_and_port(Settings(console_address=where))
    with pytest.raises(ForeshockError, match="needs a token"):
        address.host_and_port(Settings(console_address=where, console_token=" "))
    assert address.host_and_port(Settings(console_address=where, console_token="t"))[1] in (80, 8750)


def test_a_taken_port_is_passed_over_only_if_it_was_the_default(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        chosen = Settings(home=tmp_path, console_address=f"127.0.0.1:{taken.getsockname()[1]}")
        with pytest.raises(ForeshockError, match="FORESHOCK_CONSOLE_ADDRESS"), address.listening(chosen):
            pass
        by_default = Settings.model_construct(set(), **dict(chosen))
        assert address.console_url(chosen) is None
        with address.listening(by_default) as (listener, url):
            assert listener.getsockname()[1] > taken.getsockname()[1]
            assert address.console_url(chosen) == url == f"http://127.0.0.1:{listener.getsockname()[1]}"
            assert address.console_url(Settings(home=tmp_path, database_url="postgresql://h/other")) is None
        assert address.console_url(chosen) is None
    assert address.console_url(Settings(console_url="https://ops.example/fs/")) == "https://ops.example/fs"


@contextmanager
def own_database(postgres):
    """Yields the URL of a database as a user may bring it: its owner is no superuser, and has a schema of its name."""
    name, place = f"owner_{uuid.uuid4().hex}", postgres.rpartition("@")[2].partition("/")[0]
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"create role {name} login password 'p'")
        admin.execute(f"create database {name} owner {name}")
        url = f"postgresql://{name}:p@{place}/{name}"
        with psycopg.connect(url) as owner:
            owner.execute(f"create schema {name}")
        migrate(Database(url))
        yield url
        admin.execute(f"drop database {name} with (force)")
        admin.execute(f"drop role if exists {name}_ann, {name}_analysts, {name}")


def refusals(url):
    """Returns how a write is refused, and then how another is after the transaction has been made writable."""
    found = []
    with closing(reading_only(url, "console", 5).connect()) as connection:
        assert connection.execute("select count(*) from clusters").fetchone()
        for write in ("create temporary table mine ()", "set transaction read write; delete from alerts"):
            connection.rollback()
            try:
                connection.execute(write)
            except psycopg.Error as error:
                found.append(type(error))
    return found


BY_BOTH = [errors.ReadOnlySqlTransaction, errors.InsufficientPrivilege]


def test_it_cannot_write_as_a_superuser(filled):
    assert refusals(filled) == BY_BOTH
    with pytest.raises(errors.InsufficientPrivilege), closing(reading_only(filled, "console", 5).connect()) as session:
        session.execute("select from foreshock_data.alerts")


def test_it_cannot_write_as_an_owner_with_or_without_the_role(postgres, caplog):
    with own_database(postgres) as url, psycopg.connect(postgres, autocommit=True) as admin:
        owner = url.rpartition("/")[2]
        assert refusals(url) == [errors.ReadOnlySqlTransaction]
        assert "only read-only transactions" in caplog.text
        caplog.clear()
        admin.execute(f"alter role {owner} createrole")
        assert refusals(url) == BY_BOTH
        with pytest.raises(ForeshockError, match="not an analyst"):
            add_analyst(Database(url), owner)
        login = f"{owner}_ann:{add_analyst(Database(url), f'{owner}_ann')}"
        assert refusals(f"{url.replace(f'{owner}:p', login)}?options=-csearch_path%3D{owner}") == BY_BOTH
        assert not caplog.text


def test_a_long_query_is_stopped(filled, monkeypatch):
    monkeypatch.setattr("foreshock.console.reader.QUICK_TIMEOUT_S", 0.05)
    with closing(Reader(filled)) as reader, pytest.raises(Unavailable, match="took too long"):
        reader.rows(Query("long", "SELECT pg_sleep(30)"), {})


def test_a_session_that_ended_while_idle_goes_unnoticed(client, postgres, filled):
    assert client.get("/alerts").status_code == 200
    with refusing(postgres, filled):
        pass
    assert client.get("/alerts").status_code == 200


def test_a_database_that_does_not_answer_is_named_without_its_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        with console(f"postgresql://ann:hunter2@{place}/db") as app:
            page = app.test_client().get("/")
    assert page.status_code == 503
    assert f"PostgreSQL at {place} does not answer" in words(page) and "foreshock up" in words(page)
    assert "hunter2" not in page.text
