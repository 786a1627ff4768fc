"""What the Slurm tests share: a random workload, and reading a file into plain rows."""

import random

import pyarrow as pa

from records.codes import EventType, Kind
from records.schema import SECOND_US
from replay.trace import Stated, open_trace, read
from tests.slurm.stand_in import run

START_S = 1_700_000_000


def workload(seed, jobs, span_s):
    """Plain jobs, arrays that run one task at a time, requeues, and jobs that wait for others or never start."""
    draw, runs = random.Random(seed), []
    for job in range(100, 100 + jobs):
        submit = START_S + draw.randrange(span_s)
        who = {"user": draw.choice(["ana", "bo"]), "name": draw.choice(["sim", "fit", "a|b", f"once{job}"])}
        shape, start = draw.choice(["plain", "plain", "array", "requeued", "dependent", "cancelled"]), submit
        for task in range(4) if shape == "array" else [None]:
            start += draw.choice([0, 1, 700])
            end, state = start + draw.choice([0, 5, 900, 2000]), draw.choice(["COMPLETED", "FAILED", "TIMEOUT"])
            if shape == "requeued":
                runs.append(run(job, submit, start, end + 1, "NODE_FAIL", **who))
                runs.append(run(job, end + 1, end + 200, end + 900, state, eligible=end + 120, **who))
            elif shape == "cancelled":
                runs.append(run(job, submit, None, end, "CANCELLED by 7", **who))
            else:
                eligible = submit if shape == "plain" or task == 0 else start
                runs.append(run(job, submit, start, end, state, task=task, eligible=eligible, **who))
            start = end
    return runs


def table(folder, text, timezone=None, name="sacct.txt"):
    (folder / name).write_text(text)
    with read(open_trace(folder / name, stated=Stated(timezone=timezone))) as ordered:
        return pa.concat_tables(ordered.batches())


def records(folder, text, **options):
    """Returns each record's known fields, with its codes named and its time in seconds."""
    found = []
    for row in table(folder, text, **options).to_pylist():
        row |= {"kind": Kind(row["kind"]).name.lower(), "time": row.pop("time_us") // SECOND_US}
        row["type"] = None if row.get("type") is None else EventType(row["type"]).name.lower()
        found.append({name: value for name, value in row.items() if value is not None})
    return found


def pick(found, kind, *fields, **having):
    chosen = [row for row in found if row["kind"] == kind and having.items() <= row.items()]
    return [tuple(row.get(field) for field in fields) for row in chosen]
