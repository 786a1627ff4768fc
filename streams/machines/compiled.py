"""This package's kernels are cached under a digest of their own, so that an edit here recompiles nothing else."""

from hashlib import blake2b
from pathlib import Path

from streams import compiled
from streams.compiled import Function

_SOURCES = [Path(__file__).parent / name for name in ("layout.py", "follow.py", "watch.py", "../../models/norms.py")]
_DIGEST = blake2b(b"".join(path.read_bytes() for path in _SOURCES), digest_size=4).hexdigest()


def kernel(function: Function) -> Function:
    function.__qualname__ += f"_{_DIGEST}"
    return compiled.kernel(function)
