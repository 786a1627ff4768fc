"""Finds jobs, tasks and machines. What is typed is only ever text: it has no wildcards."""

from flask import Blueprint, render_template, request

from foreshock.console.answers import ask
from foreshock.console.cluster import choose_cluster
from foreshock.console.reader import query

pages = Blueprint("search", __name__)

LONGEST_SEARCH = 1000

JOBS = query(
    "found-jobs",
    """
    WITH found AS (
        SELECT job FROM job_owners WHERE cluster = {cluster}
            AND (strpos(lower(job), lower({q}::text COLLATE "C")) > 0 OR owner = {q})
        UNION
        SELECT job FROM events WHERE cluster = {cluster} AND scope = 'job'
            AND (strpos(lower(job_name), lower({q}::text COLLATE "C")) > 0 OR owner = {q})
    )
    SELECT j.job, job_name, owner, started_at, before_trace, outcome, reason, exit_code
    FROM (SELECT job FROM found ORDER BY job <> {q}, job DESC LIMIT {rows}) f,
        LATERAL (SELECT * FROM jobs WHERE cluster = {cluster} AND job = f.job LIMIT 1) j
    ORDER BY j.job <> {q}, j.job DESC
    """,
    slow=True,
)
# Tasks are indexed by their job, so each job is asked for its first task that begins with the text.
TASKS = query(
    "found-tasks",
    """
    SELECT job, task, owner
    FROM (
        SELECT job, owner, substr({q}, length(job) + 2) AS wanted FROM job_owners
        WHERE cluster = {cluster} AND (starts_with({q}, job || '/') OR starts_with({q}, job || ' '))
        UNION ALL
        SELECT job, owner, {q} FROM job_owners WHERE cluster = {cluster}
    ) j, LATERAL (
        SELECT task FROM events WHERE cluster = {cluster} AND scope = 'task' AND job = j.job AND task >= j.wanted
        ORDER BY task LIMIT 1
    ) t
    WHERE starts_with(task, wanted) LIMIT {rows}
    """,
    slow=True,
)
MACHINES = query(
    "found-machines",
    """
    SELECT machine, max(platform) AS platform
    FROM (
        SELECT machine, platform FROM machines WHERE cluster = {cluster}
        UNION ALL SELECT machine, NULL FROM machine_failures WHERE cluster = {cluster}
        UNION ALL (SELECT machine, platform FROM machine_windows WHERE cluster = {cluster} AND machine = {q} LIMIT 1)
        UNION ALL (SELECT machine, NULL FROM machine_usage WHERE cluster = {cluster} AND machine = {q} LIMIT 1)
    ) known
    WHERE strpos(lower(machine), lower({q}::text COLLATE "C")) > 0
    GROUP BY machine ORDER BY machine <> {q}, machine LIMIT {rows}
    """,
    slow=True,
)


@pages.get("/search")
def search() -> str:
    cluster, text = choose_cluster(), request.args.get("q", "").strip()[:LONGEST_SEARCH]
    queries = {"jobs": JOBS, "machines": MACHINES, "tasks": TASKS} if text else {}
    found = {name: ask(asked, cluster=cluster.name, q=text) for name, asked in queries.items()}
    exact = [name for name, answer in found.items() if answer.first and answer.first[name[:-1]] == text]
    return render_template("search.html", text=text, found={name: found[name] for name in (*exact, *found)})
