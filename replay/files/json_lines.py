"""JSON Lines files. Every value is read as text, because exports quote their integers and other programs do not."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from replay.duck import connect
from replay.files.lines import read_blocks, sift_text, split_lines
from replay.files.rows import Key, Rows, UnreadableError


@dataclass(frozen=True)
class JsonSheet:
    path: Path
    names: dict[Key, str]
    float_lists: set[Key]
    """Fields that are read as lists of numbers instead, because they are most of a usage row."""
    sequences: list[list[Key]] = field(default_factory=list)

    def unlisted(self, name: str) -> list[Key]:
        """Null fields are left out, so a field may first appear anywhere in the file."""
        camel = re.sub("_(.)", lambda match: match[1].upper(), name)
        paths = [tuple(name.split(".")), tuple(camel.split(".")), (name,), (name.replace(".", "_"),)]
        return list(dict.fromkeys(paths))

    def rows(self, keys: Sequence[Key], block_bytes: int) -> Iterator[Rows]:
        paths = [key for key in keys if isinstance(key, tuple)]
        shape: dict[str, Any] = {}
        for path in paths:
            parent = shape.setdefault(path[0], {}) if len(path) > 1 else shape
            parent[path[-1]] = ["DOUBLE"] if path in self.float_lists else "VARCHAR"
        number = 1
        with connect() as duck:
            for block in read_blocks(self.path, block_bytes):
                broken: list[pa.Table] = []
                lines = split_lines(block, number)
                number += len(lines.text)
                lines = sift_text(lines, block, broken)
                lines = lines.keep(pc.invert(pc.ascii_is_space(lines.text)))
                duck.register("lines", pa.table({"line": lines.text}))
                parsed = duck.sql("SELECT try(from_json(line, ?)) FROM lines", params=[json.dumps(shape)])
                objects = parsed.to_arrow_table().column(0).combine_chunks()
                good = objects.is_valid()
                lines.cut_off(good, r"\{")
                lines = lines.sift(good, "the line is not a JSON object", broken)
                objects = objects.drop_null()
                cells: dict[Key, pa.Array] = {path: pc.struct_field(objects, list(path)) for path in paths}
                yield Rows(cells, lines.numbers, lines.text.take, tuple(broken))


def open_json(path: Path, head: str) -> JsonSheet:
    """Lists the fields that the first lines have, and those of the objects in them."""
    names: dict[Key, str] = {}
    float_lists: set[Key] = set()
    for line in head.split("\n"):
        with suppress(ValueError, RecursionError, AttributeError):
            for name, value in json.loads(line).items():
                if isinstance(value, dict):
                    names.update({(name, part): f"{name}.{part}" for part in value})
                elif value is not None:
                    names[(name,)] = name
                if isinstance(value, list) and any(isinstance(item, float) for item in value):
                    float_lists.add((name,))
    if not names:
        raise UnreadableError("is not JSON Lines, which has one object on each line: `jq -c '.[]'` converts an array")
    return JsonSheet(path, names, float_lists)
