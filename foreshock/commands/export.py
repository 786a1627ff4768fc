"""`foreshock export`."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foreshock.commands.options import check_out
from records.errors import ForeshockError
from records.wording import counted

if TYPE_CHECKING:
    from storage.database import Database


def export(
    what: Annotated[
        str,
        typer.Argument(
            metavar="VIEW", help="A view, or 'features': what the model saw at each task start, with the outcome."
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Ends in .parquet, .csv or .csv.gz, which sets the format.")
    ],
    cluster: Annotated[str | None, typer.Option(metavar="NAME", help="Only this cluster's rows.")] = None,
) -> None:
    """Write a view, or the features with their labels, to a Parquet or CSV file."""
    if not out.name.lower().endswith((".parquet", ".csv", ".csv.gz")):
        raise ForeshockError(f"{out} does not say which format to write: end its name in .parquet, .csv or .csv.gz.")
    check_out(out)

    from foreshock import settings
    from foreshock.connections import open_to_read
    from foreshock.export_files import staged
    from storage import clusters

    with open_to_read(settings.load()) as database, staged(out) as draft:
        if cluster is not None:
            clusters.choose(clusters.names(database), cluster)
        rows = _write(database, what, cluster, draft)
    typer.echo(f"Wrote {counted(rows, 'row')} to {out} ({out.stat().st_size / 1e6:.1f} MB).")


def _write(database: "Database", what: str, cluster: str | None, path: Path) -> int:
    import pyarrow as pa

    from foreshock.export_files import write_csv, write_parquet
    from storage import clusters
    from storage.export import stored_records, stream, view_query

    write = write_parquet if path.suffix.lower() == ".parquet" else write_csv
    if what.lower() != "features":
        with stream(database, view_query(database, what, cluster, flat=write is write_csv)) as batches:
            return write(batches, path)

    from foreshock.export_features import SCHEMA, labelled_starts

    names = [cluster] if cluster else clusters.names(database)
    starts = (labelled_starts(name, stored_records(database, name), path.parent) for name in names)
    return write(pa.RecordBatchReader.from_batches(SCHEMA, chain.from_iterable(starts)), path)
