"""A stand-in for sacct and sstat. It answers from scripted runs as Slurm 22.05 would, at a chosen moment.

As a program it takes a file that holds the runs, the command's name, and the command's arguments.
"""

import calendar
import json
import sys
import time


def run(job, submit, start, end, state="COMPLETED", *, task=None, eligible=None, user="ana", name="sim", **fields):
    """Times are Unix seconds. `start` is None for a run that never started. `fields` are further columns."""
    times = {"submit": submit, "eligible": submit if eligible is None else eligible, "start": start, "end": end}
    return {"job": job, "task": task, **times, "state": state, "User": user, "JobName": name, "fields": fields}


def rows_at(runs, now, during=(0, 2**40), jobs=None, steps=True):
    """Returns sacct's rows for a span of time, as of `now`. The tasks of an array that wait are one row."""
    rows, waiting = [], {}
    for each in runs:
        started, ended = (each[name] is not None and each[name] <= now for name in ("start", "end"))
        shown = each["job"] in jobs if jobs else each["eligible"] <= min(now, during[1])
        if each["submit"] > now or not shown or (ended and each["end"] < during[0]):
            continue
        job_id = each["job"] if each["task"] is None else f"{each['job']}_{each['task']}"
        row = {
            **{"JobID": job_id, "JobIDRaw": each["job"], "User": each["User"], "JobName": each["JobName"]},
            **{"Account": "physics", "Partition": "main", "ReqCPUS": 2, "ReqTRES": "cpu=2,mem=1000M"},
            "State": each["state"] if ended else "RUNNING" if started else "PENDING",
            "ExitCode": "1:0" if ended and each["state"] == "FAILED" else "0:0",
            "Submit": each["submit"],
            "Start": each["start"] if started else "Unknown",
            "End": each["end"] if ended else "Unknown",
            "NodeList": "n[1-2]" if started else "None assigned",
            **each["fields"],
        }
        if row["State"] == "PENDING" and each["task"] is not None:
            waiting.setdefault((each["job"], each["submit"]), (row, []))[1].append(str(each["task"]))
            continue
        rows.append(row)
        if started and steps:
            used = {"TotalCPU": each["end"] - each["start"], "MaxRSS": "500M"} if ended else {}
            rows.append({**row, **used, "JobID": f"{job_id}.batch", "User": "", "JobName": "batch"})
    return rows + [row | {"JobID": f"{job}_[{','.join(tasks)}]"} for (job, _), (row, tasks) in waiting.items()]


def parsable(rows, columns=None, separator="|"):
    columns = columns or list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, *([str(row.get(name, "")) for name in columns] for row in rows)]
    return "".join(separator.join(line) + "\n" for line in lines)


def _sacct(world, options):
    if "--format" in options:
        span = [
            calendar.timegm(time.strptime(options[name], "%Y-%m-%dT%H:%M:%S")) for name in ("--starttime", "--endtime")
        ]
        jobs = [int(job) for job in options["--jobs"].split(",")] if "--jobs" in options else None
        rows = rows_at(world["runs"], world["known"], span, jobs, steps="--allocations" not in options)
        sys.stdout.write(parsable(rows, options["--format"].split(","), options["--delimiter"]))


def _sstat(world, options):
    for each in world["runs"]:
        if str(each["job"]) not in options["--jobs"].split(","):
            continue
        if each["User"] in world["private"]:
            print("sstat: error: problem getting step_layout: Invalid user id", file=sys.stderr)
        else:
            age_s = world["known"] - each["start"]
            print(f"{each['job']}.batch|cpu={age_s},energy=0,mem={world['rss']},vmem=1")


if __name__ == "__main__":
    path, program, *arguments = sys.argv[1:]
    with open(path) as file, open(f"{path}.calls", "a") as calls:  # noqa: PTH123 - pathlib is slow to import
        world = json.load(file)
        print(json.dumps([program, *arguments]), file=calls)
    if world["complaint"]:
        sys.exit(world["complaint"])
    {"sacct": _sacct, "sstat": _sstat}[program](world, dict(argument.partition("=")[::2] for argument in arguments))
