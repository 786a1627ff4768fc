"""The one way to start DuckDB: offline, quiet, and within a limit of memory."""

from functools import cache
from pathlib import Path

import duckdb

MEMORY_LIMIT = "700MiB"


def connect(spill: Path | None = None) -> duckdb.DuckDBPyConnection:
    """Returns an empty database that moves what does not fit in memory to the folder `spill`."""
    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": MEMORY_LIMIT,
            "temp_directory": str(spill or ""),
            # Each thread needs its own share of the memory.
            "threads": 2 if spill else 1,
        }
    )


def calculator() -> duckdb.DuckDBPyConnection:
    """Returns a connection for queries that store nothing. These share one database: starting one takes 15 ms."""
    return _shared().cursor()


_shared = cache(connect)
