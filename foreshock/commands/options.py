"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from records.errors import ForeshockError

_SELECT = "What to replay"

Cluster = Annotated[str | None, Option(help="The name to store it under. By default, the folder's.", metavar="NAME")]
Speed = Annotated[
    float | None, Option(min=0, help="Seconds of the trace per second. By default, or with 0, as fast as possible.")
]
ModelFile = Annotated[Path | None, Option("--model", help="A file from `foreshock train`, in place of the starter.")]
Partitions = Annotated[int | None, Option(help="Partitions of a new cluster: the most workers that it can use.")]
NoLearn = Annotated[bool, Option("--no-learn", help="Keep the model as it is.")]
NoPredict = Annotated[bool, Option("--no-predict", help="Store and join the records without scoring them.")]
Format = Annotated[
    str | None, Option("--format", help="The trace's format, if it is not recognised.", rich_help_panel=_SELECT)
]
From = Annotated[
    str | None,
    Option(
        "--from",
        help="Trace seconds (50712), a duration (90m) or a date-time.",
        metavar="TIME",
        rich_help_panel=_SELECT,
    ),
]
Until = Annotated[str | None, Option(help="Stop before this time.", metavar="TIME", rich_help_panel=_SELECT)]
Sample = Annotated[float, Option(help="The share of jobs or machines to keep.", rich_help_panel=_SELECT)]
SampleBy = Annotated[Literal["job", "machine"], Option(help="What to sample.", rich_help_panel=_SELECT)]
TraceStart = Annotated[
    str | None,
    Option(metavar="DATE-TIME", help="The local time of an Alibaba trace's time 0, which its files do not state."),
]
Timezone = Annotated[
    str | None, Option(metavar="ZONE", help="The cluster's time zone, such as Europe/Oslo. By default, the format's.")
]
ProbeAddress = Annotated[str | None, Option(metavar="HOST:PORT", help="Where to serve /metrics, /healthz and /readyz.")]
Alone = Annotated[bool, Option("--alone", help="Only collect: the rest of Foreshock runs elsewhere.")]


@dataclass(frozen=True)
class Replaying:
    """The options of `run` and `replay`."""

    cluster: Cluster = None
    speed: Speed = None
    model: ModelFile = None
    partitions: Partitions = None
    no_learn: NoLearn = False
    no_predict: NoPredict = False
    trace_start: TraceStart = None
    timezone: Timezone = None
    trace_format: Format = None
    start: From = None
    until: Until = None
    sample: Sample = 1.0
    sample_by: SampleBy = "job"


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of the command's first parameter, which is a dataclass, as options of their own."""
    group, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(group.annotation).parameters

    @wraps(command)
    def gathering(**given: Any) -> None:
        command(group.annotation(**{name: given.pop(name) for name in shared}), **given)

    gathering.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    gathering.__annotations__ = {each.name: each.annotation for each in (*own, *shared.values())}
    return gathering


def check_out(out: Path) -> None:
    """A finished file takes the place of what was there, which must therefore be no folder, device or pipe."""
    if (out.exists() and not out.is_file()) or not out.parent.is_dir():
        raise ForeshockError(f"{out} cannot be written: --out takes a file in a folder that exists.")


def check_prediction(model: Path | None, no_predict: bool) -> None:
    if model and no_predict:
        raise ForeshockError("--model and --no-predict contradict each other.")
