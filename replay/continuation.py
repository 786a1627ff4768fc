"""What a replay adds to a cluster that may already hold some of the trace: all, the rest, nothing, or a conflict."""

import shlex
from dataclasses import asdict, dataclass, replace
from math import inf
from pathlib import PurePosixPath
from typing import Any

import pyarrow.compute as pc

from records.errors import ForeshockError
from records.schema import moves_clock, to_datetime
from replay.trace import Ordered, Selection, Trace
from storage.clusters import Cluster
from storage.replays import Entry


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
        return {"version": 1, "files": files, "selection": asdict(self.selection)}

    def entry(self, cluster: Cluster, ordered: Ordered) -> Entry:
        """Returns the ledger's entry for these records. Raises if they begin before the earlier ones end."""
        reached_us = max((entry.last_us or 0 for entry in self.earlier), default=0)
        if reached_us and (first_us := _first_clock_us(ordered)) is not None and first_us < reached_us:
            raise Conflict(
                cluster, f"they begin at {to_datetime(first_us)}, and it has reached {to_datetime(reached_us)}"
            )
        return Entry(self.earlier[-1].end_seq if self.earlier else 0, ordered.total, ordered.last_us, self.plan)


def remainder(
    cluster: Cluster, ledger: list[Entry], stored: int, trace: Trace, selection: Selection
) -> Remainder | None:
    """Returns what is still to be sent, given that `stored` records are stored, or None if that is nothing."""
    if cluster.source != trace.format:
        raise Conflict(cluster, f"they are {trace.format}, and it is {cluster.source}")
    if ledger and stored < ledger[-1].end_seq:
        again = _after(cluster, ledger[:-1], trace, selection)
        if again and again.plan == ledger[-1].plan:
            return again
        if not ledger[-1].published:
            raise Conflict(
                cluster, "a replay of other files, or with other options, was interrupted. Run that one again first"
            )
    return _after(cluster, ledger, trace, selection)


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
    files, resume_from = [], set()
    for file in trace.files:
        held = spans.get(file.fingerprint)
        # Machine records do not move the clock, so their times cannot show that they are a second copy.
        if held is None and (file.table, _stem(file.name)) in machine_files:
            raise Conflict(cluster, f"it holds another version of {file.name}")
        if held and start < held[0]:
            raise Conflict(cluster, f"it holds {file.name} only from {to_datetime(int(held[0]))}")
        if held is None or held[1] < end:
            files.append(file)
            resume_from.add(max(start, held[1]) if held else start)
    if not files:
        return None
    if len(resume_from) > 1:
        raise Conflict(cluster, "it holds some of them only in part. Finish those first, with a later --until")
    from_us = resume_from.pop()
    rest = replace(selection, from_us=None if from_us == -inf else int(from_us))
    return Remainder(replace(trace, files=tuple(files)), rest, earlier)


def _span(selection: Selection) -> tuple[float, float]:
    return (
        -inf if selection.from_us is None else selection.from_us,
        inf if selection.until_us is None else selection.until_us,
    )


def _stem(name: str) -> str:
    return PurePosixPath(name).name.partition(".")[0]


def _first_clock_us(ordered: Ordered) -> int | None:
    times = (pc.min(batch["time_us"].filter(moves_clock(batch))).as_py() for batch in ordered.batches())
    return next((time_us for time_us in times if time_us is not None), None)
