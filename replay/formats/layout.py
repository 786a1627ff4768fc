"""How a source format is declared: its tables, their columns, and how a row's values become records."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

import pyarrow as pa

from records.codes import Kind
from records.errors import ForeshockError
from records.schema import unix_us
from replay.files.rows import Opener
from replay.formats.cells import Parser
from replay.formats.clock import Clock, Stated, zone_named
from replay.formats.staging import Stage

Values = dict[str, pa.Array]
"""The parsed cells of a block of rows, by `Column.field`. A column that the file lacks is all null."""

_START_YEARS = range(1971, 2200)


@dataclass(frozen=True)
class Column:
    name: str
    """As published. A dot leads into a nested value."""
    field: str
    parser: Parser
    aliases: tuple[str, ...] = ()
    """Other names that users give it. Letter case and punctuation never matter."""
    required: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[Column, ...]
    """In the published order."""
    makes: Mapping[Kind, Callable[[Values], Values]]
    """Each row gives one record of each of these kinds. Fields that a kind cannot hold are dropped."""
    checks: Mapping[str, Callable[[Values], pa.Array]] = field(default_factory=dict)
    """Reasons to reject a row, each with the test that is true of such a row."""
    widths: tuple[int, ...] = ()
    """How many of `columns` a file may hold when they are known by their places alone."""
    unused: tuple[str, ...] = ()
    """Published columns that are left out on purpose."""
    staged: bool = False
    """True if its rows go to the format's `combine`. `makes` is then empty."""
    note: str = ""
    """What to tell the user if a trace has this table."""

    @property
    def used(self) -> bool:
        return self.staged or bool(self.makes)


@dataclass(frozen=True)
class Format:
    name: str
    tables: tuple[Table, ...]
    timezone: str
    """Unless the user states another."""
    file_pattern: str
    """A regular expression for published file names. It decides between formats that fit equally well."""
    zero_us: int = 0
    assumed_start: datetime | None = None
    """For files that do not say when they begin: the local time of their time 0, unless the user states another."""
    combine: Callable[[Stage, Clock], Iterator[tuple[Kind, str]]] | None = None
    """Yields queries over the staged tables. Each is run before the next is asked for, and its rows become records.

    Columns are named as a record's fields, and others are dropped. A row whose `time_us` is null gives no record.
    """
    in_order: bool = False
    """True if rows with the same time are published in the order in which they happened."""
    repeats: bool = False
    """True if several rows may describe one event or window."""
    notes: tuple[str, ...] = ()
    openers: tuple[Opener, ...] = ()

    def clock(self, stated: Stated) -> Clock:
        """Raises ForeshockError if what is stated cannot be read, or does not apply to this format."""
        timezone = self.timezone if stated.timezone is None else zone_named(stated.timezone)
        if self.assumed_start is None:
            if stated.start is not None:
                raise ForeshockError(f"--trace-start does not apply to {self.name}, whose times are known")
            return Clock(self.zero_us, timezone)
        try:
            start = self.assumed_start if stated.start is None else datetime.fromisoformat(stated.start.strip().upper())
        except ValueError:
            raise ForeshockError(f"--trace-start {stated.start!r} is not a date-time like 2018-07-01T08:00") from None
        if start.year not in _START_YEARS:
            raise ForeshockError(f"--trace-start must lie in the years {_START_YEARS[0]} to {_START_YEARS[-1]}")
        return Clock(unix_us(start.replace(tzinfo=start.tzinfo or ZoneInfo(timezone))), timezone)
