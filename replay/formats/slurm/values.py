"""Parsers of whole columns, for the ways in which sacct and sstat spell things."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from records.codes import EventType
from replay.formats.cells import MAX_NAME_BYTES, Parser, Step, as_floats, as_integers, as_text, between, only
from replay.formats.slurm.ranges import FOLDED, unfold

NO_NODES = "None assigned"
MOST_NODES = 2048
MOST_NODE_BYTES = 32 << 10
"""A longer list of nodes stays folded, so that its record fits in a message."""
MOST_PENDING_TASKS = 1_000_000

OUTCOMES = {
    "COMPLETED": EventType.FINISH,
    **dict.fromkeys(("FAILED", "OUT_OF_MEMORY", "TIMEOUT", "NODE_FAIL", "BOOT_FAIL", "DEADLINE"), EventType.FAIL),
    **dict.fromkeys(("CANCELLED", "REVOKED"), EventType.KILL),
    **dict.fromkeys(("PREEMPTED", "REQUEUED", "RESIZING"), EventType.EVICT),
    **dict.fromkeys(("REQUEUE_HOLD", "REQUEUE_FED", "SPECIAL_EXIT"), EventType.EVICT),
}
"""The states of a run that is over."""
WAITING = ("PENDING", "RESV_DEL_HOLD")
_RUNNING = ("RUNNING", "SUSPENDED", "COMPLETING", "CONFIGURING", "SIGNALING", "STAGE_OUT", "STOPPED")
_STATES = (*OUTCOMES, *WAITING, *_RUNNING)
_SPELLINGS = {state: state for state in _STATES} | {f"{state[:9]}+": state for state in _STATES}

_NUMBER = r"(?P<number>\d{1,20}(?:[.,]\d{1,9})?)"
_UNITS = pa.array(list("KMGTP"))
_MEBIBYTE = 1 << 20
_PER_CPU_FLAG = float(2**31 * _MEBIBYTE)
_MOST_BYTES = 2.0**59
_DATE_TIME = (
    r"^(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)[T ](?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:\.\d*)?)? ?(?P<zone>Z|UTC|(?P<sign>[-+])(?P<hours>[01]\d):?(?P<minutes>\d\d)?)?$"
)
_DURATION = (
    r"^(?:(?P<days>\d{1,6})-)?(?:(?:(?P<hours>\d{1,6}):)?(?P<minutes>\d\d?):)?(?P<seconds>\d{1,12}(?:[.,]\d{1,9})?)$"
)
_ID = r"^(?P<job>\d{1,10})(?:[_+](?P<task>\d{1,10})|_(?P<tasks>\[[^\]]*\]?))?(?:\.(?P<step>[\w+]{1,40}))?$"
_LATEST_S = 7_258_118_400  # The year 2200.


def _parts(text: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Returns the named groups: null where the text does not match, and empty where a group took no part."""
    found = pc.extract_regex(text, pattern)
    return dict(zip(found.type.names, found.flatten(), strict=True))


def _filled(text: pa.Array) -> pa.Array:
    return only(text, pc.not_equal(text, ""))


def _or_zero(digits: pa.Array) -> np.ndarray:
    return as_floats(_filled(digits)).fill_null(0).to_numpy()


def _distinct(read: Step) -> Step:
    """Reads each distinct value once."""

    def read_distinct(cells: pa.Array) -> pa.Array:
        encoded = pc.dictionary_encode(as_text(cells))
        return read(encoded.dictionary).take(encoded.indices)

    return read_distinct


def _struct(valid: pa.Array, **fields: pa.Array) -> pa.Array:
    return pa.StructArray.from_arrays([*fields.values()], [*fields], mask=pc.invert(valid.fill_null(False)))


