"""Turns the rows of one file into records and rejects."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from records.codes import Kind
from records.schema import FIELDS, RECORD
from replay.files.rows import BLOCK_BYTES, Key, Rows, Sheet
from replay.formats.cells import as_text, only
from replay.formats.layout import Column, Format, Table, Values

MAX_RAW_CHARACTERS = 1000
_MAX_SHOWN_CHARACTERS = 40


@dataclass(frozen=True)
class Place:
    """Where a file keeps a column. With `part`, the cell is a written-out mapping such as {'cpus': 0.5}."""

    key: Key
    part: str = ""


@dataclass(frozen=True)
class Block:
    """The records of some rows, by kind, and the `position`, `reason` and `raw` of the bad rows, in order."""

    records: dict[Kind, pa.Table]
    used_rows: int
    bad: pa.Table | None
    staged: pa.Table | None
    """The usable rows themselves, if the table is staged."""


@dataclass
class Tally:
    """How the rows of a file have fared so far."""

    used: int = 0
    bad: int = 0
    first_fault: str = ""

    def add(self, block: Block) -> None:
        self.used += block.used_rows
        if block.bad:
            self.bad += len(block.bad)
            self.first_fault = self.first_fault or f"line {block.bad['position'][0]}: {block.bad['reason'][0]}"


@dataclass(frozen=True)
class Reading:
    """One way to read a file: as this table of this format, with its columns (by field) in these places."""

    sheet: Sheet
    format: Format
    table: Table
    places: dict[str, list[Place]]

    def blocks(self, block_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
        keys = list(dict.fromkeys(place.key for places in self.places.values() for place in places))
        others = (column.field for column in self.table.columns if column.parser.type != pa.float64())
        texts = [place.key for field in others for place in self.places.get(field, [])]
        for rows in self.sheet.rows(keys, block_bytes, texts):
            yield self._convert(rows)

    def _convert(self, rows: Rows) -> Block:
        values: Values = {}
        faults: list[pa.Array] = []
        for column in self.table.columns:
            values[column.field] = _parse(column, _cells(rows, self.places.get(column.field, [])), faults)
        for reason, check in self.table.checks.items():
            if (failed := check(values)).true_count:
                faults.append(pc.if_else(failed, reason, None))
        bad, used_rows = list(rows.broken), len(rows.positions)
        if faults:
            reasons = pc.coalesce(*faults)
            at = pc.indices_nonzero(reasons.is_valid())
            bad.append(pa.table({"position": rows.positions.take(at), "reason": reasons.take(at), "raw": rows.raw(at)}))
            values = {field: column.filter(reasons.is_null()) for field, column in values.items()}
            used_rows -= len(at)
        records = {kind: _records(kind, make(values)) for kind, make in self.table.makes.items()}
        staged = pa.table(values) if self.table.staged else None
        return Block(records, used_rows, pa.concat_tables(bad).sort_by("position") if bad else None, staged)


def parsed_schema(table: Table) -> pa.Schema:
    return pa.schema((column.field, column.parser.type) for column in table.columns)


def as_rejects(bad: pa.Table, source: str) -> pa.Table:
    """Makes a block's bad rows fit to store."""
    return pa.table(
        {
            "time_us": pa.repeat(0, len(bad)),
            "source": pa.repeat(source, len(bad)),
            "position": bad["position"],
            "reason": _storable(bad["reason"]),
            "raw": _storable(pc.ascii_rtrim(bad["raw"], "\n")),
        }
    )


def _storable(text: pa.ChunkedArray) -> pa.ChunkedArray:
    cut = pc.utf8_slice_codeunits(text, 0, MAX_RAW_CHARACTERS)
    return pc.replace_substring(cut, "\0", "\N{REPLACEMENT CHARACTER}")


def _cells(rows: Rows, places: list[Place]) -> pa.Array:
    found = [_part(rows.cells[place.key], place.part) if place.part else rows.cells[place.key] for place in places]
    found = [cells for cells in found if cells.null_count < len(cells)]
    if len(found) > 1:
        return pc.coalesce(*found)
    return found[0] if found else pa.nulls(len(rows.positions), pa.string())


def _part(cells: pa.Array, part: str) -> pa.Array:
    """A cell that is no mapping is passed on whole, for the column's parser to refuse."""
    text = as_text(cells)
    value = pc.struct_field(pc.extract_regex(text, rf"""["']{part}["']\s*:\s*["']?(?P<value>[^,}}"']*)"""), 0)
    return pc.if_else(pc.starts_with(text, "{"), value, text)


def _parse(column: Column, cells: pa.Array, faults: list[pa.Array]) -> pa.Array:
    """Returns the column's values, and adds to `faults` the reasons why some cells cannot be used."""
    if cells.null_count == len(cells) and not column.required:
        return pa.nulls(len(cells), column.parser.type)
    read = column.parser.read(cells)
    if read.null_count > cells.null_count:
        unread = as_text(only(cells, read.is_null()))
        # In a column of integers, NaN is how pandas writes a gap.
        if not pa.types.is_floating(read.type):
            unread = only(unread, pc.not_equal(pc.utf8_lower(unread), "nan"))
        if unread.null_count < len(unread):
            shown = pc.utf8_slice_codeunits(unread, 0, _MAX_SHOWN_CHARACTERS)
            label = "event type" if column.field == "type" else column.name
            faults.append(pc.binary_join_element_wise(label, shown, column.parser.complaint, " "))
    values = column.parser.tidy(read)
    if column.required and values.null_count:
        faults.append(pc.if_else(values.is_null(), f"{column.name} is missing", None))
    return values


def _records(kind: Kind, values: Values) -> pa.Table:
    return pa.table({name: values[name].cast(RECORD.field(name).type) for name in FIELDS[kind] if name in values})
