"""What `up` and `watch` run beside the workers, so that records become alerts and people see them."""

import time

from foreshock.console.address import console_url, running_urls
from foreshock.crew import Crew
from foreshock.delivery.receivers import HOW_TO_SET, receivers
from foreshock.settings import Settings
from storage.database import WORKER, Database
from storage.leases import is_leased

CONSOLE = "console"
COMPANIONS = ["intake", CONSOLE]
CONSOLE_PATIENCE_S = 60


def start_delivery(crew: Crew, settings: Settings, database: Database) -> str:
    """Starts `notify` if there is a receiver that no process serves. Returns where alerts go, in words."""
    if not (wanted := receivers(settings)):
        return f"no receiver, so nobody is paged. For that, {HOW_TO_SET}"
    is_served = crew.has("notify") or all(is_leased(database, receiver.key) for receiver in wanted)
    if not is_served or crew.lacks("notify", database):
        crew.start("notify")
    return ", ".join(receiver.name for receiver in wanted)


def missing(crew: Crew, settings: Settings, database: Database) -> list[str]:
    """A console may have no database session until somebody visits it, so its address counts too."""
    lacking = [command for command in (WORKER, *COMPANIONS) if crew.lacks(command, database)]
    return [command for command in lacking if command != CONSOLE or not running_urls(settings)]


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
