"""Holding a lease for as long as this process lives, so that another can stand by to do the same work."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import DBAPIError

from storage import intake_tables as own
from storage.database import Database, autocommitted, end_frozen_sessions, transaction

LEASE_S = 5


@dataclass(frozen=True)
class Lease:
    topic: str
    epoch: int


@contextmanager
def leased(database: Database, name: str, stand_by: Callable[[], None]) -> Iterator[tuple[Lease, threading.Event]]:
    """Calls `stand_by` again and again while another process has the lease. The event is set once it is lost.

    A thread renews it, so that only a dead or frozen process loses it, and never a busy one.
    """
    while not (lease := acquire(database, name)):
        stand_by()
        time.sleep(0.25)
    over = threading.Event()

    def keep_renewing(held: Lease) -> None:
        while not over.wait(LEASE_S / 5) and _renew(database, held):
            pass
        over.set()

    threading.Thread(target=keep_renewing, args=[lease], name="lease", daemon=True).start()
    try:
        yield lease, over
    finally:
        over.set()
        with suppress(DBAPIError), database.engine.begin() as connection:  # no waiting: it expires anyway
            _extend(connection, lease, 0)


@transaction
def is_leased(connection: sa.Connection, name: str) -> bool:
    held = own.lease.select().filter_by(topic=name).where(own.lease.c.expires_at > sa.func.clock_timestamp())
    return connection.execute(held).first() is not None


@transaction
def acquire(connection: sa.Connection, topic: str) -> Lease | None:
    """Returns None while another process keeps renewing its lease. Otherwise fences every earlier one."""
    end_frozen_sessions(connection)
    connection.exec_driver_sql("SET LOCAL lock_timeout = '3s'")  # to come round again, once those are old enough
    fresh = {"commits": 0, "expires_at": sa.func.clock_timestamp() + timedelta(seconds=LEASE_S)}
    take = insert(own.lease).values(topic=topic, epoch=1, **fresh)
    take = take.on_conflict_do_update(
        index_elements=["topic"],
        set_={**fresh, "epoch": own.lease.c.epoch + 1},
        where=own.lease.c.expires_at <= sa.func.clock_timestamp(),
    )
    epoch = connection.scalar(take.returning(own.lease.c.epoch))
    return None if epoch is None else Lease(topic, epoch)


@autocommitted
def _renew(connection: sa.Connection, lease: Lease) -> bool:
    """Returns False if another process has taken over. Intake's commits wait for this row, so it is locked briefly."""
    return _extend(connection, lease, LEASE_S)


def _extend(connection: sa.Connection, lease: Lease, seconds: float) -> bool:
    until = sa.func.clock_timestamp() + timedelta(seconds=seconds)
    return bool(connection.execute(own.lease.update().filter_by(**asdict(lease)).values(expires_at=until)).rowcount)
