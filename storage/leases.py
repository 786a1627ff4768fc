"""Holding a lease for as long as this process lives, so that another can stand by to do the same work."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from storage import intake, intake_tables
from storage.database import Database, transaction
from storage.intake import Lease


@contextmanager
def leased(database: Database, name: str, stand_by: Callable[[], None]) -> Iterator[tuple[Lease, threading.Event]]:
    """Calls `stand_by` again and again while another process has the lease. The event is set once it is lost.

    A thread renews it, so that only a dead or frozen process loses it, and never a busy one.
    """
    while not (lease := intake.acquire(database, name)):
        stand_by()
        time.sleep(0.25)
    over = threading.Event()

    def keep_renewing(held: Lease) -> None:
        while not over.wait(intake.LEASE_S / 5) and intake.renew(database, held):
            pass
        over.set()

    threading.Thread(target=keep_renewing, args=[lease], name="lease", daemon=True).start()
    try:
        yield lease, over
    finally:
        over.set()
        with suppress(DBAPIError), database.engine.begin() as connection:  # no waiting: it expires anyway
            intake.extend(connection, lease, 0)


@transaction
def is_leased(connection: sa.Connection, name: str) -> bool:
    lease = intake_tables.lease
    held = lease.select().filter_by(topic=name).where(lease.c.expires_at > sa.func.clock_timestamp())
    return connection.execute(held).first() is not None
