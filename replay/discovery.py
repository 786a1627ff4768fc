"""Finds the files of a trace, and the one format that they all have."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from records.errors import ForeshockError
from replay.files.opening import naming, open_sheet
from replay.files.packing import unpacked
from replay.formats.layout import Format
from replay.reading import Reading
from replay.recognition import ignored_columns, recognise

_NOT_DATA = re.compile(
    r"(readme|licen[cs]e|(sha\d*|md5)sums?)([-_.].*)?|schema\.csv|thumbs\.db|desktop\.ini|_success|~\$.*"
    r"|.*\.(foreshock|md|pdf|ipynb|py|sh|sql|proto|schema\.json|sha256|md5|crc)|.*:zone\.identifier",
    re.IGNORECASE,
)
_EXTENSIONS = re.compile(r"(\.(csv|tsv|jsonl?|ndjson|parquet|gz|tar|tgz))+$")


def find_readings(path: Path, formats: Sequence[Format]) -> tuple[dict[Path, Reading], list[str]]:
    """Returns how to read each data file at or under `path`, in order, and notes on what is left out."""
    files, others = _list_files(path)
    candidates: dict[Path, list[Reading]] = {}
    for file in _unpacked(files, others):
        with naming(file):
            if sheet := open_sheet(file, [opener for source in formats for opener in source.openers]):
                candidates[file] = recognise(file, sheet, formats)
            else:
                others.append(file)
    chosen = _agree(path, candidates) if candidates else {}
    readings = {file: reading for file, reading in chosen.items() if reading.table.used}
    unread = sorted({reading.table.name for reading in chosen.values() if not reading.table.used})
    notes = [f"Passed over the table {table}, which Foreshock does not use." for table in unread]
    if not readings:
        raise ForeshockError(" ".join([f"{path} holds no trace data.", *notes]))
    _refuse_several(path, readings)
    if others:
        more = f" and {len(others) - 5} more" if len(others) > 5 else ""
        notes.append(f"Passed over what is not trace data: {', '.join(file.name for file in others[:5])}{more}.")
    for reading in readings.values():
        if ignored := ignored_columns(reading):
            notes.append(f"Ignored columns that {reading.table.name} does not have: {', '.join(ignored)[:300]}.")
    return readings, list(dict.fromkeys(notes))


def _list_files(path: Path) -> tuple[list[Path], list[Path]]:
    """Returns the data files, with part-2 before part-10, and the other files that are not hidden."""
    if path.is_file():
        return [path], []
    if not path.is_dir():
        raise ForeshockError(f"{path} is not a file or a folder" if path.exists() else f"{path} does not exist")

    def refuse(error: OSError) -> None:
        raise ForeshockError(f"{error.filename} cannot be read: {error.strerror}")

    files, others = list[Path](), list[Path]()
    for folder, folders, names in os.walk(path, onerror=refuse, followlinks=True):
        others += [Path(folder, name) for name in folders if name == "truth"]
        folders[:] = [name for name in folders if name not in ("truth", "__MACOSX") and not name.startswith(".")]
        for name in names:
            if not name.startswith("."):
                (others if _NOT_DATA.fullmatch(name) else files).append(Path(folder, name))
    return sorted(files, key=_natural_order), sorted(others)


def _unpacked(files: list[Path], others: list[Path]) -> Iterator[Path]:
    """Puts the data files of each archive in its place, and adds the rest to `others`."""
    for file in files:
        with naming(file):
            inner = sorted(unpacked(file), key=_natural_order)
        for each in inner:
            if each != file and _NOT_DATA.fullmatch(each.name):
                others.append(each)
            else:
                yield each


def _natural_order(file: Path) -> tuple[str, Path]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.as_posix()), file


def _agree(path: Path, candidates: dict[Path, list[Reading]]) -> dict[Path, Reading]:
    """Settles on the format that fits every file."""
    first = next(iter(candidates))
    common = {reading.format.name: reading.format for reading in candidates[first]}
    for file, readings in candidates.items():
        names = {reading.format.name for reading in readings}
        if not names & set(common):
            raise ForeshockError(
                f"{path} holds several formats: {first} is {' or '.join(common)}, but {file} is "
                f"{' or '.join(sorted(names))}. Give one trace at a time"
            )
        common = {name: source for name, source in common.items() if name in names}
    published = [name for name, source in common.items() if re.search(source.file_pattern, first.name)]
    chosen = {}
    for file, readings in candidates.items():
        fitting = [reading for reading in readings if reading.format.name in (published or common)]
        if len(fitting) > 1:
            options = " or ".join(f"{reading.table.name} of {reading.format.name}" for reading in fitting)
            raise ForeshockError(f"{file} could be {options}: give --format, or name the file after its table")
        chosen[file] = fitting[0]
    return chosen


def _refuse_several(path: Path, readings: dict[Path, Reading]) -> None:
    """Each table of a trace has one folder, those folders lie side by side, and no part is there twice."""
    homes: dict[str, Path] = {}
    parts: dict[tuple[Path, str], Path] = {}
    for file, reading in readings.items():
        table = reading.table.name
        within = [folder for folder in file.parents if folder.is_relative_to(path)]
        home = next((folder for folder in within if folder.name == table), file.parent)
        homes.setdefault(table, home)
        for other_table, other in homes.items():
            beside = other.parent == home.parent or path in (other, home)
            if other != home and (other_table == table or not beside):
                raise ForeshockError(f"{path} holds several traces, such as {other} and {home}. Give one at a time")
        twin = parts.setdefault((file.parent, _EXTENSIONS.sub("", file.name)), file)
        if twin != file:
            raise ForeshockError(f"{twin} and {file} are the same part in two forms: move one of them away")
