"""Kaggle's borg_traces_data.csv: Google's 2019 instance events, joined to their collections and to usage windows."""

from dataclasses import replace

import pyarrow.compute as pc

from records.codes import Kind
from replay.formats import google, google2019
from replay.formats.layout import Table

_RENAMED = {"type": {"name": "instance_events_type", "aliases": ()}, "end_time": {"field": "end_us"}}
_JOB_FACTS = [column for column in google2019.COLLECTION_EVENTS if column.field in ("owner", "program")]
_JOINED = dict.fromkeys((*google2019.INSTANCE_EVENTS, *_JOB_FACTS, *google2019.INSTANCE_USAGE))

_TABLE = Table(
    "borg_traces_data",
    tuple(replace(column, **_RENAMED.get(column.name, {})) for column in _JOINED),  # type: ignore[arg-type]
    {Kind.TASK: google2019.event, Kind.USAGE: lambda values: google2019.window(values | {"time_us": values["end_us"]})},
    {google.BACKWARDS: lambda values: pc.less(values["end_us"], values["start_us"])},
    unused=(
        *("collections_events_type", "collection_name", "start_after_collection_ids", "vertical_scaling"),
        *("scheduler", "cluster", "event", "failed"),
    ),
)

FORMAT = replace(
    google2019.FORMAT,
    name="google-2019-kaggle",
    tables=(_TABLE,),
    file_pattern="borg_traces_data",
    repeats=True,
    notes=(
        "The Kaggle file's `event` and `failed` columns contradict Google's codes (they call type 2, enable, a "
        "failure). They are ignored: events go by the number in `instance_events_type`.",
        "The Kaggle file is a sample of rows from 8 cells, read here as one cluster. Most runs lack their start or "
        "their end, and a row's window need not be near its event.",
    ),
)
