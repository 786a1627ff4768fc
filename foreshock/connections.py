"""One service at a time: the user's own if the settings name it, else the local one, started if need be."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from foreshock.services.kafka import local_kafka
from foreshock.services.postgres import local_postgres
from foreshock.settings import Settings
from records.broker import Broker

if TYPE_CHECKING:
    from storage.database import Database


@contextmanager
def open_broker(settings: Settings) -> Iterator[Broker]:
    with nullcontext(settings.kafka.get_secret_value()) if settings.kafka else local_kafka(settings.home) as address:
        yield Broker.parse(address, settings.prefix)


def database_url(settings: Settings) -> AbstractContextManager[str]:
    own = settings.database_url
    return nullcontext(own.get_secret_value()) if own else local_postgres(settings.home)


@contextmanager
def open_database(settings: Settings, role: str = "client", check: bool = True) -> Iterator["Database"]:
    """With `check`, raises unless the server answers."""
    from storage.database import Database  # slow to import, and `foreshock alerts` does without

    with database_url(settings) as url:
        database = Database(url, role)
        if check:
            database.check()
        try:
            yield database
        finally:
            database.engine.dispose()


@contextmanager
def open_store(settings: Settings, role: str = "client", check: bool = True) -> Iterator["Database"]:
    """Like `open_database`, with the tables and views brought up to date."""
    from storage.migrate import migrate

    with open_database(settings, role, check) as database:
        migrate(database)
        yield database


@contextmanager
def open_to_read(settings: Settings) -> Iterator["Database"]:
    """The user's own database may be open to us for reading only, so it is taken as it is."""
    with open_database(settings) if settings.database_url else open_store(settings) as database, database.explaining():
        yield database
