"""Works out which table of which format a file holds: from its columns' names, its path and its first rows."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from replay.files.rows import HEAD_BYTES, Key, Sheet, UnreadableError
from replay.formats import FORMATS
from replay.formats.layout import Column, Format, Table
from replay.reading import Place, Reading

_INDEX_NAMES = ("", "unnamed0", "index", "indexlevel0")


def recognise(path: Path, sheet: Sheet, formats: Sequence[Format]) -> list[Reading]:
    """Returns the readings that fit the file best: several, if nothing in it tells them apart."""
    tables = _suggested(path, [(source, table) for source in formats for table in source.tables])
    named = [(source, table, _by_name(sheet, table)) for source, table in tables]
    fits = [
        (len(places), Reading(sheet, source, table, placed))
        for source, table, places in named
        if (placed := _by_place(sheet, table, places) or _completed(sheet, table, places))
    ]
    _, nearest, found = max(named, key=lambda entry: len(entry[2]))
    most_names = max((count for count, _ in fits), default=-1)
    if len(found) > max(most_names, 1):
        lacking = ", ".join(column.name for column in nearest.columns if column.required and column.field not in found)
        raise UnreadableError(f"looks like {nearest.name}, but has no column for {lacking}")
    if not fits:
        names = ", ".join(name for name in sheet.names.values() if name)[:200]
        expected = " or ".join(dict.fromkeys(table.name for _, table in tables))
        raise UnreadableError(
            f"has {len(sheet.names)} column(s){f' ({names})' if names else ''}, which do not fit {expected}"
        )
    best = [reading for count, reading in fits if count == most_names]
    if len(best) > 1:
        shares = [_usable_share(reading) for reading in best]
        best = [reading for reading, share in zip(best, shares, strict=True) if share == max(shares)]
    return best


def ignored_columns(reading: Reading) -> list[str]:
    """The names of the file's columns that mean nothing in its table."""
    used = {place.key for places in reading.places.values() for place in places}
    known = {*_INDEX_NAMES, *map(_plain, reading.table.unused)}
    return [name for key, name in reading.sheet.names.items() if key not in used and _plain(name) not in known]


@cache
def _plain(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def _suggested(path: Path, tables: list[tuple[Format, Table]]) -> list[tuple[Format, Table]]:
    """A table's name in the file's name, or as its folder's, says what kind of records to expect, in any format."""
    known = [table for source in FORMATS.values() for table in source.tables]
    named = [table for table in known if _plain(table.name) in _plain(path.name)]
    named = named or [table for table in known if _plain(table.name) == _plain(path.parent.name)]
    kinds = [set(table.makes) for table in named]
    return [(source, table) for source, table in tables if set(table.makes) in kinds or len(table.makes) > 1] * bool(
        named
    ) or tables


def _by_name(sheet: Sheet, table: Table) -> dict[str, list[Place]]:
    keys: dict[str, list[Key]] = {}
    for key, name in sheet.names.items():
        keys.setdefault(_plain(name), []).append(key)
    return {column.field: places for column in table.columns if (places := _find(column, keys))}


def _find(column: Column, keys: dict[str, list[Key]]) -> list[Place]:
    # A record's own name for a field is no evidence where it is also another year's name for it.
    own = () if column.field in ("job", "task", "type", "value", "deleted") else (column.field,)
    for name in (column.name, *column.aliases, *own):
        if found := keys.get(_plain(name)):
            return [Place(found[0])]
    parent, _, part = column.name.partition(".")
    return [Place(key, part) for key in keys.get(_plain(parent), [])[:1]]


def _by_place(sheet: Sheet, table: Table, named: dict[str, list[Place]]) -> dict[str, list[Place]]:
    """Takes the columns to be in the published order, if there are as many and no name says otherwise."""
    keys = list(sheet.names)
    if sheet.positional and any(sheet.names.values()):  # pandas puts its index first, and a last comma adds a column.
        keys = [key for key in keys if _plain(sheet.names[key]) not in _INDEX_NAMES]
    if not sheet.positional or len(keys) not in table.widths:
        return {}
    placed = {column.field: [Place(key)] for column, key in zip(table.columns, keys, strict=False)}
    return placed if all(placed.get(field) == places for field, places in named.items()) else {}


def _completed(sheet: Sheet, table: Table, named: dict[str, list[Place]]) -> dict[str, list[Place]]:
    if any(column.required and column.field not in named for column in table.columns):
        return {}
    return {column.field: [Place(key) for key in sheet.unlisted(column.name)] for column in table.columns} | named


def _usable_share(reading: Reading) -> float:
    block = next(reading.blocks(HEAD_BYTES), None)
    return block.used_rows / (block.used_rows + len(block.bad)) if block and block.bad else 1.0
