"""The SQL views, which are the public face of the database."""

from hashlib import sha256

import sqlalchemy as sa
from psycopg import sql

from records.errors import ForeshockError
from storage.database import execute
from storage.roles import grant_reading, readers_role, role_exists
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

VIEWS = [
    *(*outcomes.VIEWS, *quality.VIEWS, *inputs.VIEWS, *operations.VIEWS),
    *(*workload.VIEWS, *durations.VIEWS, *resources.VIEWS, *machines.VIEWS, *daily.VIEWS),
    *(*failures.VIEWS, *waste.VIEWS, *killers.VIEWS, *sizing.VIEWS, *colocation.VIEWS, *console.VIEWS),
]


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
        digest = sha256(statements.as_string().encode()).hexdigest()
        if view.name not in present or installed[view.name] != digest:
            execute(connection, statements)
            connection.execute(installed_views.delete().filter_by(name=view.name))
            connection.execute(installed_views.insert().values(name=view.name, digest=digest))
    if any(view.name not in present for view in VIEWS) and role_exists(connection, readers := readers_role(connection)):
        grant_reading(connection, readers, home, (view.name for view in VIEWS))


def _statements(view: View, schema: str) -> sql.Composed:
    name = sql.Identifier(schema, view.name)
    statements = [
        sql.SQL("CREATE OR REPLACE VIEW {} AS {}").format(name, sql.SQL(view.query)),
        sql.SQL("COMMENT ON VIEW {} IS {}").format(name, view.meaning),
        *(
            sql.SQL("COMMENT ON COLUMN {}.{} IS {}").format(name, sql.Identifier(c.name), c.meaning)
            for c in view.columns
        ),
    ]
    return sql.SQL("; ").join(statements)
