"""What a trace's files may not say: when it began, and the time zone of its cluster."""

from dataclasses import dataclass
from zoneinfo import available_timezones

from records.errors import ForeshockError


@dataclass(frozen=True)
class Clock:
    zero_us: int
    """The Unix time of the trace's time 0."""
    timezone: str


@dataclass(frozen=True)
class Stated:
    """The user's word on them, as it was typed."""

    start: str | None = None
    timezone: str | None = None


def zone_named(text: str) -> str:
    zones = {name.lower(): name for name in available_timezones() - {"localtime", "Factory"}}
    if (name := zones.get(text.strip().lower())) is None:
        raise ForeshockError(f"{text!r} is not a time zone: give a name such as Europe/Oslo or UTC")
    return name
