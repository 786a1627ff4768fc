"""What a page asks of the database, with all that a table needs: its rows, their age, its SQL and its export."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from flask import current_app, g, url_for

from foreshock.console.reader import Query, Reader, Row
from foreshock.console.refresher import Refresher, Result

PATIENCE_S = 0.1
"""For so long after a request began, it waits for slow answers. The page's next update brings the rest."""


@dataclass(frozen=True)
class Sources:
    """`surveys` are about a whole cluster and can take minutes. They never hold up the `lookups`."""

    reader: Reader
    lookups: Refresher = field(default_factory=lambda: Refresher(at_once=3, kept=256, fresh_s=0.5))
    surveys: Refresher = field(default_factory=lambda: Refresher(at_once=2, kept=32, fresh_s=20))


class Awaited:
    """A result that may still be on its way. It is waited for only when it is first looked at."""

    def __init__(self, latest: Callable[[], Result]) -> None:
        self._latest = latest

    @cached_property
    def result(self) -> Result:
        result = self._latest()
        g.incomplete = g.get("incomplete") or result.value is None
        return result

    @property
    def age_s(self) -> float:
        return 0 if self.result.value is None else time.monotonic() - self.result.made_s


class Answer(Awaited):
    def __init__(self, asked: Query, values: dict[str, str], latest: Callable[[], Result]) -> None:
        super().__init__(latest)
        self.query, self.values = asked, values

    @property
    def rows(self) -> list[Row]:
        return self.result.value or []

    @property
    def first(self) -> Row | None:
        return next(iter(self.rows), None)

    @property
    def full(self) -> bool:
        """Tells whether there may be more rows than these."""
        return len(self.rows) >= self.query.rows

    @property
    def sql(self) -> str:
        return self.query.written_out(self.values)

    @property
    def csv(self) -> str:
        values: dict[str, Any] = self.values
        return url_for("exports.table", name=self.query.name, **values)


def sources() -> Sources:
    return current_app.extensions["foreshock"]


def ask(asked: Query, /, **given: object) -> Answer:
    """Answers a quick query now, and raises Unavailable if it cannot. A slow one is only set going."""
    reader, values = sources().reader, {name: str(given[name]) for name in asked.parameters}
    if asked.slow:
        key = (asked.name, *values.values())
        return Answer(asked, values, kept_fresh(key, lambda: reader.rows(asked, values), asked.survey))
    result = Result(reader.rows(asked, values), time.monotonic())
    return Answer(asked, values, lambda: result)


def kept_fresh(key: Hashable, work: Callable[[], Any], survey: bool) -> Callable[[], Result]:
    """Sets `work` going if it is due. A survey that has a result is not waited for again."""
    slot = (sources().surveys if survey else sources().lookups).ask(key, work)
    first_time = slot.result.value is None
    deadline_s = g.began_s + (PATIENCE_S if first_time or not survey else 0)
    return lambda: slot.latest(deadline_s)
