"""`foreshock replay`."""

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foreshock.commands import options
from foreshock.importing import importing

if TYPE_CHECKING:
    from foreshock.replaying import Request
    from foreshock.settings import Settings


@options.grouped
def replay(
    given: options.Replaying,
    trace: Annotated[Path, typer.Argument(metavar="TRACE", help="A trace's folder, or one of its files.")],
) -> None:
    """Publish a trace to Kafka, for workers that run elsewhere."""
    with importing():
        from foreshock import replaying
        from foreshock.deployment import deploy

    configured = load_settings(given)
    wanted = request(trace, given)
    with deploy(configured) as deployment:
        replaying.replay(deployment, wanted, wait=False)
    typer.echo("Kafka has every record. The `clusters` view shows how far the workers are.")


def load_settings(given: options.Replaying) -> "Settings":
    from foreshock import settings

    return settings.load(partitions=given.partitions, learn=False if given.no_learn else None)


def request(path: Path, given: options.Replaying) -> "Request":
    """Checks all that can be checked before a service is started."""
    from foreshock.replaying import Request
    from models.file import Model
    from records.errors import ForeshockError
    from replay.trace import Selection, Stated, open_trace, parse_time

    options.check_prediction(given.model, given.no_predict)
    if given.speed and not math.isfinite(given.speed):
        raise ForeshockError(f"--speed is a number of seconds, not {given.speed}.")
    trace = open_trace(path, given.trace_format, Stated(given.trace_start, given.timezone))
    from_us, until_us = (parse_time(text, trace) if text else None for text in (given.start, given.until))
    folder = Path(os.path.abspath(path if path.is_dir() else path.parent))  # noqa: PTH100 - a link keeps its own name
    if folder.name == trace.files[0].table:
        folder = folder.parent
    selection = Selection(from_us, until_us, given.sample, given.sample_by)
    name = folder.name if given.cluster is None else given.cluster
    model = Model.load(given.model) if given.model else None
    return Request(trace, name, selection, given.speed, model, not given.no_predict)
