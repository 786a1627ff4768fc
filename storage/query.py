"""Runs a user's query, read-only, and streams its rows as the text that PostgreSQL prints."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import psycopg
from psycopg.adapt import AdaptersMap
from psycopg.postgres import types
from psycopg.types.string import TextLoader

from records.errors import ForeshockError

Shape = Literal["number", "boolean", "json", "time", "text"]

SHAPES: dict[int, Shape] = {
    **{types[name].oid: "number" for name in ("int2", "int4", "int8", "float4", "float8", "numeric")},
    **{types[name].oid: "time" for name in ("date", "timestamp", "timestamptz", "interval")},
    **{types[name].oid: "json" for name in ("json", "jsonb")},
    types["bool"].oid: "boolean",
}
ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class Answer:
    columns: list[tuple[str, Shape]]
    rows: Iterator[tuple[str | None, ...]]


@contextmanager
def ask(connection: psycopg.Connection, query: str) -> Iterator[Answer]:
    """The query is one statement in a read-only transaction, which is never committed. Raises ForeshockError."""
    connection.read_only = True
    as_text = AdaptersMap(types=types)
    as_text.register_loader(0, TextLoader)  # the loader for every type that has none of its own
    try:
        connection.execute("SELECT")  # from the first query on, a transaction can no longer be made writable
        cursor = connection.cursor()
        cursor._adapters = as_text
        # Streaming uses the extended protocol, which refuses several statements in one string.
        rows = cursor.stream(query, size=ROWS_AT_ONCE)
        first = next(rows, None)
        result = cursor.pgresult if first else connection.pgconn.describe_prepared(b"")
        assert result is not None
        columns = [
            ((result.fname(n) or b"").decode(), SHAPES.get(result.ftype(n), "text")) for n in range(result.nfields)
        ]
        yield Answer(columns, chain([first] if first else [], rows))
    except psycopg.Error as error:
        raise ForeshockError(f"The query failed: {error}") from None
    except UnicodeEncodeError as error:
        raise ForeshockError(f"The query is not UTF-8 text, at character {error.start + 1}.") from None
    finally:
        connection.close()
