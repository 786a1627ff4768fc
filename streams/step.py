"""The step: (state, frame) -> results. So far only its signature: records pass through."""

from typing import Any

import pyarrow as pa

from records.policy import Policy
from records.results import DERIVED, RISKIEST, Results
from streams.state import State


def step(state: State, records: pa.Table, clock_us: int, model: Any, policy: Policy) -> Results:
    for field in DERIVED:
        records = records.append_column(field, pa.nulls(records.num_rows, field.type))
    return Results(records)


def riskiest(state: State, count: int) -> pa.Table:
    return RISKIEST.empty_table()
