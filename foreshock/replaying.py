"""One replay, from a trace's files to a cluster's stream, with its progress on the terminal."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from foreshock.deployment import Deployment
from foreshock.terminal import errors
from foreshock.trainer import Trainer
from models.file import Model
from records.allocation import keep_freed_memory
from records.sender import Sender
from replay.continuation import Remainder, check_numbering, remainder
from replay.pacing import Pace
from replay.playback import Playback
from replay.publisher import Publisher
from replay.trace import Ordered, Selection, Trace, read
from storage import clusters, outbox, replays
from storage.clusters import Cluster

log = logging.getLogger(__name__)

BATCH_ROWS = 131_072
"""Each batch costs a few queries, whatever its size."""


@dataclass(frozen=True)
class Request:
    trace: Trace
    cluster: str
    selection: Selection
    speed: float | None
    model: Model | None
    predict: bool


def replay(
    deployment: Deployment, request: Request, wait: bool, check: Callable[[], None] = lambda: None
) -> Cluster | None:
    """Sends what the cluster lacks of the trace. With `wait`, returns once it is stored and its alerts are out.

    `check` is called regularly, and may raise to give up. Returns None if the cluster has no records at all.
    """
    keep_freed_memory()
    database, trace = deployment.database, request.trace
    for note in trace.notes:
        log.info("%s", note)
    cluster = clusters.ensure(database, request.cluster, trace.format, trace.timezone, deployment.settings.partitions)
    sender = Sender(deployment.broker)
    publisher = Publisher(deployment.broker, database, cluster, sender, deployment.settings.frame_rows)
    ledger = replays.entries(database, cluster)
    counts = TextColumn("{task.completed:,.0f} of {task.total:,.0f} records stored")
    columns = TextColumn("{task.description}"), BarColumn(), counts, TimeElapsedColumn()
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as progress:
        bar = progress.add_task("Reading the files", total=0)

        def report(stored: int) -> None:
            check()
            progress.update(bar, description="Replaying", completed=stored, total=end_seq)

        end_seq = ledger[-1].end_seq if ledger else 0
        if rest := remainder(cluster, ledger, publisher.through, trace, request.selection):
            try:
                with read(rest.trace, rest.selection, deployment.settings.home / "scratch", BATCH_ROWS) as ordered:
                    entry = rest.entry(cluster, ordered)
                    end_seq = entry.end_seq
                    if len(rest.earlier) < len(ledger):
                        check_numbering(cluster, entry, ordered, replays.footprint(database, cluster, entry))
                    _announce(cluster, rest, ordered, publisher.through - entry.first_seq)
                    if ordered.total:
                        replays.begin(database, cluster, entry)
                        playback = _playback(deployment, request, publisher, ordered, report)
                        playback.play(ordered, entry.first_seq, rest.clock_us)
                        sender.flush()
                        replays.mark_published(database, cluster, entry)
            finally:
                clusters.drop_if_unused(database, cluster)
        else:
            log.info("The cluster %s already holds these files. Nothing was added.", cluster.name)
        if wait and end_seq:
            publisher.wait_until_stored(end_seq, report)
            while outbox.holds_any_of(database, cluster.name):
                check()
                time.sleep(0.05)
    return cluster if end_seq else None


def _announce(cluster: Cluster, rest: Remainder, ordered: Ordered, already_stored: int) -> None:
    if not ordered.total:
        log.warning("Nothing was added: these files hold no new record in the time and sample that were chosen.")
    elif already_stored > 0:
        log.info("Resuming %s after %s of %s records.", cluster.name, f"{already_stored:,}", f"{ordered.total:,}")
    else:
        verb = "Continuing %s with" if rest.earlier else "Replaying into %s:"
        log.info(f"{verb} %s records (%s).", cluster.name, f"{ordered.total:,}", rest.trace.format)
    if ordered.rejected:
        log.warning("%s rows cannot be used. The `rejects` view will say where and why.", f"{ordered.rejected:,}")


def _playback(
    deployment: Deployment, request: Request, publisher: Publisher, ordered: Ordered, report: Callable[[int], None]
) -> Playback:
    database, settings = deployment.database, deployment.settings
    trainer = Trainer(database, publisher.cluster, ordered.first_us, settings.learn)
    trainer.give(request.model, request.predict, publisher.clock_us)
    pace = Pace(request.speed, ordered.first_us or 0) if request.speed else None
    pin = partial(clusters.pin_jobs, database, publisher.cluster)
    return Playback(publisher, pin, trainer.choose, settings.alerts, pace, report)
