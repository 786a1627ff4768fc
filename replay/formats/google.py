"""What Google's traces of 2011 and 2019 share: their clock, their windows and their bands of priority."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from records.codes import Tier
from records.schema import AFTER_TRACE_US, DAY_US, SECOND_US
from replay.formats import cells
from replay.formats.layout import Column, Values

LEAD_US = 600 * SECOND_US
"""The trace time at which a trace begins."""
_WINDOW_US = 300 * SECOND_US
_LONGEST_DAYS = 366
_AFTER = 2**63 - 1


def _read_time(column: pa.Array) -> pa.Array:
    times = cells.between(cells.as_integers(column), 0, _LONGEST_DAYS * DAY_US)
    if times.null_count == column.null_count:
        return times
    # A program that holds times as floats rounds 2^63-1, to 15 digits at worst.
    after = cells.between(cells.as_floats(column), 9.22337203685e18, 9.22337203686e18).is_valid()
    return pc.if_else(after, _AFTER, times)


_IN_TRACE = f"is not a count of microseconds, in plain digits, within {_LONGEST_DAYS} days of the trace's start"
_WINDOW_TIME = cells.Parser(lambda column: cells.between(_read_time(column), 0, _AFTER - 1), _IN_TRACE)

TIME = Column("time", "time_us", cells.Parser(_read_time, _IN_TRACE), ("timestamp",), required=True)
START_TIME = Column("start_time", "start_us", _WINDOW_TIME, ("start",), required=True)
END_TIME = Column("end_time", "time_us", _WINDOW_TIME, ("end",), required=True)
MACHINE = Column("machine_id", "machine", cells.numeric_id(lowest=-1, none=0), ("machine",))
OWN_MACHINE = Column("machine_id", "machine", MACHINE.parser, ("machine",), required=True)
USER = Column("user", "owner", cells.NAME, ("user name", "owner"))
PRIORITY = Column("priority", "priority", cells.whole(0, 2**31 - 1))
SCHEDULING_CLASS = Column(
    "scheduling_class",
    "scheduling_class",
    cells.numbered("MOST_INSENSITIVE", "INSENSITIVE", "SENSITIVE", "MOST_SENSITIVE"),
    ("sched class",),
)

BACKWARDS = "the window ends before it starts"
WINDOW_CHECKS = {BACKWARDS: lambda values: pc.less(values["time_us"], values["start_us"])}


def event(values: Values, zero_us: int, tiers: Mapping[int, Tier]) -> Values:
    """Puts events on the Unix clock and gives them their tiers. `tiers` has the lowest priority of each, from 0 up."""
    times = values["time_us"]
    unix_us = pc.add(pc.min_element_wise(times, AFTER_TRACE_US - zero_us), zero_us)
    made = values | {"time_us": unix_us, "before_trace": pc.equal(times, 0)}
    if (priority := values.get("priority")) is not None:
        bands = np.searchsorted(list(tiers), priority.fill_null(0).to_numpy(), side="right") - 1
        made["tier"] = cells.only(pa.array(tiers.values(), pa.int8()).take(bands), priority.is_valid())
    return made


def window(values: Values, zero_us: int) -> Values:
    return values | {
        "time_us": pc.add(values["time_us"], zero_us),
        "start_us": pc.add(values["start_us"], zero_us),
        "cut_short": pa.array(values["time_us"].to_numpy() % _WINDOW_US != 0),
    }
