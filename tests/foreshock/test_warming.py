"""What a worker compiles before it takes any work."""

import subprocess
import sys

UNCOMPILED = """
import gc
from numba.core.dispatcher import Dispatcher
from foreshock.warming import warm_up

warm_up()
kernels = [each for each in gc.get_objects() if issubclass(type(each), Dispatcher) and each.targetoptions.get("nogil")]
print(len(kernels) > 10, *sorted(kernel.__name__ for kernel in kernels if not kernel.signatures))
"""


def test_every_kernel_is_compiled_but_those_for_a_full_pool_and_for_cpi():
    """In a process of its own, since other tests compile them too."""
    done = subprocess.run([sys.executable, "-c", UNCOMPILED], capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["True", "_fill", "watch"], done.stderr
