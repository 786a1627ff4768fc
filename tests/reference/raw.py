"""Reads Google's traces as published, into frames with the same few columns. Times stay on the trace's clock, in µs."""

import numpy as np
import pandas as pd

AFTER = 2**63 - 1
ENDS = ["evict", "fail", "finish", "kill", "lost"]
FAILURES = ["fail", "lost"]
TIERS = ["free", "batch", "mid", "production", "monitoring"]
REQUESTS = ["cpu_request", "memory_request", "disk_request"]
MEASURES = ["cpu_avg", "cpu_peak", "memory_avg", "memory_peak", "memory_assigned", "page_cache", "cpi", "mai"]
SETTINGS = ["max_per_machine", "max_per_switch", "vertical_scaling"]

_WORK = ["time", "type", "job", "owner", "priority", "scheduling_class", "alloc_set", "alloc_job"]
_COLUMNS = {
    "jobs": [*_WORK, "parent", *SETTINGS],
    "tasks": [*_WORK, "task", "machine", *REQUESTS],
    "usage": ["start", "time", "job", "task", "machine", "alloc_set", "alloc_job", *MEASURES],
    "machines": ["time", "type", "machine", "platform", "switch", "cpu_capacity", "memory_capacity"],
    "attributes": ["time", "machine", "attribute", "value", "deleted"],
}
_TEXTS = {"owner", "platform", "switch", "attribute", "value"}

_FILES_2011 = {
    "jobs": ("job_events", "time - job type owner scheduling_class"),
    "tasks": ("task_events", f"time - job task machine type owner scheduling_class priority {' '.join(REQUESTS)}"),
    "usage": (
        "task_usage",
        "start time job task machine cpu_avg memory_avg memory_assigned - page_cache memory_peak - - cpu_peak - "
        "cpi mai",
    ),
    "machines": ("machine_events", "time machine type platform cpu_capacity memory_capacity"),
    "attributes": ("machine_attributes", "time machine attribute value deleted"),
}
_FILES_2019 = {
    **{"jobs": "collection_events", "tasks": "instance_events", "usage": "instance_usage"},
    **{"machines": "machine_events", "attributes": "machine_attributes"},
}
_NAMES_2019 = {
    **{"start_time": "start", "end_time": "time", "collection_id": "job", "instance_index": "task", "user": "owner"},
    **{"machine_id": "machine", "collection_type": "alloc_set", "alloc_collection_id": "alloc_job"},
    **{"parent_collection_id": "parent", "platform_id": "platform", "switch_id": "switch", "name": "attribute"},
    **{"assigned_memory": "memory_assigned", "page_cache_memory": "page_cache"},
    **{"cycles_per_instruction": "cpi", "memory_accesses_per_instruction": "mai"},
}
_PAIRS_2019 = {"resource_request": "request", "average_usage": "avg", "maximum_usage": "peak", "capacity": "capacity"}

_UPDATES = ["update_pending", "update_running"]
_PHASES = [
    "submit",
    "queue",
    "enable",
    "update_pending",
    "schedule",
    "update_running",
    *ENDS,
    "remove",
    "add",
    "update",
]


def read(folder):
    """Returns the five tables, each in order, and the UTC time at which the trace's clock reads 0."""
    is_2011 = any(folder.glob("*/part-*"))
    if is_2011:
        work_types, machine_types = ["submit", "schedule", *ENDS, *_UPDATES], ["add", "remove", "update"]
        lowest, tiers, begins = [0, 2, 9], ["free", "batch", "production"], "2011-05-01 23:00Z"
    else:
        work_types = ["submit", "queue", "enable", "schedule", *ENDS, *_UPDATES]
        machine_types = [None, "add", "remove", "update"]
        lowest, tiers, begins = [0, 100, 116, 120, 360], TIERS, "2019-05-01 07:00Z"
    tables = {}
    for name, columns in _COLUMNS.items():
        parts = _read_2011(folder, *_FILES_2011[name]) if is_2011 else _read_2019(folder, _FILES_2019[name])
        rows = _tidy(pd.concat([*parts] or [pd.DataFrame()], ignore_index=True).reindex(columns=columns))
        if "priority" in rows:
            ranks = [TIERS.index(tier) for tier in tiers]
            rows["tier"] = pd.cut(rows.priority, [*lowest, np.inf], right=False, labels=ranks).astype(float)
        rows["phase"] = 0
        if "type" in rows:
            rows["type"] = rows.type.map(dict(enumerate(machine_types if name == "machines" else work_types)))
            if not is_2011:  # whose rows are in no order
                rows["phase"] = rows.type.map({kind: place for place, kind in enumerate(_PHASES)})
            elif name == "jobs":
                rows["phase"] = rows.type.isin(ENDS)
        tables[name] = rows.sort_values(["time", "phase"], kind="stable", ignore_index=True).drop(columns="phase")
    return tables, pd.Timestamp(begins) - pd.Timedelta(seconds=600)


def _read_2011(folder, table, names):
    places = {place: name for place, name in enumerate(names.split()) if name != "-"}
    for path in sorted(folder.glob(f"{table}/part-*")):
        titled = not str(pd.read_csv(path, header=None, nrows=1).iloc[0, 0]).isdigit()
        options = {"header": None, "skiprows": int(titled), "usecols": [*places], "float_precision": "round_trip"}
        yield pd.read_csv(path, **options).rename(columns=places)


def _read_2019(folder, table):
    for path in sorted(folder.glob(f"{table}*")):
        if path.suffix == ".parquet":
            rows = pd.read_parquet(path)
        elif path.suffix == ".csv":
            rows = pd.read_csv(path)
        else:
            rows = pd.read_json(path, lines=True, dtype=False, convert_dates=False, precise_float=True)
        for pair in rows.columns.intersection([*_PAIRS_2019]):
            for resource, field in (("cpu", "cpus"), ("memory", "memory")):
                rows[f"{resource}_{_PAIRS_2019[pair]}"] = rows[pair].str.get(field)
        yield rows.rename(columns=_NAMES_2019)


def _tidy(rows):
    for name in rows.columns.difference([*_TEXTS]):
        whole = name in ("time", "start", "job", "task")
        rows[name] = pd.to_numeric(rows[name]).astype(np.int64 if whole else float)
    for name in rows.columns.intersection(["machine", "alloc_job", "parent"]):
        rows[name] = rows[name].replace(0, np.nan)
    return rows