def _ids(cells: pa.Array) -> pa.Array:
    """`tasks` are separated by commas: one row stands for all of an array's tasks that have not started."""
    parts = _parts(as_text(cells), _ID)
    # Left out are the limit on running tasks, and the unfinished end of a list that sacct has cut off.
    folded = pc.replace_substring_regex(_filled(parts["tasks"]), r"(%\d*|,[^,]*\.\.\.)\]?$|,[^,\]]*$", "]")
    tasks = unfold(folded, MOST_PENDING_TASKS)
    valid = pc.and_(parts["job"].is_valid(), pc.equal(tasks.is_valid(), folded.is_valid()))
    return _struct(
        valid, job=parts["job"], tasks=pc.coalesce(tasks, _filled(parts["task"])), step=_filled(parts["step"])
    )


def _times(text: pa.Array) -> pa.Array:
    """`seconds` are 0 for an unknown time. If it is `local`, they count from 1970 on a clock of no known zone."""
    dotted = r"^(\d\d?)\.(\d\d?)\.(\d{4})"
    parts = _parts(pc.replace_substring_regex(pc.ascii_upper(text), dotted, r"\3-\2-\1"), _DATE_TIME)
    year, month, day, hour, minute, second, hours, minutes = (
        _or_zero(digits).astype(np.int64) for name, digits in parts.items() if name not in ("zone", "sign")
    )
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    date = months.astype("datetime64[D]") + (day - 1)
    real = (month > 0) & (month <= 12) & (date.astype(months.dtype) == months) & (hour < 24) & (minute < 60)
    east = np.where(pc.equal(parts["sign"], "-").fill_null(False), -1, 1) * (60 * hours + minutes)
    written = pa.array(
        ((date.astype(np.int64) * 24 + hour) * 60 + minute - east) * 60 + second, mask=~real | (second > 60)
    )
    unix = only(text, pc.match_substring_regex(text, r"^(0|\d{9,10})$")).cast(pa.int64())
    unknown = pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(["unknown", "none"])), 0, None)
    seconds = between(pc.coalesce(written, unix, unknown), 0, _LATEST_S)
    return _struct(seconds.is_valid(), seconds=seconds, local=pc.equal(parts["zone"], "").fill_null(False))


def as_seconds(text: pa.Array) -> pa.Array:
    """Reads `2-03:04:05`, `04:05.678` and plain seconds."""
    parts = _parts(text, _DURATION)
    days, hours, minutes, seconds = map(_or_zero, parts.values())
    return only(pa.array(((days * 24 + hours) * 60 + minutes) * 60 + seconds), parts["seconds"].is_valid())


def _durations(text: pa.Array) -> pa.Array:
    unknown = pc.if_else(pc.is_in(pc.ascii_upper(text), pa.array(["INVALID", "UNLIMITED"])), -1.0, None)
    return pc.coalesce(_plain(text), as_seconds(text), unknown)


def _plain(text: pa.Array) -> pa.Array:
    """A bare number, as a spreadsheet or pandas may have respelled it."""
    return pc.coalesce(as_integers(text).cast(pa.float64(), safe=False), as_floats(text))


def as_size(text: pa.Array, plain_unit: int = 1) -> pa.Array:
    """Reads `112488K` and `62.50G`, in powers of 1,024."""
    parts = _parts(pc.ascii_upper(text), rf"^{_NUMBER} ?(?P<unit>[KMGTP]?)$")
    scale = pc.power(1024.0, pc.add(pc.index_in(parts["unit"], _UNITS), 1)).fill_null(float(plain_unit))
    return pc.multiply(as_floats(parts["number"]), scale)


def _sizes(text: pa.Array) -> pa.Array:
    """Slurm's mark for no value is a number too large for its units, which it can print as `16?`."""
    unknown = pc.if_else(pc.match_substring_regex(text, rf"^{_NUMBER}\?$"), -1.0, None)
    return pc.coalesce(_plain(text), as_size(text), unknown)


def _memory_requests(text: pa.Array) -> pa.Array:
    """`per` is c for each CPU, n for each node, and empty for the whole job."""
    parts = _parts(pc.ascii_lower(text), r"^(?P<size>.*?)(?P<per>[cn]?)\??$")
    size = as_size(parts["size"], _MEBIBYTE)
    flagged = pc.greater_equal(size, _PER_CPU_FLAG)
    own = pc.if_else(flagged, pc.subtract(size, _PER_CPU_FLAG), size)
    return _struct(size.is_valid(), bytes=between(own, 1, _MOST_BYTES), per=pc.if_else(flagged, "c", parts["per"]))


