"""Brings a database up to this release's tables and views."""

import secrets
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.util import CommandError
from sqlalchemy.exc import ProgrammingError

from records.errors import ForeshockError
from storage import partitioning, views
from storage.database import Database, transaction
from storage.tables import SCHEMA, clusters, identity

LOCK = 0x464F5245


def migrate(database: Database) -> None:
    """Safe to call from several processes at once. Takes no lock on a table unless something has to change."""
    try:
        _migrate(database)
    except CommandError as error:
        raise ForeshockError(f"The database was written by a newer Foreshock ({error}). Upgrade this one.") from None
    except ProgrammingError as error:
        raise ForeshockError(f"Cannot set up the database at {database.place}: {error.orig}") from None


def alembic_config(connection: sa.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config


@transaction
def _migrate(connection: sa.Connection) -> None:
    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(LOCK)))
    if not sa.inspect(connection).has_schema(SCHEMA):
        # SQL_ASCII stores whatever bytes it is given. Any other would refuse some cluster's names for ever.
        if (encoding := connection.scalar(sa.text("SHOW server_encoding"))) not in ("UTF8", "SQL_ASCII"):
            raise ForeshockError(f"The database's encoding is {encoding}. Use one that was created as UTF8.")
        connection.execute(sa.schema.CreateSchema(SCHEMA))
    revision = MigrationContext.configure(connection, opts={"version_table_schema": SCHEMA}).get_current_revision
    before = revision()
    command.upgrade(alembic_config(connection), "head")
    for cluster in connection.execute(clusters.select()).all() if revision() != before else ():
        partitioning.add_cluster(connection, cluster.id, cluster.name)
    views.install(connection)
    if not connection.execute(identity.select()).first():
        connection.execute(identity.insert().values(id=secrets.token_hex(4)))


@transaction
def database_id(connection: sa.Connection) -> str:
    """Returns the random id that the database was given when it was first migrated."""
    return connection.execute(identity.select()).scalar_one()
