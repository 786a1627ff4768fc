"""How the console reads: named queries with parameters, on sessions that cannot write."""

import logging
import textwrap
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from string import Formatter
from typing import Any

import psycopg
from psycopg import errors, sql
from psycopg.rows import dict_row
from sqlalchemy.exc import DBAPIError

from records.errors import ForeshockError
from storage.analysts import reading_only
from storage.database import Database, driver_error, first_line

log = logging.getLogger(__name__)

ROLE = "console"
QUICK_TIMEOUT_S, EXPORT_TIMEOUT_S, SLOW_TIMEOUT_S = 5, 60, 300
PAGE_ROWS = 25

Row = dict[str, Any]


@dataclass(frozen=True)
class Query:
    """`text` reads views only. Its `{names}` are parameters, of which `{rows}` bounds the answer.

    A `slow` one reads more as the cluster grows, so it is answered in the background. A `survey` is a slow one that
    can take minutes.
    """

    name: str
    text: str
    rows: int = PAGE_ROWS
    slow: bool = False
    survey: bool = False

    @property
    def parameters(self) -> list[str]:
        return sorted({name for _, name, _, _ in Formatter().parse(self.text) if name} - {"rows"})

    def written_out(self, values: Mapping[str, str]) -> str:
        """Returns the query as someone can paste it into `foreshock sql`."""
        return self.composed({name: sql.Literal(values[name]) for name in self.parameters}, self.rows).as_string()

    def composed(self, parts: Mapping[str, sql.Composable], rows: int) -> sql.Composed:
        return sql.SQL(self.text).format(**parts, rows=rows)


QUERIES: dict[str, Query] = {}


def query(name: str, text: str, rows: int = PAGE_ROWS, slow: bool = False, survey: bool = False) -> Query:
    """Declares a query, which can then be exported by its name."""
    QUERIES[name] = Query(name, textwrap.dedent(text).strip(), rows, slow or survey, survey)
    return QUERIES[name]


class Unavailable(ForeshockError):
    """The database gave no answer. The message says why, and `advice` what to do."""

    def __init__(self, problem: str, advice: str, session_lost: bool) -> None:
        super().__init__(problem)
        self.advice, self.session_lost = advice, session_lost


class Reader:
    """Connects when it is first asked, so the console can start before its database does."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._place = Database(url).place
        self._database: Database | None = None
        self._connecting = threading.Lock()

    def rows(self, asked: Query, values: Mapping[str, str]) -> list[Row]:
        """Raises Unavailable, or psycopg.DataError for a value that is not of its parameter's type."""
        return self.table(asked, values)[1]

    def table(self, asked: Query, values: Mapping[str, str], rows: int | None = None) -> tuple[list[str], list[Row]]:
        """Also returns the columns' names. `rows` replaces the query's own bound, and allows more time."""
        statement = asked.composed({name: sql.Placeholder(name) for name in asked.parameters}, rows or asked.rows)
        if rows:  # some queries bound the rows of each task only
            statement = sql.SQL("SELECT * FROM ({}) bounded LIMIT {}").format(statement, rows)
        timeout_s = EXPORT_TIMEOUT_S if rows else SLOW_TIMEOUT_S if asked.slow else QUICK_TIMEOUT_S

        def fetch(database: Database) -> tuple[list[str], list[Row]]:
            with database.engine.connect() as connection:
                connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{timeout_s}s'")
                driver = connection.connection.driver_connection
                assert driver is not None
                # A prepared plan could not leave out the other clusters' partitions.
                cursor = driver.cursor(row_factory=dict_row).execute(statement, values, prepare=False)
                return [column.name for column in cursor.description or ()], cursor.fetchall()

        try:
            return self.using(fetch)
        except Unavailable as error:
            if not error.session_lost:
                raise
            return self.using(fetch)  # servers end idle sessions, and a new one may do

    def using(self, work: Callable[[Database], Any]) -> Any:
        """Runs `work` on the read-only database. Raises Unavailable."""
        with self._explained():
            return work(self._open())

    def warn_unless_ready(self) -> None:
        try:
            self.using(lambda database: database.engine.connect().close())  # the idle session shows that we run
        except Unavailable as error:
            log.warning("%s %s", error, error.advice)

    def close(self) -> None:
        if self._database:
            self._database.engine.dispose()

    def _open(self) -> Database:
        if not self._database:
            with self._connecting:
                self._database = self._database or reading_only(self._url, ROLE, SLOW_TIMEOUT_S)
        return self._database

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, DBAPIError) as error:
            said = first_line(error)
            match driver_error(error):
                case errors.QueryCanceled():
                    problem = "The database took too long to answer."
                    advice = "It may be busy. Try again in a moment."
                case errors.UndefinedTable() | errors.UndefinedColumn() | errors.InsufficientPrivilege():
                    problem = f"The database is not set up for this release: {said}."
                    advice = "Run `foreshock up`, or `foreshock db migrate`, with the login that owns it."
                case psycopg.OperationalError():
                    self.close()  # the other idle sessions are as dead
                    problem = f"PostgreSQL at {self._place} does not answer: {said}."
                    advice = "Start it with `foreshock up`, or check FORESHOCK_DATABASE_URL and the server."
                case _:
                    raise
            raise Unavailable(problem, advice, getattr(error, "connection_invalidated", False)) from None
