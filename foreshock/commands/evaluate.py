"""`foreshock evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from foreshock.commands.options import ModelFile, NoLearn, Timezone, TraceStart, check_out
from records.errors import ForeshockError


def evaluate(
    trace: Annotated[Path, typer.Argument(metavar="TRACE", help="A file or a folder.")],
    model_file: ModelFile = None,
    no_learn: NoLearn = False,
    after: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="Score only from this time on; what is earlier is still history. "
            "Trace seconds (50712), a duration (90m) or a date-time.",
        ),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Stop before this time.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write the tables and plots here.")] = None,
    protocol: Annotated[
        Literal["honest", "paper"], typer.Option(help="paper: the KNN paper's own recipe, with its random split.")
    ] = "honest",
    trace_start: TraceStart = None,
    timezone: Timezone = None,
) -> None:
    """Measure the predictions on a trace, beside plain rules. Needs no Kafka or database."""
    if out:
        check_out(out)
        if out.suffix.lower() not in (".html", ".htm"):
            raise ForeshockError(f"--out writes a web page, so {out} must end in .html. For JSON, use --json.")

    from foreshock import evaluation, settings
    from foreshock.evaluation import output
    from foreshock.export_files import staged
    from foreshock.terminal import errors, printable
    from models.file import Model
    from replay.trace import Stated

    model, policy = Model.load(model_file) if model_file else Model.starter(), settings.load().alerts
    with errors.status("Replaying the trace"):
        found = evaluation.evaluate(
            trace,
            model,
            policy,
            learn=not no_learn,
            after=after,
            until=until,
            protocol=protocol,
            stated=Stated(trace_start, timezone),
        )
    typer.echo(output.as_json(found) if json else printable(output.as_text(found)))
    if out:
        with staged(out) as draft:
            draft.write_text(output.as_page(found), encoding="utf-8")
        errors.print(printable(f"Wrote the tables and plots to {out}."))
