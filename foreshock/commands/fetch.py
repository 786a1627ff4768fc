"""`foreshock fetch`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from records.errors import ForeshockError

if TYPE_CHECKING:
    from replay.fetch import Plan


def fetch(
    trace: Annotated[Literal["google-2011", "google-2019"], typer.Argument(help="The trace.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder. By default google-2011, or google-2019-CELL.")
    ] = None,
    table: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="May be repeated. By default, all that Foreshock reads.")
    ] = None,
    parts: Annotated[str | None, typer.Option(metavar="0-13,20", help="Which parts. By default, all.")] = None,
    cell: Annotated[str | None, typer.Option(metavar="a-h", help="The cell of google-2019. By default, a.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before downloading.")] = False,
    server: Annotated[
        str, typer.Option(metavar="URL", help="Cloud Storage, or a mirror with its API.")
    ] = "https://storage.googleapis.com",
) -> None:
    """Download one of Google's public traces, or some of it. Says the size first, resumes, and checks sums."""
    from foreshock.services.locks import locked
    from replay.fetch import WORK, plan, prepare

    try:
        chosen = plan(trace, server, out, table or [], parts, cell)
        typer.echo(_describe(chosen))
        if chosen.missing_bytes() and not yes:
            _ask()
        prepare(chosen)
        with locked(chosen.folder / WORK / "lock"):
            _download(chosen)
    except OSError as error:
        raise ForeshockError(f"Cannot use {error.filename or 'the folder'}: {error.strerror}.") from None
    typer.echo(f"All files are there and checked. Next: foreshock run {shlex.quote(str(chosen.folder))}")


def _describe(chosen: "Plan") -> str:
    from rich.filesize import decimal

    lines = [
        f"  {choice.table:<20}{len(choice.objects):>6,} of {choice.published_parts:<6,} parts"
        f"{decimal(sum(wanted.size for wanted in choice.objects)):>12}"
        for choice in chosen.choices
    ]
    total, missing = decimal(sum(wanted.size for wanted in chosen.objects)), decimal(chosen.missing_bytes())
    return "\n".join([f"{chosen.bucket.name} into {chosen.folder}:", *lines, f"{total} in all, {missing} to download."])


def _ask() -> None:
    try:
        agreed = typer.confirm("Download?", err=True)
    except typer.Abort:
        agreed = False
    if not agreed:
        raise ForeshockError("Nothing was downloaded. Choose less with --table and --parts, or agree with --yes.")


def _download(chosen: "Plan") -> None:
    from rich import progress

    from foreshock.terminal import errors
    from replay.fetch import download

    columns = progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn()
    with progress.Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("", total=sum(wanted.size for wanted in chosen.objects))
        done_bytes = 0

        def show(size: int) -> None:
            bar.update(task, completed=done_bytes + size)

        for wanted in chosen.objects:
            download(chosen, wanted, show)
            show(wanted.size)
            done_bytes += wanted.size
