"""Gets at a file's bytes through gzip and tar. A file inside an archive has a path that leads through the archive."""

import io
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, cast

from isal.igzip import IGzipFile

from replay.files.rows import UnreadableError

_MARK, _MARK_AT = b"ustar", 257


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Opens a file for reading, unpacked as its content demands, whatever its name. An archive gives its one file."""
    stored = on_disk(path)
    with _unzipped(stored) as file:
        if not _is_archive(file):
            yield file
            return
        archive = tarfile.TarFile(fileobj=file)
        wanted = (member for name, member in _members(archive) if stored == path or stored / name == path)
        if not (member := next(wanted, None)) or not (content := archive.extractfile(member)):
            raise UnreadableError("is an archive that holds no file")
        yield content
        if content.tell() == member.size:
            if next(wanted, None):
                raise UnreadableError("is named after one file, but holds several: unpack it")
            file.seek(0, io.SEEK_END)  # Where gzip checks its checksum.


def unpacked(path: Path) -> list[Path]:
    """Returns the files in an archive, or the file itself.

    Listing an archive means reading all of it, so one that is named after its first file stands for that file.
    """
    with _unzipped(path) as file:
        if not _is_archive(file):
            return [path]
        paths = list[Path]()
        for name, _ in _members(tarfile.TarFile(fileobj=file)):
            if not paths and name.name.partition(".")[0] == path.name.partition(".")[0]:
                break
            paths.append(path / name)
        return paths or [path]


def on_disk(path: Path) -> Path:
    """The archive that holds a file, or the file itself."""
    return next((each for each in (path, *path.parents) if each.is_file()), path)


def _unzipped(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], IGzipFile(path)) if zipped else path.open("rb")


def _is_archive(file: IO[bytes]) -> bool:
    head = file.read(_MARK_AT + len(_MARK))
    file.seek(0)
    return head[_MARK_AT:] == _MARK and b"\0" in head


def _members(archive: tarfile.TarFile) -> Iterator[tuple[PurePosixPath, tarfile.TarInfo]]:
    for member in archive:
        name = PurePosixPath(member.name.lstrip("/"))
        if member.isfile() and not any(part.startswith(".") or part == "__MACOSX" for part in name.parts):
            yield name, member
