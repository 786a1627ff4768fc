"""`foreshock replay`."""

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from foreshock.commands import options

if TYPE_CHECKING:
    from foreshock.replaying import Request


def replay(
    trace: Annotated[Path, typer.Argument(metavar="TRACE", help="A trace's folder, or one of its files.")],
    cluster: options.Cluster = None,
    speed: options.Speed = None,
    model: options.ModelFile = None,
    partitions: options.Partitions = None,
    no_learn: options.NoLearn = False,
    no_predict: options.NoPredict = False,
    trace_format: options.Format = None,
    start: options.From = None,
    until: options.Until = None,
    sample: options.Sample = 1.0,
    sample_by: options.SampleBy = "job",
) -> None:
    """Publish a trace to Kafka, for workers that run elsewhere."""
    from foreshock import replaying, settings
    from foreshock.deployment import deploy

    configured = settings.load(partitions=partitions, learn=False if no_learn else None)
    wanted = request(trace, cluster, speed, model, no_predict, trace_format, start, until, sample, sample_by)
    with deploy(configured) as deployment:
        replaying.replay(deployment, wanted, wait=False)
    typer.echo("Kafka has every record. The `clusters` view shows how far the workers are.")


def request(
    path: Path,
    cluster: str | None,
    speed: float | None,
    model: Path | None,
    no_predict: bool,
    trace_format: str | None,
    start: str | None,
    until: str | None,
    sample: float,
    sample_by: Literal["job", "machine"],
) -> "Request":
    """Checks all that can be checked before a service is started."""
    from foreshock.replaying import Request
    from models.file import Model
    from records.errors import ForeshockError
    from replay.trace import Selection, open_trace, parse_time

    if model and no_predict:
        raise ForeshockError("--model and --no-predict contradict each other.")
    if speed and not math.isfinite(speed):
        raise ForeshockError(f"--speed is a number of seconds, not {speed}.")
    trace = open_trace(path, trace_format)
    from_us, until_us = (parse_time(text, trace) if text else None for text in (start, until))
    folder = Path(os.path.abspath(path if path.is_dir() else path.parent))  # noqa: PTH100 - a link keeps its own name
    if folder.name == trace.files[0].table:
        folder = folder.parent
    selection = Selection(from_us, until_us, sample, sample_by)
    name = folder.name if cluster is None else cluster
    return Request(trace, name, selection, speed, Model.load(model) if model else None, not no_predict)
