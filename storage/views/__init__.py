"""The SQL views, which are the public face of the database."""

from hashlib import sha256

import sqlalchemy as sa
from psycopg import sql

from records.errors import ForeshockError
from storage.tables import SCHEMA, installed_views
from storage.views import (
    colocation,
    console,
    daily,
    durations,
    failures,
    inputs,
    killers,
    machines,
    operations,
    outcomes,
    quality,
    resources,
    sizing,
    waste,
    workload,
)
from storage.views.definition import View

VIEWS = [*outcomes.VIEWS, *quality.VIEWS, *inputs.VIEWS, *operations.VIEWS]
VIEWS += [*workload.VIEWS, *durations.VIEWS, *resources.VIEWS, *machines.VIEWS, *daily.VIEWS]
VIEWS += [*failures.VIEWS, *waste.VIEWS, *killers.VIEWS, *sizing.VIEWS]
VIEWS += colocation.VIEWS
VIEWS += console.VIEWS


def install(connection: sa.Connection) -> None:
    """Creates, in the connection's default schema, each view that is missing or differs from this release's."""
    home = connection.scalar(sa.select(sa.func.current_schema()))
    installed = {row.name: row.digest for row in connection.execute(installed_views.select())}
    inspector = sa.inspect(connection)
    present = {*inspector.get_view_names(home), *inspector.get_table_names(home)}
    # Queries name tables without their schema. PostgreSQL resolves names once, when a view is made.
    connection.exec_driver_sql(f"SET LOCAL search_path = {SCHEMA}")
    for view in VIEWS:
        if view.name in present and view.name not in installed:
            raise ForeshockError(
                f"The schema {home} already has a table or view named {view.name}, which Foreshock needs for its own. "
                "Use another database, or add ?options=-csearch_path%3DSCHEMA to the URL."
            )
        statements = _statements(view, home)
        digest = sha256(statements.encode()).hexdigest()
        if view.name not in present or installed[view.name] != digest:
            connection.exec_driver_sql(statements, execution_options={"no_parameters": True})
            connection.execute(installed_views.delete().filter_by(name=view.name))
            connection.execute(installed_views.insert().values(name=view.name, digest=digest))
    if any(view.name not in present for view in VIEWS):
        grant_reading(connection, home)


def readers_role(connection: sa.Connection) -> str:
    """Roles belong to the whole server, so each database has one of its own."""
    return connection.execute(sa.text("SELECT (left(current_database(), 50) || '_analysts')::name")).scalar_one()


def role_exists(connection: sa.Connection, role: str) -> bool:
    return connection.scalar(sa.text("SELECT 1 FROM pg_roles WHERE rolname = :role"), {"role": role}) is not None


def grant_reading(connection: sa.Connection, schema: str) -> None:
    """Lets the analysts' role, if there is one, read every view."""
    role = readers_role(connection)
    if role_exists(connection, role):
        views = sql.SQL(", ").join(sql.Identifier(schema, view.name) for view in VIEWS)
        grants = sql.SQL("GRANT USAGE ON SCHEMA {0} TO {1}; GRANT SELECT ON {2} TO {1}")
        statement = grants.format(sql.Identifier(schema), sql.Identifier(role), views).as_string()
        connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def _statements(view: View, schema: str) -> str:
    name = sql.Identifier(schema, view.name)
    statements = [
        sql.SQL("CREATE OR REPLACE VIEW {} AS {}").format(name, sql.SQL(view.query)),
        sql.SQL("COMMENT ON VIEW {} IS {}").format(name, view.meaning),
        *(
            sql.SQL("COMMENT ON COLUMN {}.{} IS {}").format(name, sql.Identifier(c.name), c.meaning)
            for c in view.columns
        ),
    ]
    return sql.SQL("; ").join(statements).as_string()