def _states(text: pa.Array) -> pa.Array:
    """`reason` keeps what follows the name, as in `CANCELLED by 123`."""
    parts = _parts(text, r"(?i)^(?P<name>[a-z_]+\+?)(?P<more> by \S{1,40})?$")
    name = pa.array([*_SPELLINGS.values()]).take(pc.index_in(pc.ascii_upper(parts["name"]), pa.array([*_SPELLINGS])))
    outcome = pa.array([*OUTCOMES.values()], pa.int8()).take(pc.index_in(name, pa.array([*OUTCOMES])))
    reason = pc.binary_join_element_wise(name, pc.ascii_lower(parts["more"]), "")
    return _struct(name.is_valid(), name=name, outcome=outcome, reason=reason)


def _exit_codes(text: pa.Array) -> pa.Array:
    """A signal becomes 128 and its number, as in a shell. 125 is no signal, but Slurm's mark for out of memory."""
    parts = _parts(text, r"^(?P<code>-?\d{1,9})(?::(?P<signal>\d{1,3})(?::00)?)?$")
    code, signal = _or_zero(parts["code"]), _or_zero(parts["signal"])
    codes = np.where((code == 0) & (signal > 0) & (signal <= 64), 128 + signal, code)
    return only(pa.array(codes.astype(np.int32)), parts["code"].is_valid())


def _nodes(text: pa.Array) -> pa.Array:
    """`names` is empty for a job that got none."""
    first = pc.replace_substring_regex(pc.replace_substring_regex(text, r"\[(\d+)[^\]]*\]", r"\1"), ",.*", "")
    fitting = [
        only(names, pc.less_equal(pc.binary_length(names), MOST_NODE_BYTES))
        for names in (unfold(text, MOST_NODES), text)
    ]
    none = pc.is_in(pc.ascii_lower(text), pa.array([NO_NODES.lower(), "(null)"]))
    valid = pc.and_(pc.match_substring_regex(text, FOLDED), pc.less_equal(pc.binary_length(first), MAX_NAME_BYTES))
    names = pc.if_else(none, "", pc.coalesce(*fitting, first))
    return _struct(pc.or_(valid, none), first=only(first, pc.invert(none)), names=names)


def in_tres(name: str, read: Callable[[pa.Array], pa.Array]) -> Parser:
    """One amount out of a list of trackable resources, such as `cpu=6,mem=10000M`."""
    amount = _distinct(lambda text: read(_parts(text, rf"(?i)(?:^|,)\s*{name}=(?P<amount>[^,]*)")["amount"]))
    return Parser(as_text, "is not text", lambda text: between(amount(text), 0, _MOST_BYTES))


def _known(values: pa.Array) -> pa.Array:
    return between(values, 0, _MOST_BYTES)


ID = Parser(_ids, f"is not a job's id, or stands for over {MOST_PENDING_TASKS:,} tasks")
TIME = Parser(
    _distinct(_times),
    "is not a time like 2024-11-13T11:08:00 (leave SLURM_TIME_FORMAT unset, and the file as sacct wrote it)",
    lambda times: only(times, pc.greater(pc.struct_field(times, "seconds"), 0)),
)
DURATION = Parser(_distinct(_durations), "is not a duration like 1-02:03:04", _known)
SIZE = Parser(_distinct(_sizes), "is not an amount like 12 or 62.50G", _known)
MEMORY_REQUEST = Parser(_distinct(_memory_requests), "is not an amount of memory like 4000Mc or 8G")
STATE = Parser(_distinct(_states), "is not a state of a Slurm job")
EXIT_CODE = Parser(_distinct(_exit_codes), "is not an exit code like 1:0")
NODES = Parser(_distinct(_nodes), "is not a list of nodes like c1-[08-10],gpu3")
TEXT = Parser(as_text, "is not text", lambda text: pc.utf8_slice_codeunits(text, 0, MAX_NAME_BYTES))
"""Slurm takes job names of any length, and a long one is no reason to lose the job."""
