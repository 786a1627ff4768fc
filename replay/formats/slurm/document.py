"""What `sacct --json` prints: one document, often of gigabytes, which is read a few jobs at a time.

Each job is spelled as the rows that `--parsable2` would give. The layouts of Slurm 21.08 and later differ in that
numbers became objects with `set` and `number`, and states became lists.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replay.duck import connect
from replay.files.lines import Lines, open_text
from replay.files.rows import Key, Rows, UnreadableError

MAX_JOB_BYTES = 256 << 20
_RAW_CHARACTERS = 1000

_TRES = [{"type": "VARCHAR", "count": "DOUBLE"}]
_TOTAL = {"seconds": "DOUBLE", "microseconds": "DOUBLE"}
_STEP = {
    "state": "JSON",
    "time": {"start": "JSON", "total": _TOTAL},
    "tres": {"requested": {"max": _TRES, "total": _TRES}},
}
_JOB = {
    **dict.fromkeys(("job_id", "cluster", "user", "account", "partition", "qos", "name", "nodes"), "VARCHAR"),
    **dict.fromkeys(("priority", "allocation_nodes"), "JSON"),
    "association": {"user": "VARCHAR"},
    "array": {"job_id": "VARCHAR", "task_id": "JSON", "task": "VARCHAR"},
    "het": {"job_id": "VARCHAR", "job_offset": "JSON"},
    "state": {"current": "JSON"},
    "exit_code": {"return_code": "JSON", "signal": {"id": "JSON", "signal_id": "JSON"}},
    "time": {"submission": "JSON", "start": "JSON", "end": "JSON", "total": _TOTAL},
    "required": dict.fromkeys(("CPUs", "memory_per_cpu", "memory_per_node"), "JSON"),
    "tres": {"requested": _TRES, "allocated": _TRES},
    "steps": [_STEP],
}
_MACROS = """
CREATE MACRO number(value) AS
    try_cast(if((value ->> 'set') = 'true', value ->> 'number', value ->> '$') AS BIGINT);
CREATE MACRO amount(tres, name) AS [each.count FOR each IN tres IF each.type = name AND each.count >= 0][1]::BIGINT;
CREATE MACRO listed(tres) AS concat_ws(',', 'cpu=' || amount(tres, 'cpu'), 'mem=' || amount(tres, 'mem'));
CREATE MACRO seconds(total) AS round(total.seconds + total.microseconds / 1e6, 6)::DECIMAL(18, 6);
-- In a list, the flags that end a run come after a base state that does not.
CREATE MACRO state_name(state) AS coalesce(
    nullif(regexp_extract(state::VARCHAR, 'REQUEUED|RESIZING|REVOKED'), ''), state ->> 0, state ->> '$');
