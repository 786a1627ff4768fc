"""Alembic's entry point. It runs on the connection that `storage.migrate` hands it."""

from alembic import context

from storage import intake_tables  # noqa: F401 - importing adds them to the metadata
from storage.tables import SCHEMA, metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table_schema=SCHEMA,
    include_schemas=True,
    include_name=lambda name, kind, _: kind != "schema" or name == SCHEMA,
)
context.run_migrations()
