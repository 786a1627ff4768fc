"""How a job's tasks stand now. However many there are, only those that are shown are read."""

import json
from collections.abc import Sequence

from foreshock.console.reader import query

ITS = "cluster = {cluster} AND job = {job} AND task = t.task"
LISTED = "jsonb_array_elements_text({tasks}::jsonb) WITH ORDINALITY t (task, place)"
OF_JOB = "cluster = {cluster} AND job = {job}"


def _walk(name: str, source: str) -> str:
    """Stepping from each id to the next reads one row a task, where DISTINCT would read all of a job's records."""
    return f"""{name}_walk (task) AS (
        SELECT {{after}}::text COLLATE "C"
        UNION ALL
        SELECT (SELECT task FROM {source} AND task > w.task ORDER BY task LIMIT 1)
        FROM {name}_walk w WHERE w.task IS NOT NULL
    ), {name} AS (SELECT task FROM {name}_walk WHERE task > {{after}} LIMIT {{rows}})"""


_WALKS = f"""WITH RECURSIVE {_walk("in_events", f"events WHERE {OF_JOB} AND scope = 'task'")},
    {_walk("in_usage", f"usage WHERE {OF_JOB}")}"""


def _states_of(tasks: str) -> str:
    """Returns a SELECT of how each task stands. `tasks` is a table `t` with the column `task`."""
    return f"""SELECT t.task, a.outcome, a.reason, a.exit_code, a.machine, a.started_at, a.ended_at, a.before_trace,
        (SELECT count(*) FROM events WHERE {ITS}
            AND scope = 'task' AND type IN ('fail', 'lost')) AS failures,
        (SELECT risk FROM predictions WHERE {ITS} AND risk IS NOT NULL
            AND time >= greatest(a.started_at, (
                SELECT time FROM usage WHERE {ITS} ORDER BY time DESC LIMIT 1 OFFSET 1), '-infinity')
            ORDER BY time DESC LIMIT 1) AS risk
    FROM {tasks}
    LEFT JOIN LATERAL (
        SELECT * FROM attempts WHERE {ITS}
        ORDER BY started_at DESC, ended_at DESC LIMIT 1
    ) a ON true"""


STATES = query("task-states", f"\n    {_states_of(LISTED)}\n    ORDER BY t.place LIMIT {{rows}}")
NOTABLE_TASKS = query(
    "notable-tasks",
    f"""
    {_WALKS}, named (task, place) AS (
        (SELECT jsonb_array_elements_text(evidence -> 'sample_tasks'), CASE WHEN resolved_at IS NULL THEN 1 ELSE 4 END
            FROM alerts WHERE {OF_JOB} ORDER BY resolved_at DESC LIMIT {{rows}})
        UNION ALL SELECT task, 2 FROM riskiest_jobs WHERE {OF_JOB}
        UNION ALL (SELECT task, 3 FROM riskiest_tasks WHERE {OF_JOB} ORDER BY risk DESC, task LIMIT {{rows}})
        UNION ALL (SELECT task, 5 FROM killer_tasks WHERE {OF_JOB} ORDER BY task LIMIT {{rows}})
        UNION ALL SELECT task, 6 FROM in_events
        UNION ALL SELECT task, 6 FROM in_usage WHERE (SELECT count(*) FROM in_events) < {{rows}}
    ), chosen AS (SELECT task, min(place) AS place FROM named GROUP BY task ORDER BY 2, 1 LIMIT {{rows}})
    {_states_of("chosen t")}
    ORDER BY t.place, risk DESC NULLS LAST, failures DESC, t.task
    """,
    rows=10,
)
TASKS = query(
    "tasks",
    f"""
    {_WALKS},
    next AS (SELECT task FROM in_events UNION SELECT task FROM in_usage ORDER BY task LIMIT {{rows}})
    {_states_of("next t")}
    ORDER BY t.task
    """,
)


def listed(tasks: Sequence[str]) -> str:
    return json.dumps(list(tasks), ensure_ascii=False)
