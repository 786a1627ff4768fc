"""Programs that are fetched once and shared by every home."""

import asyncio
import logging
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs

from foreshock.services.locks import locked
from records.errors import ForeshockError

log = logging.getLogger(__name__)

COMPLETE = ".complete"
OWN_SERVERS = "use your own servers (FORESHOCK_KAFKA, FORESHOCK_DATABASE_URL)"


def user_cache() -> Path:
    return platformdirs.user_cache_path("foreshock")


def fetch_once(title: str, folder: Path, fill: Callable[[Path], None], verb: str = "Fetching") -> Path:
    """Returns `folder`, which `fill` has filled to the end, now or earlier. Concurrent callers fetch only once.

    A marker, not a rename, says that it is whole, because conda packages cannot be moved once installed.
    """
    if (folder / COMPLETE).exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with locked(folder.with_name(f"{folder.name}.lock")):
            if not (folder / COMPLETE).exists():
                log.info("%s %s into %s (first use only)", verb, title, folder)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                (folder / COMPLETE).touch()
    except OSError as error:
        raise ForeshockError(f"Could not install {title} in {folder}: {error}") from error
    return folder


def fetch_failure(title: str, source: str, cause: str, otherwise: str = OWN_SERVERS) -> ForeshockError:
    return ForeshockError(
        f"Could not fetch {title} from {source}, which the first start has to reach. Check the network and try "
        f"again, or {otherwise}. The cause:\n{cause}"
    )


def install_conda(title: str, specs: list[str], folder: Path, otherwise: str = OWN_SERVERS) -> None:
    """Installs conda-forge's packages `specs`, and all that they need, in `folder`. `otherwise` is advice if not."""
    import rattler  # slow to import, and needed on first use only

    downloads, mirror = folder / "downloads", os.getenv("CONDA_CHANNEL_ALIAS")
    channel = f"{mirror.rstrip('/')}/conda-forge" if mirror else "conda-forge"

    async def install() -> None:
        gateway = rattler.Gateway(cache_dir=downloads / "index")
        machine = rattler.VirtualPackage.detect()
        packages = await rattler.solve([channel], specs, gateway=gateway, virtual_packages=machine)
        await rattler.install(packages, folder, cache_dir=downloads / "packages", show_progress=False)

    try:
        with ThreadPoolExecutor(1) as thread:  # the caller's own thread may be running an event loop
            thread.submit(asyncio.run, install()).result()
    except Exception as error:  # rattler's errors share no narrower base
        raise fetch_failure(title, "conda-forge", f"  {error}", otherwise) from error
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