"""
_ID = """CASE
    WHEN j.array.job_id <> '0' AND j.array.task <> '' THEN concat(j.array.job_id, '_[', spans(j.array.task), ']')
    WHEN j.array.job_id <> '0' THEN concat(j.array.job_id, '_' || number(j.array.task_id))
    WHEN j.het.job_id <> '0' THEN concat(j.het.job_id, '+' || number(j.het.job_offset))
    ELSE j.job_id END"""
# The database keeps an array's waiting tasks as a hexadecimal mask, and some releases print it as it is.
_SPANS = """
CREATE MACRO spans(tasks) AS if(NOT regexp_full_match(tasks, '0x[0-9A-Fa-f]+'), tasks, array_to_string([
    task FOR task IN range(4 * (length(tasks) - 2))
    IF ('0x' || tasks[-1 - task // 4])::INT >> (task % 4) & 1 = 1], ','))
"""
_OF_JOBS = {
    "JobID": "id",
    "Cluster": "j.cluster",
    "State": "state_name(j.state.current)",
    "Start": "number(j.time.start)",
    "TotalCPU": "seconds(j.time.total)",
    "Submit": "number(j.time.submission)",
    "End": "number(j.time.end)",
    "User": "coalesce(nullif(j.user, ''), j.association.user)",
    "Account": "j.account",
    "Partition": "j.partition",
    "QOS": "j.qos",
    "JobName": "j.name",
    "NodeList": "j.nodes",
    "Priority": "number(j.priority)",
    "ExitCode": """concat(coalesce(number(j.exit_code.return_code), 0), ':',
        coalesce(number(j.exit_code.signal.id), number(j.exit_code.signal.signal_id), 0))""",
    "ReqNodes": "number(j.allocation_nodes)",
    "ReqCPUS": "number(j.required.CPUs)",
    "ReqMem": "coalesce(number(j.required.memory_per_cpu) || 'Mc', number(j.required.memory_per_node) || 'Mn')",
    "ReqTRES": "listed(j.tres.requested)",
    "AllocTRES": "listed(j.tres.allocated)",
}
_OF_STEPS = {
    "JobID": "id || '.' || place",
    "Cluster": "cluster",
    "State": "state_name(step.state)",
    "Start": "number(step.time.start)",
    "TotalCPU": "seconds(step.time.total)",
    # For a step, Slurm's "requested" is what it used.
    "MaxRSS": "amount(step.tres.requested.max, 'mem')",
    "TRESUsageInTot": "'mem=' || amount(step.tres.requested.total, 'mem')",
}


def _selected(cells: dict[str, str]) -> str:
    return ", ".join(f'({sql})::VARCHAR AS "{name}"' for name, sql in cells.items())


# The objects beside the jobs, in `meta`, `errors` and `warnings`, have neither an id nor a state.
_ROWS = f"""
WITH jobs AS MATERIALIZED (
    SELECT object, j, {_ID} AS id FROM parsed WHERE j.job_id IS NOT NULL OR j.state IS NOT NULL)
SELECT object, 0 AS place, {_selected(_OF_JOBS)} FROM jobs
UNION ALL BY NAME
SELECT object, place, {_selected(_OF_STEPS)}
FROM (SELECT object, id, j.cluster, unnest(j.steps) AS step, generate_subscripts(j.steps, 1) AS place FROM jobs)
ORDER BY object, place
"""


@dataclass(frozen=True)
class Document:
    path: Path
    depth: int
    """How many objects lie around a job: 1, or 0 where the jobs have been taken out of the document."""
    sequences: list[list[Key]] = field(default_factory=list)

    @property
    def names(self) -> dict[Key, str]:
        return {(name,): name for name in _OF_JOBS | _OF_STEPS}

    def unlisted(self, name: str) -> list[Key]:
        return []

    def rows(self, keys: Sequence[Key], block_bytes: int, texts: Sequence[Key]) -> Iterator[Rows]:
        with connect() as duck:
            duck.execute(_MACROS + _SPANS)
            for objects in self._objects(4 * block_bytes):
                duck.register("objects", pa.table({"object": pa.arange(0, len(objects.text)), "text": objects.text}))
                shaped = f"try(from_json(text, '{json.dumps(_JOB)}'))"
                duck.execute(f"CREATE OR REPLACE TABLE parsed AS SELECT object, {shaped} AS j FROM objects")
                good = duck.sql("SELECT j IS NOT NULL FROM parsed ORDER BY object").to_arrow_table()[0].combine_chunks()
                broken: list[pa.Table] = []
                objects.sift(good, "the job that begins here is not valid JSON", broken)
                table = duck.sql(_ROWS).to_arrow_table()
                cells = {key: table[self.names[key]].combine_chunks() for key in keys}
                at = table["object"].combine_chunks()
                yield Rows(cells, objects.numbers.take(at), _raw(objects.text, at), tuple(broken))

    def _objects(self, block_bytes: int) -> Iterator[Lines]:
        """Yields the text of the objects at the jobs' depth, with the lines on which they begin."""
        held, depth, line = b"", 0, 1
        with open_text(self.path) as file:
            while block := file.read(max(block_bytes, len(held))):
                data = held + block.encode()
                places, depths, opens = _braces(data, depth)
                starts, ends = places[opens & (depths == self.depth + 1)], places[~opens & (depths == self.depth)] + 1
                feeds = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
                if len(ends):
                    starts = starts[: len(ends)]
                    offsets = np.column_stack([starts, ends]).ravel().astype(np.int32)
                    pieces = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
                    yield Lines(pieces[::2], pa.array(line + np.searchsorted(feeds, starts)))
                done = 0
                if len(outside := np.flatnonzero(depths <= self.depth)):
                    done, depth = int(places[outside[-1]]) + 1, int(depths[outside[-1]])
                held, line = data[done:], line + int(np.searchsorted(feeds, done))
                if len(held) > MAX_JOB_BYTES:
                    raise UnreadableError(f"has a job of over {MAX_JOB_BYTES >> 20} MiB, from line {line}")
        if depth or b"{" in held:
            raise UnreadableError(f"is truncated: what follows line {line} is never closed")


def _braces(data: bytes, depth: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Finds the braces outside strings. Returns their places, the depth after each, and whether it opens."""
    codes = np.frombuffer(data.replace(b"\\\\", b"..").replace(b'\\"', b".."), np.uint8)
    places = np.flatnonzero((codes == ord("{")) | (codes == ord("}")))
    places = places[np.searchsorted(np.flatnonzero(codes == ord('"')), places) % 2 == 0]
    opens = codes[places] == ord("{")
    depths = depth + np.cumsum(np.where(opens, 1, -1))
    if (depths < 0).any():
        raise UnreadableError("is not valid JSON: it closes an object that it never opened")
    return places, depths, opens


def _raw(text: pa.Array, objects: pa.Array) -> Callable[[pa.Array], pa.Array]:
    return lambda rows: pc.utf8_slice_codeunits(text, 0, _RAW_CHARACTERS).take(objects.take(rows))


def open_document(path: Path, head: str) -> Document | None:
    """Returns None for any other file."""
    if re.match(r'\s*\{\s*"(jobs"\s*:\s*\[|(meta|errors|warnings)"\s*:)', head):
        return Document(path, 1)
    if re.match(r"\s*[\[{]", head) and '"job_id"' in head and '"allocation_nodes"' in head:
        return Document(path, 0)
    return None
