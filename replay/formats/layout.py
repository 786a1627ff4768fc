"""How a source format is declared: its tables, their columns, and how a row's values become records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from records.codes import Kind
from replay.formats.cells import Parser

Values = dict[str, pa.Array]
"""The parsed cells of a block of rows, by `Column.field`. A column that the file lacks is all null."""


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


@dataclass(frozen=True)
class Format:
    name: str
    tables: tuple[Table, ...]
    zero_us: int
    timezone: str
    file_pattern: str
    """A regular expression for published file names. It decides between formats that fit equally well."""
    in_order: bool = False
    """True if rows with the same time are published in the order in which they happened."""
    repeats: bool = False
    """True if several rows may describe one event or window."""
    notes: tuple[str, ...] = ()
