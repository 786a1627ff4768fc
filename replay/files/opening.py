"""Tells the kind of a file from its content, and names the file when it cannot be read."""

import gzip
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pyarrow as pa
from isal import isal_zlib

from records.errors import ForeshockError
from replay.files.delimited import open_csv
from replay.files.json_lines import open_json
from replay.files.lines import open_text, read_blocks
from replay.files.packing import on_disk, open_bytes
from replay.files.parquet import open_parquet
from replay.files.rows import HEAD_BYTES, Opener, Sheet, UnreadableError

_DAMAGE = (EOFError, isal_zlib.error, gzip.BadGzipFile, tarfile.TarError, UnicodeError, pa.ArrowException)


def open_sheet(path: Path, openers: Sequence[Opener] = ()) -> Sheet | None:
    """Returns None for a file that is whole but blank, as exports leave among their shards."""
    if not on_disk(path).stat().st_size:
        raise UnreadableError("is empty")
    with open_bytes(path) as file:
        if file.read(4) == b"PAR1":
            return open_parquet(path)
    with open_text(path) as text:
        beginning = text.read(HEAD_BYTES)
    for opener in openers:
        if sheet := opener(path, beginning):
            return sheet
    head = "".join(islice(read_blocks(path, HEAD_BYTES), 2))  # One overlong line can fill a block.
    lines = [line.strip() for line in head.split("\n") if line.strip()]
    if not lines:
        return None
    if sum("\0" in line for line in lines) * 2 > len(lines) or head.count("\N{REPLACEMENT CHARACTER}") * 5 > len(head):
        raise UnreadableError("is neither UTF-8 text nor Parquet: unpack an archive, or save a table as UTF-8 CSV")
    if lines[0].startswith(("{", "[")) or sum(line.startswith("{") for line in lines) * 2 >= len(lines):
        return open_json(path, head)
    return open_csv(path, head)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turns a failure to read `path` into a ForeshockError that names it."""
    try:
        yield
    except UnreadableError as error:
        raise ForeshockError(f"{path} {error}") from error
    except _DAMAGE as error:  # type: ignore[misc]
        raise ForeshockError(f"{path} is truncated or damaged: {error}") from error
    except OSError as error:
        raise ForeshockError(f"{path} cannot be read: {error.strerror or error}") from error
