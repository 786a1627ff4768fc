"""Writes a shard in either of the forms that Google publishes."""

import gzip
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


def write_parquet(shard: pa.Table, stem: Path) -> None:
    pq.write_table(shard, stem.with_suffix(".parquet"))


def write_json(shard: pa.Table, stem: Path) -> None:
    """Writes gzipped JSON Lines in which, as in the published files, integers are quoted and nulls left out."""
    quoted = shard.cast(pa.schema([field.with_type(_quoted(field.type)) for field in shard.schema]))
    with duckdb.connect() as database, gzip.GzipFile(stem.with_suffix(".json.gz"), "wb", 1, mtime=0) as file:
        database.register("shard", quoted)
        # A merge patch drops the keys whose value is null.
        query = database.sql("SELECT json_merge_patch('{}', to_json(shard))::VARCHAR || chr(10) FROM shard")
        for batch in query.to_arrow_reader(10_000):
            lines = pa.ListArray.from_arrays([0, len(batch)], batch[0])
            file.write(pc.binary_join(lines, "")[0].as_buffer())


def _quoted(arrow_type: pa.DataType) -> pa.DataType:
    if pa.types.is_list(arrow_type):
        return pa.list_(_quoted(arrow_type.value_type))
    if pa.types.is_struct(arrow_type):
        return pa.struct([field.with_type(_quoted(field.type)) for field in arrow_type])
    return pa.string() if pa.types.is_integer(arrow_type) else arrow_type
