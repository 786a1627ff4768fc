"""Reads the simulator's ground truth."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from records.errors import ForeshockError


def read_truth(path: Path, columns: list[str]) -> pd.DataFrame:
    try:
        return pyarrow.parquet.read_table(path, columns=columns).to_pandas()
    except (OSError, pa.ArrowException) as error:
        raise ForeshockError(f"{path} is damaged, or is not the file that `foreshock simulate` wrote.") from error
