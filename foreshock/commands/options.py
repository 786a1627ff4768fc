"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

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
ProbeAddress = Annotated[str | None, Option(metavar="HOST:PORT", help="Where to serve /metrics, /healthz and /readyz.")]
Alone = Annotated[bool, Option("--alone", help="Only collect: the rest of Foreshock runs elsewhere.")]
