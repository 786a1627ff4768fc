"""How a view is declared: its query, and the meaning of the view and of each column."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from sqlalchemy.dialects import postgresql

from records.codes import EventType, Kind, Tier, Verdict
from records.results import DERIVED
from records.schema import RECORD, meaning
from storage.tables import SQL_TYPES, TIME_COLUMNS

CODES: dict[str, type[IntEnum]] = {"type": EventType, "tier": Tier, "knn_outcome": Verdict, "kind": Kind}
FIELDS = {field.name: field for field in (*RECORD, *DERIVED)}


@dataclass(frozen=True)
class Column:
    name: str
    sql: str
    meaning: str


@dataclass(frozen=True)
class Select:
    """`source` is all that follows FROM. It names tables without their schema."""

    columns: list[Column]
    source: str


@dataclass(frozen=True)
class View:
    """The union of its selects. The first one's columns give the names and meanings.

    A release may add columns at the end, and change nothing else about them: users' own views depend on these.
    """

    name: str
    meaning: str
    selects: list[Select]

    @property
    def columns(self) -> list[Column]:
        return self.selects[0].columns

    @property
    def query(self) -> str:
        return " UNION ALL ".join(
            f"SELECT {', '.join(f'{c.sql} AS {c.name}' for c in select.columns)} FROM {select.source}"
            for select in self.selects
        )


def named(sql: str, codes: type[IntEnum]) -> str:
    """Returns SQL for the lower-case name of a stored code."""
    return f"(ARRAY[{', '.join(repr(code.name.lower()) for code in codes)}])[{sql} + 1]"


def cluster(alias: str) -> Column:
    return Column("cluster", f"{alias}.cluster", "The cluster's name.")


def fields(alias: str | None, names: Iterable[str]) -> list[Column]:
    """Returns record fields or derived columns as users see them: from the table `alias`, or null without one."""
    return [_field(alias, name) for name in names]


def _field(alias: str | None, name: str) -> Column:
    shown = TIME_COLUMNS.get(name, name)
    if alias is None:
        stored_type = SQL_TYPES[FIELDS[name].type].compile(postgresql.dialect())
        sql = f"CAST(NULL AS {'text' if name in CODES else stored_type.partition(' COLLATE')[0]})"
    elif name in CODES:
        sql = named(f"{alias}.{name}", CODES[name])
    elif name in ("before_trace", "late", "cut_short"):
        sql = f"coalesce({alias}.{name}, false)"
    else:
        sql = f"{alias}.{shown}"
    return Column(shown, sql, meaning(FIELDS[name]))
