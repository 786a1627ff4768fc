"""Logins and sessions that can read every view and change nothing."""

import logging
import re
import secrets

import sqlalchemy as sa
from psycopg import errors, sql
from sqlalchemy.exc import DBAPIError

from records.errors import ForeshockError
from storage.database import Database, execute, first_line
from storage.migrate import LOCK
from storage.roles import grant_reading, readers_role, role_exists
from storage.tables import SCHEMA
from storage.views import VIEWS

log = logging.getLogger(__name__)

MAX_NAME_BYTES = 63


def add_analyst(database: Database, name: str) -> str:
    """Creates the login, or gives an analyst a new password. Returns the password, which only the caller ever sees."""
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES or not name.isprintable():
        raise ForeshockError(f"A login's name is 1 to {MAX_NAME_BYTES} printable bytes.")
    password = secrets.token_urlsafe(24)
    with database.engine.begin() as connection:
        driver = connection.connection.driver_connection
        assert driver is not None
        readers = readers_role(connection)
        # Hashed here, so that the server's log cannot show it.
        verifier = driver.pgconn.encrypt_password(password.encode(), name.encode(), b"scram-sha-256").decode()
        names = {"login": sql.Identifier(name), "readers": sql.Identifier(readers), "verifier": verifier}
        statements = ["ALTER ROLE {login} PASSWORD {verifier}"]
        if not role_exists(connection, name):
            statements[:0] = [
                "CREATE ROLE {login} LOGIN IN ROLE {readers}",
                "ALTER ROLE {login} SET default_transaction_read_only = on",
            ]
        elif not _is_member(connection, name, readers):
            raise ForeshockError(f"The role {name} exists and is not an analyst. Choose another name.")
        try:
            _set_up(connection, readers)
            execute(connection, sql.SQL("; ".join(statements)).format(**names))
        except DBAPIError as error:
            raise ForeshockError(f"Cannot create the login {name}: {first_line(error)}") from None
    return password


def reading_only(url: str, role: str, timeout_s: int) -> Database:
    """Returns the database with sessions that act as the analysts' role, in read-only transactions.

    That role is created if need be. Where the login may not do that, or may not join it, only the transactions keep
    the sessions from writing. Raises the driver's error if the server is down or has no views yet.
    """
    given = Database(url, role)
    try:
        with given.engine.connect() as connection:
            connection.exec_driver_sql("SELECT FROM clusters LIMIT 0")
            schema = connection.execute(sa.select(sa.func.current_schema())).scalar_one()
            readers = readers_role(connection)
            joined = _reads_as(connection, readers) or _join(connection, readers)
            connection.commit()
    finally:
        given.engine.dispose()
    if not joined:
        log.warning(
            "This login may not act as the role %s, so only read-only transactions keep the %s from writing. "
            "Give it the URL from `foreshock db analyst NAME`, or that of another login which can only read.",
            *(readers, role),
        )
    session = {"default_transaction_read_only": "on", "statement_timeout": f"{timeout_s}s", "jit": "off"}
    session["max_parallel_workers_per_gather"] = "0"  # the writers come first
    # The default path begins with a schema named like the current role, which changes here.
    session |= {"role": readers, "search_path": sql.Identifier(schema).as_string()} if joined else {}
    escaped = {name: re.sub(r"[\s\\]", r"\\\g<0>", value) for name, value in session.items()}
    return Database(url, role, tuple(f"-c {name}={value}" for name, value in escaped.items()))


def _reads_as(connection: sa.Connection, readers: str) -> bool:
    """Tells whether this login can act as the role, and the role can read all the views that there are."""
    query = """SELECT bool_and(has_table_privilege(CAST(:role AS name), oid, 'SELECT')) FROM pg_class
        WHERE relnamespace = CAST(quote_ident(current_schema()) AS regnamespace) AND relname = ANY(:views)"""
    try:
        with connection.begin_nested() as trial:
            readable = connection.scalar(sa.text(query), {"role": readers, "views": [view.name for view in VIEWS]})
            connection.execute(sa.select(sa.func.set_config("role", readers, True)))
            trial.rollback()
    except DBAPIError as error:
        if not isinstance(error.orig, errors.UndefinedObject | errors.InsufficientPrivilege):
            raise
        return False
    return bool(readable)


def _set_up(connection: sa.Connection, readers: str) -> None:
    """Creates the role if need be, and lets it read every view."""
    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(LOCK)))
    if not role_exists(connection, readers):
        execute(connection, sql.SQL("CREATE ROLE {}").format(sql.Identifier(readers)))
    schema = connection.execute(sa.select(sa.func.current_schema())).scalar_one()
    grant_reading(connection, readers, schema, (view.name for view in VIEWS))


def _join(connection: sa.Connection, readers: str) -> bool:
    """Sets up the role, and makes this login a member. Returns whether that was allowed."""
    try:
        with connection.begin_nested():
            _set_up(connection, readers)
            if not _reads_as(connection, readers):
                execute(connection, sql.SQL("GRANT {} TO CURRENT_USER").format(sql.Identifier(readers)))
    except DBAPIError as error:
        if not isinstance(error.orig, errors.InsufficientPrivilege | errors.ReadOnlySqlTransaction):
            raise
    return _reads_as(connection, readers)


def _is_member(connection: sa.Connection, login: str, role: str) -> bool:
    """The login that owns the views joins the role too, to act as it, and is no analyst for that."""
    query = """SELECT 1 FROM pg_auth_members JOIN pg_roles l ON l.oid = member JOIN pg_roles r ON r.oid = roleid
        WHERE l.rolname = :login AND r.rolname = :role AND NOT admin_option
            AND NOT has_schema_privilege(l.oid, :tables, 'USAGE')"""
    return connection.scalar(sa.text(query), {"login": login, "role": role, "tables": SCHEMA}) is not None
