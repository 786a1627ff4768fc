"""JSON Lines files. Values are read as text, because exports quote their integers and other programs do not."""

import json
import re
import string
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from records.schema import contiguous
from replay.duck import calculator
from replay.files.lines import Lines, read_blocks, sift_text, split_lines
from replay.files.rows import Key, Rows, UnreadableError

Field = tuple[str, ...]

_LINES_AT_A_TIME = 512
"""DuckDB keeps a batch's parsed documents until it is done. Those of so many lines stay in the processor's cache."""


@dataclass(frozen=True)
class JsonSheet:
    path: Path
    names: dict[Key, str]
    floats: set[Field]
    """Fields that are read as numbers instead, in blocks where they hold nothing else. That spares printing them."""
    float_lists: set[Field]
    """Fields that are read as lists of numbers instead, because they are most of a usage row."""
    sequences: list[list[Key]] = field(default_factory=list)

    def unlisted(self, name: str) -> list[Key]:
        """Null fields are left out, so a field may first appear anywhere in the file."""
        camel = re.sub("_(.)", lambda match: match[1].upper(), name)
        paths = [tuple(name.split(".")), tuple(camel.split(".")), (name,), (name.replace(".", "_"),)]
        return list(dict.fromkeys(paths))

    def rows(self, keys: Sequence[Key], block_bytes: int, texts: Sequence[Key]) -> Iterator[Rows]:
        fields, number = [key for key in keys if isinstance(key, tuple)], 1
        floats = self.floats.intersection(fields).difference(texts)
        for block in read_blocks(self.path, block_bytes):
            broken: list[pa.Table] = []
            lines = split_lines(block, number)
            number += len(lines.text)
            lines = sift_text(lines, block, broken).without_blank(string.whitespace)
            objects = _parse(lines, self._shape(fields, floats, lines))
            good = objects.is_valid()
            lines.cut_off(good, r"\{")
            lines = lines.sift(good, "the line is not a JSON object", broken)
            objects = objects.drop_null()
            cells: dict[Key, pa.Array] = {key: pc.struct_field(objects, list(key)) for key in fields}
            yield Rows(cells, lines.numbers, lines.text.take, tuple(broken))

    def _shape(self, fields: list[Field], floats: set[Field], lines: Lines) -> dict[str, Any]:
        """The type in which to read each field of these lines."""
        types: dict[Field, object] = dict.fromkeys(self.float_lists, ("DOUBLE",))
        if floats and _hold_only_numbers(lines, floats):
            types |= dict.fromkeys(floats, "DOUBLE")
        shape: dict[str, Any] = {}
        for key in fields:
            parent = shape.setdefault(key[0], {}) if len(key) > 1 else shape
            parent[key[-1]] = types.get(key, "VARCHAR")
        return shape


def _hold_only_numbers(lines: Lines, fields: set[Field]) -> bool:
    """Asked for a number, DuckDB makes null of a word and 1 of `true`, where the row should be rejected."""
    names = "|".join(re.escape(key[-1]) for key in fields)
    return not pc.match_substring_regex(lines.text, rf'"({names})"\s*:\s*[^\d\s]').true_count


def _parse(lines: Lines, shape: dict[str, Any]) -> pa.StructArray:
    """Gives null for a line that is not an object."""
    whole = pa.table({"line": lines.text})
    with calculator() as duck:
        duck.register("lines", pa.Table.from_batches(whole.to_batches(_LINES_AT_A_TIME), whole.schema))
        parsed = duck.sql("SELECT try(from_json(line, ?)) FROM lines", params=[json.dumps(shape)])
        return contiguous(parsed.to_arrow_table().column(0))


def open_json(path: Path, head: str) -> JsonSheet:
    """Lists the fields that the first lines have, and those of the objects in them."""
    found: dict[Field, list[object]] = {}
    for line in head.split("\n"):
        with suppress(ValueError, RecursionError, AttributeError):
            for key, value in _fields(json.loads(line)):
                found.setdefault(key, []).append(value)
    if not found:
        raise UnreadableError("is not JSON Lines, which has one object on each line: `jq -c '.[]'` converts an array")
    return JsonSheet(
        path,
        names={key: ".".join(key) for key in found},
        floats={key for key, values in found.items() if sum(map(_is_fraction, values)) * 2 > len(values)},
        float_lists={key for key, values in found.items() if len(key) == 1 and any(map(_is_float_list, values))},
    )


def _fields(row: dict[str, object]) -> Iterator[tuple[Field, object]]:
    for name, value in row.items():
        if isinstance(value, dict):
            yield from (((name, part), inner) for part, inner in value.items())
        elif value is not None:
            yield (name,), value


def _is_fraction(value: object) -> bool:
    return isinstance(value, float) and not value.is_integer()


def _is_float_list(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, float) for item in value)
