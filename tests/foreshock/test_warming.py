"""After warming up, no frame waits for the compiler."""

import subprocess
import sys

from replay.simulator import simulate

PROBE = """
import gc, sys
from pathlib import Path
from foreshock.warming import warm_up
from storage.database import Database
from tests.bypass import Bypass

def compiled():
    kernels = [each for each in gc.get_objects() if type(each).__name__ == "CPUDispatcher"]
    ours = [each for each in kernels if each.__module__.startswith("streams.") and each.targetoptions.get("nogil")]
    return {f"{each.__module__}.{each.__name__}": len(each.signatures) for each in ours}

warm_up()
warm = compiled()
assert len(warm) > 10 and all(warm.values()), warm
bypass = Bypass(Database(sys.argv[1]), "cluster", partitions=2)
bypass.publish_trace(Path(sys.argv[2]))
bypass.work(0)
bypass.save(0)
bypass.crash(0)
bypass.finish()
assert compiled() == warm, compiled().items() - warm.items()
"""


def test_warming_up_compiles_every_kernel_as_a_trace_calls_it(database_url, tmp_path):
    simulate(tmp_path / "trace", 100, 2)
    command = [sys.executable, "-c", PROBE, database_url, tmp_path / "trace"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert not done.returncode, done.stderr
