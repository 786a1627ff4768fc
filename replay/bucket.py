"""Lists and downloads the objects of a public Cloud Storage bucket."""

import base64
import hashlib
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse, IncompleteRead
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen

import google_crc32c
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from records.errors import ForeshockError

log = logging.getLogger(__name__)

T = TypeVar("T")

CHUNK_BYTES = 1 << 20
MAX_ANSWER_BYTES = 16 << 20
MAX_PAGES = 100
TIMEOUT_S = 30
RETRY_WAITS_S = (0, 1, 2, 4)


class Object(BaseModel, frozen=True):
    """An entry of a listing. `md5` and `crc32c` are in base64; an object that was composed of others has no MD5."""

    name: str
    size: NonNegativeInt
    generation: int | None = None
    md5: str | None = Field(None, alias="md5Hash")
    crc32c: str | None = None


class _Page(BaseModel):
    items: list[Object] = []
    next_token: str | None = Field(None, alias="nextPageToken")


@dataclass(frozen=True)
class Bucket:
    """Every method tries again after a passing fault, and then raises ForeshockError."""

    server: str
    name: str

    def objects(self, prefix: str) -> Iterator[Object]:
        query = {"prefix": prefix, "fields": "items(name,size,generation,md5Hash,crc32c),nextPageToken"}
        for _ in range(MAX_PAGES):
            url = f"{self.server}/storage/v1/b/{self.name}/o?{urlencode(query)}"
            try:
                page = _Page.model_validate_json(_read(url))
            except ValidationError:
                raise ForeshockError(f"The answer from {url} is not a Cloud Storage listing.") from None
            yield from page.items
            if not page.next_token:
                return
            query["pageToken"] = page.next_token
        raise ForeshockError(f"The listing of {self.name}/{prefix} goes on for more than {MAX_PAGES} pages.")

    def read(self, wanted: Object) -> bytes:
        """Returns a small object."""
        return _read(self._url(wanted))

    def complete(self, wanted: Object, partial: Path, on_size: Callable[[int], None]) -> None:
        """Appends to `partial` what it lacks of the object's size, and tells `on_size` how far it has got."""
        url = self._url(wanted)
        with partial.open("ab") as file:

            def append() -> None:
                # Unless gzip is accepted, the server unpacks an object that is marked as gzip, and ignores Range.
                headers = {"Range": f"bytes={file.tell()}-", "Accept-Encoding": "gzip"}
                with _open(url, headers) as response:
                    if response.status != HTTPStatus.PARTIAL_CONTENT:
                        file.truncate(file.seek(0))
                    while file.tell() < wanted.size:
                        if not (chunk := response.read1(min(CHUNK_BYTES, wanted.size - file.tell()))):
                            raise IncompleteRead(b"", wanted.size - file.tell())
                        _write(file, chunk)
                        on_size(file.tell())

            if file.tell() < wanted.size:
                _patiently(url, append, progress=file.tell)

    def _url(self, wanted: Object) -> str:
        pinned = f"?generation={wanted.generation}" if wanted.generation else ""
        return f"{self.server}/{self.name}/{quote(wanted.name)}{pinned}"


def mismatch(path: Path, wanted: Object, sha256: str | None) -> str | None:
    """Names the first thing published about the object that is not true of the file."""
    if path.stat().st_size != wanted.size:
        return "size"
    published: dict[str, tuple[Any, str | None]] = {
        "SHA-256": (hashlib.sha256(), sha256 and base64.b64encode(bytes.fromhex(sha256)).decode()),
        "MD5": (hashlib.md5(usedforsecurity=False), wanted.md5),
        "CRC32C": (google_crc32c.Checksum(), wanted.crc32c),
    }
    checks = [(name, digest, expected) for name, (digest, expected) in published.items() if expected]
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            for _, digest, _ in checks:
                digest.update(chunk)
    return next(
        (name for name, digest, expected in checks if base64.b64encode(digest.digest()).decode() != expected), None
    )


def _write(file: BinaryIO, chunk: bytes) -> None:
    """Keeps a full disk from being taken for a fault of the network."""
    try:
        file.write(chunk)
        file.flush()
    except OSError as error:
        raise ForeshockError(f"Cannot write {file.name}: {error.strerror}.") from None


def _open(url: str, headers: dict[str, str]) -> HTTPResponse:
    return urlopen(Request(url, headers=headers), timeout=TIMEOUT_S)


def _read(url: str) -> bytes:
    def attempt() -> bytes:
        with _open(url, {}) as response:
            body = response.read(MAX_ANSWER_BYTES + 1)
            if len(body) > MAX_ANSWER_BYTES:
                raise ForeshockError(f"The answer from {url} is larger than {MAX_ANSWER_BYTES >> 20} MiB.")
            if response.length:
                raise IncompleteRead(b"", response.length)
            return body

    return _patiently(url, attempt)


def _patiently(url: str, attempt: Callable[[], T], progress: Callable[[], int] = int) -> T:
    """Failures count only while `progress` stands still, so that a long download survives many breaks."""
    failures, furthest = 0, progress()
    while True:
        try:
            return attempt()
        except (OSError, HTTPException) as error:
            if progress() > furthest:
                failures, furthest = 0, progress()
            cause = "the connection was cut" if isinstance(error, IncompleteRead) else str(error)
            refused = isinstance(error, HTTPError) and error.code < 500 and error.code not in (408, 429)
            if refused or failures == len(RETRY_WAITS_S):
                raise ForeshockError(f"Cannot fetch {url}: {cause}. The same command resumes from here.") from None
            log.info("Trying again: %s.", cause)
            time.sleep(RETRY_WAITS_S[failures])
            failures += 1
