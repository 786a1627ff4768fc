"""Times commands and documented queries at one size and at ten times that: python -m bench.commands --help"""

import re
import shlex
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import duckdb
import psycopg
import typer

from bench import rig
from tests.sites import FORESHOCK, Site

ROOT = Path(__file__).parents[1]
CLUSTER = "simulated"
COMMANDS = (
    "--help",
    "simulate trace --tasks {tasks} --hours {hours}",
    f"run trace --cluster {CLUSTER}",
    "sql 'select * from clusters'",
    "sql 'select * from attempts' --format csv",
    "report",
    "export attempts --out attempts.parquet",
    "export events --out events.csv.gz",
    "export predictions --out predictions.parquet",
    "export features --out features.parquet",
    "evaluate trace",
    "train trace --out model.npz",
    "whatif",
    "alerts",
    "models",
    "schema",
    "db migrate",
)
LAST_COMMAND = f"db drop {CLUSTER}"
TIMEOUT_S = 1200

ONE_JOB = """
    create table runs as
    with tasks as (select task, case when task % 1000 = 0 then 12 else (task % 20 = 0)::int end as failures
        from range($tasks) numbers(task))
    select task, (task + attempt) % ($tasks // 20 + 1) + 1 as machine, attempt < failures as fails,
        601_000_000 + task * 60_000_000 // $tasks + attempt * (70 + task % 11) * 1_000_000 as start_us,
        if(fails, start_us + (69 + task % 11) * 1_000_000, 3_600_000_000 + task) as end_us
    from tasks, lateral (select unnest(range(failures + 1)) as attempt)"""
GOOGLE_2011 = {
    "job_events": """select time_us, null, 1, type, 'ana', 1, 'name', 'program'
        from (values (600_000_000, 0), (600_500_000, 1), (3_700_000_000, 4)) events(time_us, type)""",
    "task_events": """select time_us, null, 1, task, if(type = 0, null, machine), type,
            'ana', 1, 2, 0.02, 0.02, 0.001, 0
        from runs, lateral (values (start_us - 1000, 0), (start_us, 1), (end_us, if(fails, 3, 4))) events(time_us, type)
        order by time_us""",
    "task_usage": """select greatest(start_us, from_us), least(end_us, from_us + 300_000_000) as until_us,
            1, task, machine,
            0.01 + hash(task, from_us) % 100 / 1e4, 0.01 + hash(from_us, task) % 100 / 1e5, 0.02, 0, 0.001, 0.012, 0, 0,
            0.03, 0, 1.5, 0.004, 0, 0, 0.01
        from runs, range(600_000_000, 3_600_000_000, 300_000_000) windows(from_us)
        where from_us < end_us and from_us + 300_000_000 > start_us order by until_us""",
}


class Timing(NamedTuple):
    wall_s: float
    beside: str
    """A command's CPU seconds, or a query's rows."""
    error: str = ""


def command(site: Site, folder: Path, line: str) -> Timing:
    arguments, errors = shlex.split(line), []

    def call() -> None:
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        try:
            subprocess.run(
                [*FORESHOCK, *arguments], cwd=folder, env=site.environment(), timeout=TIMEOUT_S, check=True, **pipes
            )
        except subprocess.SubprocessError as error:
            errors.append(f"{error}\n{(error.stderr or '')[-1000:]}")

    wall_s, cpu_s = rig.timed(call)
    print(f"{wall_s:6.1f} s  {line}", flush=True)
    return Timing(wall_s, f"{cpu_s:.1f}", *errors)


def queries(site: Site) -> Iterator[tuple[str, Timing]]:
    """Each is aimed at our cluster and, if it names a task, at one of ours. The quicker of two runs counts."""
    job, task = site.rows("select job, task from foreshock_data.usage group by 1, 2 order by count(*) desc limit 1")[0]
    with psycopg.connect(
        site.database_url, autocommit=True, options=f"-c statement_timeout={TIMEOUT_S}s"
    ) as connection:
        for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))):
            for number, query in enumerate(re.findall(r"```sql\n(.*?)```", page.read_text(), re.DOTALL), 1):
                for name, value in {"cluster": CLUSTER, "job": job, "task": task}.items():
                    query = re.sub(rf"\b{name} = '[^']*'", f"{name} = '{value}'", query)
                views = dict.fromkeys(re.findall(r"\b(?:from|join)\s+(\w+)", query.lower()))
                yield f"{page.name} {number}: {', '.join(views)}"[:60], min(_ask(connection, query) for _ in range(2))


