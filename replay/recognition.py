"""Works out which table of which format a file holds: from its columns' names, its path and its first rows."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path

from replay.files.rows import HEAD_BYTES, Key, Sheet, UnreadableError
from replay.formats import FORMATS
from replay.formats.layout import Column, Format, Table
from replay.reading import Place, Reading, Tally

_INDEX_NAMES = ("", "unnamed0", "index", "indexlevel0")
"""What pandas calls the index that it writes beside the data."""


def recognise(path: Path, sheet: Sheet, formats: Sequence[Format]) -> list[Reading]:
    """Returns the readings that fit the file best: several, if nothing in it tells them apart."""
    every = [(source, table) for source in formats for table in source.tables]
    tables = _suggested(path, every)
    named = [(source, table, _by_name(sheet, table)) for source, table in tables]
    fits = [
        (len(places), Reading(sheet, source, table, placed))
        for source, table, places in named
        if (placed := _by_place(sheet, table, places) or _completed(sheet, table, places))
    ]
    _, nearest, found = max(named, key=lambda entry: len(entry[2]))
    most_names = max((count for count, _ in fits), default=-1)
    if len(found) > (max(most_names, 1) if fits else len(sheet.names) / 2):
        lacking = ", ".join(column.name for column in nearest.columns if column.required and column.field not in found)
        raise UnreadableError(f"looks like {nearest.name}, but has no column for {lacking}")
    if not fits:
        names = ", ".join(name for name in sheet.names.values() if name)[:200]
        expected = {table.name if len(tables) < len(every) else source.name: None for source, table in tables}
        raise UnreadableError(
            f"has {len(sheet.names)} column(s){f' ({names})' if names else ''} and is not {' or '.join(expected)}"
        )
    best = [reading for count, reading in fits if count == most_names]
    # One that knows fewer of the names, but has a place for every column, may be the same table of another year.
    complete = [reading for count, reading in fits if count > 1 and not ignored_columns(reading)]
    if complete and all(map(ignored_columns, best)):
        usable = _most_usable(complete + best)
        return [reading for reading in usable if not ignored_columns(reading)] or usable
    return _most_usable(best) if len(best) > 1 else best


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
    contents = [_content(table) for table in named]
    if not any(_content(table) in contents for _, table in tables):
        return tables
    # A join of tables may be named after any of them.
    return [(source, table) for source, table in tables if _content(table) in contents or len(table.makes) > 1]


def _content(table: Table) -> object:
    return set(table.makes) or table.name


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
    for keys in sheet.sequences:
        if any(sheet.names.values()):
            keys = [key for key in keys if _plain(sheet.names[key]) not in _INDEX_NAMES]
        placed = {column.field: [Place(key)] for column, key in zip(table.columns, keys, strict=False)}
        if len(keys) in table.widths and all(placed.get(field) == places for field, places in named.items()):
            return placed
    return {}


def _completed(sheet: Sheet, table: Table, named: dict[str, list[Place]]) -> dict[str, list[Place]]:
    if any(column.required and column.field not in named for column in table.columns):
        return {}
    return {column.field: [Place(key) for key in sheet.unlisted(column.name)] for column in table.columns} | named


def _most_usable(readings: list[Reading]) -> list[Reading]:
    """Tries each reading on the first rows."""
    tallies = [Tally() for _ in readings]
    for reading, tally in zip(readings, tallies, strict=True):
        for block in islice(reading.blocks(HEAD_BYTES), 2):
            tally.add(block)
    most = max(tally.used for tally in tallies)
    if not most and tallies[0].bad:
        tried = (
            f"{reading.table.name} of {reading.format.name} ({tally.first_fault})"
            for reading, tally in zip(readings, tallies, strict=True)
        )
        raise UnreadableError(f"is not {' or '.join(tried)}")
    return [reading for reading, tally in zip(readings, tallies, strict=True) if tally.used == most]
