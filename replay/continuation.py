"""What a replay adds to a cluster that may already hold some of the trace: all, the rest, nothing, or a conflict."""

import shlex
from dataclasses import asdict, dataclass, replace
from math import inf
from pathlib import PurePosixPath
from typing import Any

import pyarrow.compute as pc

from records.errors import ForeshockError
from records.schema import MINUTE_US, column, to_datetime
from replay.formats import FORMATS
from replay.trace import Ordered, Selection, Trace
from storage.clusters import Cluster
from storage.replays import Entry, Footprint

OVERLAP_US = 5 * MINUTE_US
"""A part's last windows end after the next part's first events, which are then taken as late."""


class Conflict(ForeshockError):
    def __init__(self, cluster: Cluster, why: str) -> None:
        super().__init__(
            f"These files do not continue the cluster {cluster.name!r}: {why}. Nothing was changed. Give them another "
            f"name with --cluster, or delete what is stored with `foreshock db drop {shlex.quote(cluster.name)}`."
        )


@dataclass(frozen=True)
class Remainder:
    """The part of a trace that follows the `earlier` replays."""

    trace: Trace
    selection: Selection
    earlier: list[Entry]

    @property
    def plan(self) -> dict[str, Any]:
        """Equal plans give the same records in the same order."""
        files = [[file.fingerprint, file.table, _stem(file.name)] for file in self.trace.files]
        start = {"zero_us": self.trace.zero_us} if FORMATS[self.trace.format].assumed_start else {}
        return {"version": 1, "files": files, "selection": asdict(self.selection), **start}

    @property
    def clock_us(self) -> int:
        """The event time that the earlier replays have reached."""
        return max((time_us for entry in self.earlier for time_us in entry.reached_us.values()), default=0)

    def entry(self, cluster: Cluster, ordered: Ordered) -> Entry:
        """Returns the ledger's entry for these records. Raises if they begin before the earlier ones end."""
        for kind, (first_us, _) in ordered.spans_us.items():
            of_its_kind_us = max((entry.reached_us.get(kind.name, 0) for entry in self.earlier), default=0)
            if first_us < max(of_its_kind_us, self.clock_us - OVERLAP_US):
                why = f"they begin at {to_datetime(first_us)}, and it has reached {to_datetime(self.clock_us)}"
                raise Conflict(cluster, why)
        reached_us = {kind.name: last_us for kind, (_, last_us) in ordered.spans_us.items()}
        return Entry(self.earlier[-1].end_seq if self.earlier else 0, ordered.total, reached_us, self.plan)


def remainder(
    cluster: Cluster, ledger: list[Entry], stored: int, trace: Trace, selection: Selection
) -> Remainder | None:
    """Returns what is still to be sent, given that `stored` records are stored, or None if that is nothing."""
    if cluster.source != trace.format:
        raise Conflict(cluster, f"they are {trace.format}, and it is {cluster.source}")
    if cluster.timezone != trace.timezone:
        raise Conflict(cluster, f"it was replayed with --timezone {cluster.timezone}, not {trace.timezone}")
    if ledger and (zero_us := ledger[0].plan.get("zero_us", trace.zero_us)) != trace.zero_us:
        starts = [to_datetime(time_us).isoformat() for time_us in (zero_us, trace.zero_us)]
        raise Conflict(cluster, f"it was replayed with --trace-start {starts[0]}, not {starts[1]}")
    if ledger and stored < ledger[-1].end_seq:
        again = _after(cluster, ledger[:-1], trace, selection)
        if again and again.plan == ledger[-1].plan:
            return again
        if not ledger[-1].published:
            raise Conflict(
                cluster, "a replay of other files, or with other options, was interrupted. Run that one again first"
            )
    return _after(cluster, ledger, trace, selection)


def check_numbering(cluster: Cluster, entry: Entry, ordered: Ordered, left: Footprint) -> None:
    """Raises if an interrupted replay numbered the same files' records otherwise: resuming would lose or repeat some.

    Rejects come first. So where one release can use a row that another rejected, the total stays and records move.
    """
    moved = left.first_job and left.first_job[1] - entry.first_seq != _first_place(ordered, left.first_job[0])
    if moved or left.rejects > ordered.rejected:
        raise Conflict(cluster, "their replay was begun by a release that read some of their rows differently")


def _first_place(ordered: Ordered, job: str) -> int | None:
    passed = 0
    for batch in ordered.batches():
        if (place := pc.index(column(batch, "job"), job).as_py()) >= 0:
            return passed + place
        passed += len(batch)
    return None


def _after(cluster: Cluster, earlier: list[Entry], trace: Trace, selection: Selection) -> Remainder | None:
    spans: dict[str, tuple[float, float]] = {}
    machine_files = set()
    for entry in earlier:
        taken = Selection(**entry.plan["selection"])
        if (taken.sample, taken.sample_by) != (selection.sample, selection.sample_by) and min(
            taken.sample, selection.sample
        ) < 1:
            raise Conflict(cluster, f"it holds a sample of {taken.sample:g} by {taken.sample_by}")
        for fingerprint, table, stem in entry.plan["files"]:
            start, end = _span(taken)
            spans[fingerprint] = (spans.get(fingerprint, (start, end))[0], end)
            if table.startswith("machine"):
                machine_files.add((table, stem))
    start, end = _span(selection)
    files = []
    for file in trace.files:
        if (held := spans.get(file.fingerprint)) is None:
            # Machine records do not move the clock, so their times cannot show that they are a second copy.
            if (file.table, _stem(file.name)) in machine_files:
                raise Conflict(cluster, f"it holds another version of {file.name}")
            files.append(file)
        elif start < held[0]:
            raise Conflict(cluster, f"it holds {file.name} only from {to_datetime(int(held[0]))}")
        elif start > held[1]:
            raise Conflict(cluster, f"it holds {file.name} up to {to_datetime(int(held[1]))}, so --from leaves a hole")
        elif held[1] < end:
            files.append(replace(file, resume_us=int(held[1])))
    partly_held = 0 < len(files) < len(trace.files) or len({file.resume_us for file in files}) > 1
    if partly_held and FORMATS[trace.format].combine:
        raise Conflict(cluster, f"it holds some of them, and the files of {trace.format} are read as one whole")
    return Remainder(replace(trace, files=tuple(files)), selection, earlier) if files else None


def _span(selection: Selection) -> tuple[float, float]:
    return (
        -inf if selection.from_us is None else selection.from_us,
        inf if selection.until_us is None else selection.until_us,
    )


def _stem(name: str) -> str:
    return PurePosixPath(name).name.partition(".")[0]