def _ask(connection: psycopg.Connection, query: str) -> Timing:
    began_s = time.perf_counter()
    try:
        rows = connection.execute(query).rowcount
    except psycopg.Error as error:
        return Timing(time.perf_counter() - began_s, "-", str(error))
    return Timing(time.perf_counter() - began_s, f"{rows:,}")


def write_one_job(folder: Path, tasks: int) -> None:
    """Writes 50 minutes of one job, in Google's 2011 format. One task in 20 fails once, and one in 1,000 often."""
    folder.mkdir()
    connection = duckdb.connect()
    connection.execute(ONE_JOB, {"tasks": tasks})
    for table, query in GOOGLE_2011.items():
        (folder / table).mkdir()
        connection.sql(query).to_csv(str(folder / table / "part-00000-of-00001.csv"), header=False)


def one_job(site: Site, tasks: int) -> Timing:
    trace = rig.cached(f"one-job-{tasks}", lambda folder: write_one_job(folder, tasks))
    timing = command(site, trace.parent, f"run {trace.name}")
    if timing.error:
        return timing
    outcomes = dict(site.rows("select outcome, count(risk_at_start) from attempts group by 1"))
    alerts = dict(site.rows("select kind, count(*) from alerts group by 1"))
    print(f"          {site.stored(trace.name):,} records; scored attempts: {outcomes}; alerts: {alerts}")
    return timing if outcomes.get("finish") == tasks else timing._replace(error="not every task was seen to finish")


def main(
    tasks: Annotated[int, typer.Option(help="Live tasks of the smaller simulated cluster, or 0 for none.")] = 2000,
    hours: Annotated[float, typer.Option(help="The length of both.")] = 12,
    job_tasks: Annotated[int, typer.Option(help="Tasks of the one large job, or 0 for none.")] = 100_000,
) -> None:
    """Time each command and each query in the docs, with the services running, and then one very large job."""
    of_commands: dict[str, list[Timing]] = {}
    of_queries: dict[str, list[Timing]] = {}
    with rig.scratch_sites() as new_site:
        new_site().run("run", rig.warm_up_trace())  # fills the caches of compiled code
        for size in (tasks, 10 * tasks) if tasks else ():
            site = new_site()
            (folder := site.home / site.prefix).mkdir()
            for line in (*COMMANDS, LAST_COMMAND):
                if line == LAST_COMMAND:
                    print(f"          {site.stored(CLUSTER):,} records")
                    for name, timing in queries(site):
                        of_queries.setdefault(name, []).append(timing)
                timing = command(site, folder, line.format(tasks=size, hours=hours))
                of_commands.setdefault(re.sub(r" --\w+ \{\w+}", "", line), []).append(timing)
        if job_tasks:
            timings = [one_job(new_site(), size) for size in (job_tasks // 10, job_tasks)]
            of_commands[f"run, one job of {job_tasks // 10:,} tasks"] = timings
    _print("Command", "CPU s", of_commands)
    if of_queries:
        _print("Query", "Rows", of_queries)
    print(f"CPU is that of the command's own processes, without Kafka and PostgreSQL. {rig.load()}")
    if errors := [f"{name}: {t.error}" for name, both in (of_commands | of_queries).items() for t in both if t.error]:
        raise SystemExit("\n".join(errors))


def _print(title: str, beside: str, timings: dict[str, list[Timing]]) -> None:
    rows = []
    for name, both in timings.items():
        walls = ["FAILED" if timing.error else f"{timing.wall_s:.3f}" for timing in both]
        rows.append([name, *walls, f"{both[1].wall_s / both[0].wall_s:.1f}x", *(timing.beside for timing in both)])
    rig.print_table([title, "Wall s", "At 10x", "Ratio", beside, "At 10x"], rows)


if __name__ == "__main__":
    rig.run(main)
