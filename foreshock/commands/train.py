"""`foreshock train`."""

from pathlib import Path
from typing import Annotated

import typer

from foreshock.commands.options import Timezone, TraceStart, check_out
from records.errors import ForeshockError

PARTS = {
    "runs": "risk of runs",
    "jobs": "risk of jobs",
    "forecaster": "usage forecast",
    "performance": "CPI",
    "interference": "interference",
    "norms": "norms of CPI",
}


def train(
    traces: Annotated[list[Path], typer.Argument(metavar="TRACE...", help="Files or folders, each a trace.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the model. Its name labels the model.")],
    until: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TIME",
            help="Learn only from before this time: trace seconds, a duration (2d), a date-time, or 'end'. "
            "Give it once for all traces, or once for each, in their order.",
        ),
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Take nothing from the starter model.")] = False,
    trace_start: TraceStart = None,
    timezone: Timezone = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="PART", help=f"Learn only this part; can be repeated. One of {', '.join(PARTS)}."),
    ] = None,
) -> None:
    """Make a model file from traces, for `foreshock run --model`."""
    cut_offs = [None if time.lower() == "end" else time for time in until or ["end"]]
    if len(cut_offs) not in (1, len(traces)):
        raise ForeshockError(
            f"--until is given {len(cut_offs)} times for {len(traces)} trace(s): give one, or one each."
        )
    if unknown := [part for part in only or () if part not in PARTS]:
        raise ForeshockError(f"--only {unknown[0]} names no part of a model. The parts are {', '.join(PARTS)}.")
    check_out(out)

    from foreshock import offline
    from models.file import Model
    from replay.trace import Stated

    start = Model() if fresh else Model.starter()
    model = offline.train(
        traces, cut_offs * (len(traces) // len(cut_offs)), out.stem, start, Stated(trace_start, timezone), only or ()
    )
    model.save(out)
    typer.echo(f"Wrote {model.name} to {out} ({out.stat().st_size / 1e6:.1f} MB).")
    for part, title in PARTS.items():
        if only and part not in only:
            continue
        kept = getattr(model, part) is getattr(start, part)
        typer.echo(f"  {title:<16}{f'too little data: kept from the {start.label} model' if kept else 'learned'}")
