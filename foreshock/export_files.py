"""Writes a stream of Arrow batches as a Parquet or CSV file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from foreshock.tabulation import as_text_cell
from records.errors import ForeshockError


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """Yields a path in a scratch folder beside `out`. The file there becomes `out` if the block succeeds."""
    target = out.resolve()  # a link is written through, and not replaced
    try:
        with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as scratch:
            yield (draft := Path(scratch, out.name))
            draft.replace(target)
    except OSError as error:
        raise ForeshockError(f"Cannot write {out}: {error.strerror or error}.") from None


def write_parquet(batches: pa.RecordBatchReader, path: Path) -> int:
    """Returns the number of rows."""
    rows = 0
    with pyarrow.parquet.ParquetWriter(path, batches.schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)
            rows += batch.num_rows
    return rows


def write_csv(batches: pa.RecordBatchReader, path: Path) -> int:
    """Returns the number of rows. A name that ends in .gz is compressed."""
    rows = 0
    schema = pa.schema([field.with_name(as_text_cell(field.name)) for field in batches.schema])
    compression = "gzip" if path.suffix.lower() == ".gz" else None
    with pa.output_stream(path, compression) as file, pyarrow.csv.CSVWriter(file, schema) as writer:
        for batch in batches:
            columns = [_as_text(values) if values.type == pa.string() else values for values in batch.columns]
            writer.write_batch(pa.record_batch(columns, schema=schema))
            rows += batch.num_rows
    return rows


def _as_text(texts: pa.Array) -> pa.Array:
    """Only distinct values that begin with a sign go through Python."""
    signed = pc.invert(pc.ascii_is_alnum(pc.utf8_slice_codeunits(texts, 0, 1)))
    if not len(suspects := pc.unique(texts.filter(signed))):
        return texts
    safe = pa.array([as_text_cell(text) for text in suspects.to_pylist()])
    return pc.coalesce(safe.take(pc.index_in(texts, suspects)), texts)
