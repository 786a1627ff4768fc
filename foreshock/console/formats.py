"""Values as people read them. All of it is plain text, which the templates escape."""

from datetime import UTC, datetime, timedelta

from foreshock.report import wording

UNKNOWN = "\N{EN DASH}"
BYTE_UNITS = (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10), ("bytes", 1))
OUTCOMES = {"finish": "Finished", "fail": "Failed", "evict": "Evicted", "kill": "Killed", "lost": "Lost"}


def number(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{value:,}" if isinstance(value, int) else wording.amount(float(value))


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else wording.percent(float(share))


def risk(chance: float | None) -> str:
    """No prediction is certain, nor good to a decimal."""
    return UNKNOWN if chance is None else "<1%" if chance < 0.01 else f"{min(chance, 0.99):.0%}"


def scale(unit: str, largest: float) -> tuple[str, float]:
    """Returns the unit in which amounts up to `largest` read well, and its size in the source's `unit`."""
    if unit == "bytes":
        return next((pair for pair in BYTE_UNITS if abs(largest) >= pair[1]), BYTE_UNITS[-1])
    if unit == "byte-hours":
        name, size = scale("bytes", largest)
        return f"{name.removesuffix('s')}-hours", size
    return ("% of a machine", 0.01) if unit == "machines" and abs(largest) <= 2 else (unit, 1)


def quantity(value: float | None, unit: str) -> str:
    if value is None:
        return UNKNOWN
    name, size = scale(unit, value)
    figure = wording.amount(value / size)
    return f"{figure}{'' if name.startswith('%') else ' '}{name.removesuffix('s') if figure == '1' else name}"


def span(length: timedelta | float | None) -> str:
    """Takes seconds, or a timedelta, and gives its two largest units."""
    if length is None:
        return UNKNOWN
    seconds = max(length.total_seconds() if isinstance(length, timedelta) else length, 0)
    if seconds < 9.95:
        return f"{seconds:.1f} s".replace(".0", "")
    minutes, seconds = divmod(round(seconds) if seconds < 600 else 60 * round(seconds / 60), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (seconds, "s")]
    first = next(place for place, (count, _) in enumerate(parts) if count)
    return " ".join(f"{count:,} {unit}" for count, unit in parts[first : first + 2] if count)


def effort(hours: float) -> str:
    """Is for time that many tasks add up to, where days would read as time that has passed."""
    return span(3600 * hours) if hours < 24 else f"{wording.amount(hours)} h"


def when(time: datetime | None, year: bool = False) -> str:
    return f"{time.day} {time:%b}{f' {time.year}' if year else ''}, {time:%H:%M:%S}" if time else UNKNOWN


def ago(time: datetime, now: datetime) -> str:
    minutes = (now - time) // timedelta(minutes=1)
    return f"{span(60 * minutes)} ago" if minutes > 0 else "just now"


def stamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def words(name: str) -> str:
    """Turns a key such as `cpu_share` into a label."""
    return wording.capital(" ".join(word.upper() if word in ("cpu", "cpi") else word for word in name.split("_")))
