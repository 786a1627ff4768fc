"""`foreshock report`."""

from pathlib import Path
from typing import Annotated

import typer

from foreshock.commands.options import check_out


def report(
    cluster: Annotated[str | None, typer.Argument(metavar="[CLUSTER]", help="By default, the only one.")] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HTML file to write.")] = Path("report.html"),
) -> None:
    """Write a cluster's findings and charts to one HTML file that works offline."""
    check_out(out)

    from foreshock import settings
    from foreshock.connections import open_to_read
    from foreshock.export_files import staged
    from foreshock.report.page import page
    from foreshock.report.survey import survey

    with open_to_read(settings.load()) as database:
        found = survey(database, cluster)
    with staged(out) as draft:
        draft.write_text(page(found), encoding="utf-8")
    simulated = " (simulated data)" if found.subject.simulated else ""
    typer.echo(f"Wrote the report on {found.subject.name}{simulated} to {out} ({out.stat().st_size / 1e6:.1f} MB).")
