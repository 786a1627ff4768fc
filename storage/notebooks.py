"""What a long-running process must still know after a restart: JSON values by key, in a notebook of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from storage.clusters import Cluster
from storage.database import transaction
from storage.ownership import Fenced
from storage.tables import notebooks, notes


@dataclass(frozen=True)
class Notebook:
    name: str
    epoch: int


@transaction
def take(connection: sa.Connection, name: str, cluster: Cluster | None = None) -> tuple[Notebook, dict[str, Any]]:
    """Returns the notebook with all that it holds. From now on, whoever had it before can no longer write in it.

    The notebook of a `cluster` is dropped with it.
    """
    claim = insert(notebooks).values(name=name, epoch=1, cluster=cluster and cluster.name)
    claim = claim.on_conflict_do_update(index_elements=["name"], set_={"epoch": notebooks.c.epoch + 1})
    epoch = connection.execute(claim.returning(notebooks.c.epoch)).scalar_one()
    rows = connection.execute(sa.select(notes.c.key, notes.c.value).filter_by(notebook=name))
    return Notebook(name, epoch), {row.key: row.value for row in rows}


@transaction
def write(connection: sa.Connection, notebook: Notebook, changes: Mapping[str, Any]) -> None:
    """Makes all of the changes or none. None deletes a key. Raises `Fenced` if another process has the notebook."""
    if not connection.execute(notebooks.select().filter_by(**vars(notebook)).with_for_update()).first():
        raise Fenced(f"another process has taken over as {notebook.name}, or its cluster was dropped")
    if gone := [key for key, value in changes.items() if value is None]:
        keys = sa.literal(gone, sa.ARRAY(sa.Text))
        connection.execute(notes.delete().filter_by(notebook=notebook.name).where(notes.c.key == sa.any_(keys)))
    if kept := [{"key": key, "value": value} for key, value in changes.items() if value is not None]:
        upsert = insert(notes).values(notebook=notebook.name)
        replacing = upsert.on_conflict_do_update(constraint=notes.primary_key, set_={"value": upsert.excluded.value})
        connection.execute(replacing, kept)
