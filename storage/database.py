"""Connections to PostgreSQL, and waiting for it while it is down."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import adbc_driver_manager
import adbc_driver_postgresql.dbapi
import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import Connection, create_engine, text
from sqlalchemy.exc import DBAPIError

from records.errors import ForeshockError

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

WORKER = "worker"
PATIENCE_S = 10
FROZEN_AFTER_S = 15
SESSION = (
    # Whatever the server's own defaults are, these are the spellings that the drivers and the output expect.
    "-c client_encoding=UTF8",
    "-c DateStyle=ISO",
    "-c IntervalStyle=postgres",
    "-c TimeZone=UTC",
    "-c client_min_messages=warning",
    f"-c idle_in_transaction_session_timeout={FROZEN_AFTER_S}s",  # frees the locks of a frozen process
)
LIBPQ_DEFAULTS = {"connect_timeout": "10", "keepalives_idle": "10", "tcp_user_timeout": "60000"}
PASSING_STATES = ("08", "25P03", "25006", "40", "53", "55P03", "57")
"""Connection lost, session timed out, failed over to a replica, deadlock, disk full, lock timeout, shutdown."""


class Database:
    def __init__(self, url: str, role: str = "client", session: tuple[str, ...] = ()) -> None:
        """`session` holds server options, `-c NAME=VALUE`, which outrank those in the URL."""
        try:
            given = conninfo_to_dict(url.replace("postgresql+psycopg://", "postgresql://", 1))
        except psycopg.ProgrammingError:
            given = None  # the driver's message repeats the URL, password included
        # An unencoded @ or / in the password moves part of it into a field that messages show.
        if given is None or "@" in f"{given.get('host')}{given.get('dbname')}":
            raise ForeshockError(
                "The database URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/NAME. "
                "Percent-encode any @ or / in the password."
            )
        options = " ".join([*SESSION, str(given.get("options", "")), *session])
        self._conninfo = make_conninfo(
            "", **{**LIBPQ_DEFAULTS, **given, "application_name": f"foreshock {role}", "options": options}
        )
        self.place = f"{given.get('host', 'localhost')}:{given.get('port', 5432)}"
        self.identity = f"{self.place}/{given.get('dbname')}"
        self.engine = create_engine(
            "postgresql+psycopg://", creator=self.connect, max_overflow=-1, hide_parameters=True
        )
        self.down_since: float | None = None

    def connect(self) -> psycopg.Connection:
        return psycopg.connect(self._conninfo)

    def connect_for_arrow(self) -> adbc_driver_postgresql.dbapi.Connection:
        return adbc_driver_postgresql.dbapi.connect(self._conninfo)

    def check(self) -> None:
        """Raises at once if the server cannot be used, so that a wrong address or password is not waited for."""
        try:
            with self.connect() as connection:
                version = connection.info.server_version
        except psycopg.OperationalError as error:
            raise ForeshockError(f"Cannot connect to PostgreSQL at {self.place}: {first_line(error)}") from None
        if version < 150_000:
            raise ForeshockError(f"PostgreSQL at {self.place} is version {version // 10_000}; 15 or later is needed.")

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns what the server refuses into ForeshockError: this login may lack a right, or the views be missing."""
        try:
            yield
        except (psycopg.Error, DBAPIError) as error:
            raise ForeshockError(f"Cannot read Foreshock's data at {self.place}: {first_line(error)}") from None

    def patiently(self, attempt: Callable[[], T]) -> T:
        """Calls `attempt` until the server lets it through. It may have taken effect before it failed."""
        next_warning = 0.0
        while True:
            try:
                result = attempt()
            except (DBAPIError, psycopg.Error, adbc_driver_manager.Error) as error:
                if not _will_pass(driver_error(error)):
                    raise
                self.down_since = self.down_since or time.monotonic()
                if time.monotonic() >= next_warning:
                    log.warning("Waiting for PostgreSQL at %s: %s", self.place, first_line(error))
                    next_warning = time.monotonic() + PATIENCE_S
                time.sleep(0.5)
            else:
                if self.down_since and next_warning:
                    log.warning("PostgreSQL at %s is back.", self.place)
                self.down_since = None
                return result


def transaction(work: Callable[Concatenate[Connection, P], T]) -> Callable[Concatenate[Database, P], T]:
    """Runs `work` in one transaction, again and again while the server is down. It must be safe to repeat."""
    return _patient(work)


def autocommitted(work: Callable[Concatenate[Connection, P], T]) -> Callable[Concatenate[Database, P], T]:
    """Like `transaction`, but each statement commits by itself, which saves two round trips."""
    return _patient(work, isolation_level="AUTOCOMMIT")


def _patient(work: Callable[Concatenate[Connection, P], T], **options: Any) -> Callable[Concatenate[Database, P], T]:
    @wraps(work)
    def run(database: Database, /, *args: P.args, **kwargs: P.kwargs) -> T:
        def attempt() -> T:
            with database.engine.connect() as connection, connection.execution_options(**options).begin():
                return work(connection, *args, **kwargs)

        return database.patiently(attempt)

    return run


def execute(connection: Connection, statement: sql.Composable) -> None:
    """Runs a statement as it was composed. A % in one of its names is no placeholder."""
    connection.exec_driver_sql(statement.as_string(), execution_options={"no_parameters": True})


@transaction
def is_connected(connection: Connection, role: str) -> bool:
    """Tells whether a process with that role has a session in this database."""
    query = text("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND application_name = :name")
    return connection.execute(query, {"name": f"foreshock {role}"}).first() is not None


def end_frozen_sessions(connection: Connection) -> None:
    """Frees the locks of any process with our role that froze within a statement, where no timeout reaches it."""
    query = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE (datname, usename) = (current_database(), session_user) AND pid <> pg_backend_pid()
            AND application_name = current_setting('application_name')
            AND wait_event IN ('ClientRead', 'ClientWrite') AND xact_start < now() - make_interval(secs => :patience)"""
    connection.execute(text(query), {"patience": FROZEN_AFTER_S})


def _will_pass(error: BaseException) -> bool:
    if state := getattr(error, "sqlstate", None):
        return state.startswith(PASSING_STATES)
    # With no state, the error comes from the client library, which reports a lost connection in these ways.
    return isinstance(error, psycopg.OperationalError | adbc_driver_manager.OperationalError) or "[libpq]" in str(error)


def driver_error(error: BaseException) -> BaseException:
    """Returns the error that SQLAlchemy has wrapped, if it has."""
    return error.orig if isinstance(error, DBAPIError) and error.orig else error


def first_line(error: BaseException) -> str:
    """Returns the cause alone, without the statement."""
    return str(driver_error(error)).strip().partition("\n")[0]
