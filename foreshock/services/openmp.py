"""The OpenMP library, which LightGBM's Linux wheel needs, does not bring, and slim systems lack."""

import ctypes
import sys
from functools import partial

LIBRARY = "libgomp.so.1"


def load_openmp() -> None:
    """Loads the system's library, or else conda-forge's. A process calls this before it imports LightGBM."""
    if sys.platform != "linux":
        return
    try:
        ctypes.CDLL(LIBRARY)
    except OSError:
        from foreshock.services.cache import fetch_once, install_conda, user_cache  # slow to import, seldom needed

        install = partial(install_conda, "OpenMP", ["libgomp"], otherwise="install your system's (libgomp1 on Debian)")
        prefix = fetch_once("OpenMP", user_cache() / "openmp", install)
        ctypes.CDLL(str(prefix / "lib" / f"{LIBRARY}.0.0"))
