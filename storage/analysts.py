"""Logins that can read every view and change nothing."""

import secrets

import sqlalchemy as sa
from psycopg import errors, sql

from records.errors import ForeshockError
from storage.database import Database
from storage.views import grant_reading, readers_role

MAX_NAME_BYTES = 63


def add_analyst(database: Database, name: str) -> str:
    """Creates the login, or gives an analyst a new password. Returns the password, which only the caller ever sees."""
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES or not name.isprintable():
        raise ForeshockError(f"A login's name is 1 to {MAX_NAME_BYTES} printable bytes.")
    password = secrets.token_urlsafe(24)
    with database.engine.connect() as connection:
        driver = connection.connection.driver_connection
        assert driver is not None
        readers = readers_role(connection)
        # Hashed here, so that the server's log cannot show it.
        verifier = driver.pgconn.encrypt_password(password.encode(), name.encode(), b"scram-sha-256").decode()
        names = {"login": sql.Identifier(name), "readers": sql.Identifier(readers), "verifier": verifier}
        statements = ["ALTER ROLE {login} PASSWORD {verifier}"]
        if not _exists(connection, name):
            statements[:0] = [
                "CREATE ROLE {login} LOGIN IN ROLE {readers}",
                "ALTER ROLE {login} SET default_transaction_read_only = on",
            ]
        elif not _is_member(connection, name, readers):
            raise ForeshockError(f"The role {name} exists and is not an analyst. Choose another name.")
        if not _exists(connection, readers):
            statements.insert(0, "CREATE ROLE {readers}")
        try:
            driver.execute(sql.SQL("; ".join(statements)).format(**names))
        except (errors.InsufficientPrivilege, errors.ReservedName) as error:
            raise ForeshockError(f"Cannot create the login {name}: {error}") from None
        grant_reading(connection, connection.execute(sa.select(sa.func.current_schema())).scalar_one())
        connection.commit()
    return password


def _exists(connection: sa.Connection, role: str) -> bool:
    return connection.scalar(sa.text("SELECT 1 FROM pg_roles WHERE rolname = :role"), {"role": role}) is not None


def _is_member(connection: sa.Connection, login: str, role: str) -> bool:
    query = """SELECT 1 FROM pg_auth_members JOIN pg_roles l ON l.oid = member JOIN pg_roles r ON r.oid = roleid
        WHERE l.rolname = :login AND r.rolname = :role AND NOT admin_option"""
    return connection.scalar(sa.text(query), {"login": login, "role": role}) is not None
