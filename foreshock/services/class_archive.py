"""Java's class-data sharing, which halves the CPU that Kafka needs to start.

The first run lists the classes that it loads. Once it has ended they are archived, parsed and verified, for all
later runs. Java passes over an archive that does not fit, but crashes on a damaged one, which is therefore made anew.
"""

import logging
import shutil
import zlib
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from foreshock.services.cache import COMPLETE, fetch_once
from foreshock.services.child import run_child
from records.errors import ForeshockError

log = logging.getLogger(__name__)

LIST = "classes.txt"
"""In the folder in which the program runs."""

ARCHIVE = "classes.jsa"


@dataclass(frozen=True)
class ClassArchive:
    folder: Path

    @classmethod
    def of(cls, java: Path, programs: Path) -> "ClassArchive":
        """An archive fits only the build of Java that made it, and the jars in `programs`."""
        build = f"{java.resolve()} {java.stat().st_mtime_ns}"
        return cls(programs / f"classes-{sha256(build.encode(errors='replace')).hexdigest()[:12]}")

    def options(self) -> list[str]:
        """Returns the options for Java that use the archive, or that list the classes while there is none."""
        if (self.folder / COMPLETE).exists():
            if not (self.folder / ARCHIVE).exists():
                return []
            with suppress(OSError):  # the cache may be read-only
                if self._seal().exists():
                    return [f"-XX:SharedArchiveFile={self.folder / ARCHIVE}"]
                (self.folder / COMPLETE).unlink()
        return [f"-XX:DumpLoadedClassList={LIST}"]

    def make(self, java_command: list[str], listed: Path) -> None:
        """Archives the classes of a list, and deletes that. A Java that cannot do it is not asked again."""

        def dump(folder: Path) -> None:
            shutil.copy(listed, folder / LIST)
            options = ["-Xshare:dump", f"-XX:SharedClassListFile={LIST}", f"-XX:SharedArchiveFile={ARCHIVE}"]
            status, output = run_child([*java_command, *options], cwd=folder)
            if status:
                log.debug("Java made no archive: %s", output)
                (folder / ARCHIVE).unlink(missing_ok=True)
            else:
                self._seal().touch()

        with suppress(ForeshockError):  # the cache may be read-only
            fetch_once("an archive that speeds up Kafka's start", self.folder, dump, verb="Writing")
        listed.unlink(missing_ok=True)

    def _seal(self) -> Path:
        """An empty file that is named after the archive's content."""
        return self.folder / f"crc32-{zlib.crc32((self.folder / ARCHIVE).read_bytes()):08x}"
