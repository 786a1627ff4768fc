"""What `up` and `watch` run beside the workers, so that records become alerts and people see them."""

import time

from foreshock.console.address import console_url, running_urls
from foreshock.crew import Crew
from foreshock.delivery.receivers import HOW_TO_SET, receivers
from foreshock.settings import Settings
from storage.database import Database, is_connected
from storage.leases import is_leased

CONSOLE = "console"
CONSOLE_PATIENCE_S = 60


def companions(settings: Settings) -> list[str]:
    """Returns their commands. Each names its database sessions after itself."""
    return ["intake", CONSOLE]


def start_delivery(crew: Crew, settings: Settings, database: Database) -> str:
    """Starts `notify` if there is a receiver that no process serves. Returns where alerts go, in words."""
    if not (wanted := receivers(settings)):
        return f"no receiver, so nobody is paged. For that, {HOW_TO_SET}"
    if not all(is_leased(database, receiver.key) for receiver in wanted) or missing(database, ["notify"]):
        crew.start("notify")
    return ", ".join(receiver.name for receiver in wanted)


def missing(database: Database, commands: list[str]) -> list[str]:
    return [command for command in commands if not is_connected(database, command)]


def start_companions(crew: Crew, settings: Settings, commands: list[str]) -> str | None:
    """Returns the address of the console that it started, once that listens, or else of another one, if known."""
    others = running_urls(settings)
    for command in commands:
        crew.start(command)
    deadline_s = time.monotonic() + CONSOLE_PATIENCE_S
    while CONSOLE in commands and not settings.console_url and time.monotonic() < deadline_s:
        crew.check()
        if ours := [url for url in running_urls(settings) if url not in others]:
            return ours[0]
        time.sleep(0.1)
    return console_url(settings)
