"""The role through which analysts read the views."""

from collections.abc import Iterable

import sqlalchemy as sa
from psycopg import sql

from storage.database import execute


def readers_role(connection: sa.Connection) -> str:
    """Roles belong to the whole server, so each database has one of its own."""
    return connection.execute(sa.text("SELECT (left(current_database(), 50) || '_analysts')::name")).scalar_one()


def role_exists(connection: sa.Connection, role: str) -> bool:
    return connection.scalar(sa.text("SELECT 1 FROM pg_roles WHERE rolname = :role"), {"role": role}) is not None


def grant_reading(connection: sa.Connection, role: str, schema: str, views: Iterable[str]) -> None:
    names = sql.SQL(", ").join(sql.Identifier(schema, view) for view in views)
    grants = sql.SQL("GRANT USAGE ON SCHEMA {0} TO {1}; GRANT SELECT ON {2} TO {1}")
    execute(connection, grants.format(sql.Identifier(schema), sql.Identifier(role), names))
