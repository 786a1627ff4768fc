"""Times `--help`, and `foreshock run` on each trace from stopped services: python -m bench.main_job TRACE..."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.sites import FORESHOCK


def timed(*arguments: str) -> tuple[float, str]:
    started_s = time.perf_counter()
    printed = subprocess.run([*FORESHOCK, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout
    return time.perf_counter() - started_s, printed


def main(traces: list[str]) -> None:
    print(f"--help: {sorted(timed('--help')[0] for _ in range(9))[4]:.2f} s, the median of 9")
    for trace in traces:
        with tempfile.TemporaryDirectory(prefix="foreshock-bench-") as home:
            elapsed_s, summary = timed("--home", home, "run", trace)
            print(f"{Path(trace).name}: {elapsed_s:.0f} s\n{summary.partition('Next:')[0]}")


if __name__ == "__main__":
    main(sys.argv[1:])
