"""Numbers as they read in a sentence."""

import math
from collections.abc import Iterable

import numpy as np

from storage.views.sums import Z

RESOURCES = {"cpu": "CPU", "memory": "memory"}


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def amount(number: float) -> str:
    """Has three significant digits, or all those before the point."""
    for size, word in ((1e12, "trillion"), (1e9, "billion"), (1e6, "million")):
        if abs(number) >= size:
            return f"{amount(number / size)} {word}"
    return (
        f"{number:,.0f}" if abs(number) >= 99.5 else np.format_float_positional(number, 3, fractional=False, trim="-")
    )


def percent(share: float) -> str:
    """Never rounds some to none, or most to all."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def span(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{amount(float(f'{seconds:.2g}'))} s"


def listing(items: Iterable[str], word: str = "and") -> str:
    *others, last = items
    return f"{', '.join(others)} {word} {last}" if others else last


def difference(part: float, whole: float, other_part: float, other_whole: float) -> str:
    """Words Agresti and Caffo's 95% interval for one share less another, and says so if it includes 0."""
    sides = [((part + 1) / (whole + 2), whole + 2), ((other_part + 1) / (other_whole + 2), other_whole + 2)]
    middle = sides[0][0] - sides[1][0]
    reach = Z * math.sqrt(sum(share * (1 - share) / size for share, size in sides))
    low, high = max(middle - reach, -1), min(middle + reach, 1)
    doubt = ", which includes no effect" if low <= 0 <= high else ""
    return f"95% interval of the difference: {100 * low:+.1f} to {100 * high:+.1f} points{doubt}"
