"""What every kind of file is read into."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import pyarrow as pa

BLOCK_BYTES = 8 << 20
HEAD_BYTES = 16 << 10
"""How much of a file is looked at to recognise it."""

Key = int | tuple[str, ...]
"""Where a row keeps a cell: the number of a column, or the path of a JSON field."""


@dataclass(frozen=True)
class Rows:
    """A block of rows. `positions` are 1-based lines; `raw` returns the text of the rows at some indices."""

    cells: dict[Key, pa.Array]
    positions: pa.Array
    raw: Callable[[pa.Array], pa.Array]
    broken: tuple[pa.Table, ...] = ()
    """The block's other rows, which could not be split into cells: `position`, `reason` and `raw`."""


class Sheet(Protocol):
    """An opened file."""

    @property
    def names(self) -> dict[Key, str]:
        """The columns in the file's order, each with its name, or "" if it has none."""

    @property
    def sequences(self) -> list[list[Key]]:
        """The ways to line its columns up with a table's published order. None, if places mean nothing."""

    def unlisted(self, name: str) -> list[Key]:
        """Where a column that is not among `names` may yet turn up, given its published name."""

    def rows(self, keys: Sequence[Key], block_bytes: int, texts: Sequence[Key]) -> Iterator[Rows]:
        """Yields every row that is not blank, with the cells at `keys`.

        Those at `texts` are not fractions, however they look: reading them as such would change their spelling.
        """


Opener = Callable[[Path, str], Sheet | None]
"""Given a file and its first text, opens it if it is of a kind that one format alone has."""


class UnreadableError(Exception):
    """A whole file cannot be used. The message completes a sentence that begins with the file's name."""
