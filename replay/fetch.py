"""Chooses files of Google's published traces, and brings them into a folder that can be replayed."""

import logging
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from records.errors import ForeshockError
from replay.bucket import Bucket, Object, mismatch
from replay.formats import FORMATS

log = logging.getLogger(__name__)

WORK = ".fetch"
"""Holds the partial files and the bucket's name. The reader passes over hidden folders."""


@dataclass(frozen=True)
class Publication:
    """A table's objects are named `prefix` and then `rest`, whose group is the part's number. No other is fetched."""

    bucket: str
    prefix: str
    rest: str
    cells: tuple[str, ...] = ()
    sums: str | None = None


PUBLICATIONS = {
    "google-2011": Publication("clusterdata-2011-2", "{table}/", r"part-(\d{5})-of-\d{5}\.csv\.gz", sums="SHA256SUM"),
    "google-2019": Publication("clusterdata_2019_{cell}", "{table}-", r"(\d{12})\.json\.gz", cells=tuple("abcdefgh")),
}


@dataclass(frozen=True)
class Choice:
    table: str
    objects: list[Object]
    published_parts: int


@dataclass(frozen=True)
class Plan:
    bucket: Bucket
    folder: Path
    choices: list[Choice]
    sha256: dict[str, str]

    @property
    def objects(self) -> list[Object]:
        return [wanted for choice in self.choices for wanted in choice.objects]

    def partial(self, wanted: Object) -> Path:
        return self.folder / WORK / wanted.name.replace("/", "-")

    def missing_bytes(self) -> int:
        return sum(self._missing(wanted) for wanted in self.objects if not (self.folder / wanted.name).exists())

    def _missing(self, wanted: Object) -> int:
        partial = self.partial(wanted)
        return max(wanted.size - partial.stat().st_size, 0) if partial.exists() else wanted.size


def plan(
    trace: str, server: str, folder: Path | None, tables: Sequence[str], parts: str | None, cell: str | None
) -> Plan:
    """Lists what is asked for, and writes nothing. A table that has only one part is taken whatever `parts` says."""
    publication = PUBLICATIONS[trace]
    cell = _cell(trace, cell)
    tables, ranges = _tables(trace, tables), _ranges(parts) if parts is not None else None
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", server, re.ASCII):
        raise ForeshockError("--server takes an address of the form https://HOST[:PORT][/PATH].")
    bucket = Bucket(server.rstrip("/"), publication.bucket.format(cell=cell))
    folder = folder or Path(f"{trace}-{cell}" if cell else trace)
    origin = folder / WORK / "bucket"
    if origin.exists() and (earlier := origin.read_text()) != bucket.name:
        raise ForeshockError(f"{folder} holds files from {earlier}, not {bucket.name}. Choose another with --out.")
    choices = [_choose(bucket, publication, table, ranges) for table in tables]
    numbered = [choice for choice in choices if choice.published_parts > 1]
    if numbered and not any(choice.objects for choice in numbered):
        last = max(choice.published_parts for choice in numbered) - 1
        raise ForeshockError(f"--parts {parts} names no part: these tables have parts 0-{last}.")
    return Plan(bucket, folder, choices, _sums(bucket, publication.sums) if publication.sums else {})


def prepare(chosen: Plan) -> None:
    """Makes the folder, and raises if its disk has too little room."""
    (chosen.folder / WORK).mkdir(parents=True, exist_ok=True)
    needed, free = chosen.missing_bytes(), shutil.disk_usage(chosen.folder).free
    if needed > free:
        raise ForeshockError(
            f"{chosen.folder} has room for {free / 1e9:,.1f} GB, and {needed / 1e9:,.1f} GB are needed. "
            "Choose less with --table and --parts."
        )
    (chosen.folder / WORK / "bucket").write_text(chosen.bucket.name)


def download(chosen: Plan, wanted: Object, on_size: Callable[[int], None]) -> None:
    """Returns once the file has its published name, size and sums. A file that is already there is only checked."""
    target, partial, sha256 = chosen.folder / wanted.name, chosen.partial(wanted), chosen.sha256.get(wanted.name)
    if target.exists():
        if wrong := mismatch(target, wanted, sha256):
            raise ForeshockError(f"{target} does not have the published {wrong}. Move it away, and fetch again.")
        return
    for _ in range(2):  # what an earlier run left may be damaged
        chosen.bucket.complete(wanted, partial, on_size)
        if not (wrong := mismatch(partial, wanted, sha256)):
            target.parent.mkdir(exist_ok=True)
            partial.replace(target)
            return
        partial.unlink()
    raise ForeshockError(f"{wanted.name} came twice without its published {wrong}, and was discarded.")


def _cell(trace: str, cell: str | None) -> str:
    cells = PUBLICATIONS[trace].cells
    if cell is None:
        return cells[0] if cells else ""
    if cell.lower() not in cells:
        raise ForeshockError(
            f"{trace} has no cell {cell!r}. It has {', '.join(cells) or 'one cell: leave --cell out'}."
        )
    return cell.lower()


def _tables(trace: str, given: Sequence[str]) -> list[str]:
    """By default, those that Foreshock reads."""
    known = {table.name: table.used for table in FORMATS[trace].tables}
    names = [name.strip().lower().replace("-", "_") for text in given for name in text.split(",")]
    if unknown := [name for name in names if name not in known]:
        raise ForeshockError(f"{trace} has no table {unknown[0]!r}. It has {', '.join(known)}.")
    return list(dict.fromkeys(names)) or [name for name, read in known.items() if read]


def _ranges(parts: str) -> list[range]:
    ranges = []
    for piece in parts.split(","):
        found = re.fullmatch(r"(\d{1,12})(?:-(\d{1,12}))?", piece.replace(" ", ""))
        if not found or not (numbers := range(int(found[1]), int(found[2] or found[1]) + 1)):
            raise ForeshockError(f"--parts takes numbers and rising ranges, such as 0-13,20, not {piece!r}.")
        ranges.append(numbers)
    return ranges


def _choose(bucket: Bucket, publication: Publication, table: str, ranges: list[range] | None) -> Choice:
    prefix = publication.prefix.format(table=table)
    name = re.compile(re.escape(prefix) + publication.rest, re.ASCII)
    parts = {int(found[1]): listed for listed in bucket.objects(prefix) if (found := name.fullmatch(listed.name))}
    if not parts:
        raise ForeshockError(f"The bucket {bucket.name} at {bucket.server} lists no part of {table}.")
    whole = ranges is None or len(parts) == 1
    chosen = [parts[number] for number in sorted(parts) if whole or any(number in span for span in ranges or ())]
    return Choice(table, chosen, len(parts))


def _sums(bucket: Bucket, name: str) -> dict[str, str]:
    """Reads a file in the format of `sha256sum`."""
    listed = [found for found in bucket.objects(name) if found.name == name]
    text = bucket.read(listed[0]).decode(errors="replace") if listed else ""
    sums = {path: digest for digest, path in re.findall(r"^([0-9a-fA-F]{64}) [ *](?:\./)?(\S+)", text, re.MULTILINE)}
    if not sums:
        log.warning("%s has no usable %s. Only the sums in its listing are checked.", bucket.name, name)
    return sums
