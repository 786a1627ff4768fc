"""What the benchmarks share: services of their own, and readings of processes and folders."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.faults.harness import own_services
from tests.sites import Site


@contextmanager
def scratch_site() -> Iterator[Site]:
    """A deployment in a temporary home, which is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="foreshock-bench-") as home, own_services(Path(home)) as new_site:
        yield new_site()


def memory_mib(pid: int, field: str = "VmRSS") -> float:
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def kafka_mib(site: Site, topic: str) -> float:
    segments = (site.home / "kafka" / "data").glob(f"{site.prefix}.*.{topic}-*/*.log")
    return sum(segment.stat().st_size for segment in segments if segment.exists()) / 2**20
