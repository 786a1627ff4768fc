"""`foreshock simulate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer


def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    tasks: Annotated[int, typer.Option(help="About how many tasks run at once.")] = 2000,
    hours: Annotated[float, typer.Option(help="The length of the trace.")] = 12,
    seed: Annotated[int, typer.Option(help="The same seed gives the same trace.")] = 0,
    file_format: Annotated[
        Literal["parquet", "json"],
        typer.Option("--format", case_sensitive=False, help="Parquet, or gzipped JSON Lines."),
    ] = "parquet",
) -> None:
    """Write a simulated cluster's trace in the Google 2019 format, with its ground truth."""
    from replay import simulator

    summary = simulator.simulate(folder, tasks, hours, seed, json_lines=file_format == "json")
    for title, counts in (
        (f"Simulated trace in {folder}", summary.rows),
        (f"Ground truth in {folder / 'truth'}", summary.truth_rows),
    ):
        typer.echo(title)
        for table, rows in counts.items():
            typer.echo(f"  {table:<20}{rows:>12,} rows")
