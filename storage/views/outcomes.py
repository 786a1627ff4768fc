"""Views of what was predicted and what came of it."""

from records.codes import ENDS, EventType
from records.results import FORECASTS
from storage.views.definition import Column, Select, View, cluster, fields, named
from storage.views.inputs import AFTER_TRACE

START = int(EventType.SCHEDULE)
END = f"({', '.join(str(int(end)) for end in ENDS)})"
FORECAST_FIELDS = [*(field.name for field in FORECASTS), "memory_bound"]

MODEL = Column("model", "m.name", "The name of the model that made the prediction.")
LIFE = [
    Column("started_at", "s.time", "When it started."),
    Column(
        "ended_at",
        f"nullif(e.time, {AFTER_TRACE})",
        "When it ended; null while it runs, or if that was after the trace.",
    ),
    Column(
        "outcome", named("e.type", EventType), "finish, fail, evict, kill or lost; null while no end has been seen."
    ),
    Column("risk_at_start", "s.risk", "The probability of ending in fail or lost, as predicted at the start."),
    Column(
        "before_trace", "coalesce(s.before_trace, false)", "True if it started at an unknown time before the trace."
    ),
    Column(
        "duration",
        f"CASE WHEN s.before_trace IS NOT TRUE THEN nullif(e.time, {AFTER_TRACE}) - s.time END",
        "From start to end; null unless both are in the trace.",
    ),
    Column("reason", "e.reason", "Why it ended, if the source says."),
    Column("exit_code", "e.exit_code", "The exit code, if the source has one."),
    MODEL,
]

ATTEMPTS = View(
    "attempts",
    "One row per run of a task on a machine, if its start was seen.",
    [
        Select(
            [
                cluster("s"),
                *fields("s", ["job", "task", "machine"]),
                *LIFE,
                *fields("s", ["knn_outcome", "owner", "priority", "tier", "scheduling_class", "alloc_set"]),
                *fields(
                    "s", ["cpu_request", "memory_request", "disk_request", "machines", "cpu_limit", "memory_limit"]
                ),
            ],
            # With a plain join, each run of a crash loop would read all of its task's events.
            f"""task_events s
            LEFT JOIN LATERAL (
                SELECT time, type, reason, exit_code FROM task_events
                WHERE (cluster, job, task, run) = (s.cluster, s.job, s.task, s.seq) AND type IN {END} AND time >= s.time
                ORDER BY time LIMIT 1
            ) e ON true
            LEFT JOIN models m ON m.id = s.model_id
            WHERE s.type = {START}""",
        )
    ],
)

_ITS_EVENTS = "SELECT * FROM job_events WHERE (cluster, job) = (j.cluster, j.job)"

JOBS = View(
    "jobs",
    "One row per job. Its times and outcome come from job events, and are null where the source has none.",
    [
        Select(
            [
                cluster("j"),
                *fields("j", ["job"]),
                *LIFE,
                Column("owner", "coalesce(j.owner, f.owner)", "The user or namespace that the job belongs to."),
                *fields("f", ["job_name", "program", "priority", "tier", "scheduling_class", "alloc_set"]),
            ],
            # The producer lists a job before its first record is stored, hence the test of progress.
            f"""jobs j
            JOIN clusters c ON c.name = j.cluster
            JOIN progress p ON p.cluster = j.cluster AND p.partition = j.family % c.partitions AND j.seq < p.through
            LEFT JOIN LATERAL ({_ITS_EVENTS} ORDER BY time, seq LIMIT 1) f ON true
            LEFT JOIN LATERAL ({_ITS_EVENTS} AND type = {START} ORDER BY time, seq LIMIT 1) s ON true
            LEFT JOIN LATERAL ({_ITS_EVENTS} AND (type = {START} OR type IN {END})
                ORDER BY time DESC, seq DESC LIMIT 1) e ON e.type <> {START}
            LEFT JOIN models m ON m.id = s.model_id""",
        )
    ],
)


def _predictions(kind: str, table: str, condition: str = "") -> Select:
    columns = [
        cluster("p"),
        *fields("p", ["job", "task", "time_us"]),
        Column("kind", f"'{kind}'::text", "What prompted it: start, window, or siblings (when they failed)."),
        *fields("p", ["risk", "knn_outcome"]),
        *fields("p" if table == "usage" else None, FORECAST_FIELDS),
        # A subquery rather than a join keeps each branch of the union open to the reader's own conditions.
        Column(MODEL.name, "(SELECT name FROM models WHERE id = p.model_id)", MODEL.meaning),
    ]
    return Select(columns, f"{table} p WHERE p.model_id IS NOT NULL {condition}")


PREDICTIONS = View(
    "predictions",
    "One row per task start and usage window, and per running task that was scored again when its siblings failed.",
    [
        _predictions("window", "usage"),
        _predictions("start", "task_events", f"AND p.type = {START}"),
        _predictions("siblings", "rescores"),
    ],
)

RISKIEST_COUNT = 100

RISKIEST_TASKS = View(
    "riskiest_tasks",
    f"The {RISKIEST_COUNT} running tasks of each cluster whose latest risk is highest, as of seconds ago.",
    [
        Select(
            [cluster("r"), *fields("r", ["job", "task", "time_us", "risk"])],
            f"""(SELECT *, row_number() OVER (PARTITION BY cluster ORDER BY risk DESC, tie) AS place FROM riskiest) r
            WHERE r.place <= {RISKIEST_COUNT}""",
        )
    ],
)

KILLER_TASKS = View(
    "killer_tasks",
    "One row per task that was recognised as crash-looping.",
    [
        Select(
            [
                cluster("k"),
                *fields("k", ["job", "task"]),
                Column("flagged_at", "min(k.time)", "When it was first flagged."),
                Column("failures", "(array_agg(k.failures ORDER BY k.time))[1]", "How often it had failed by then."),
            ],
            "killers k GROUP BY k.cluster, k.job, k.task",
        )
    ],
)

ALERTS = View(
    "alerts",
    "One row per alert, as it stands now.",
    [
        Select(
            [
                cluster("a"),
                Column("id", "a.id", "The alert's id, as in its messages."),
                Column("kind", "a.kind", "The kind of alert, which is also the end of its topic's name."),
                Column("job", "a.job", "The job that it is about; null if it is about several."),
                Column("opened_at", "a.opened_at", "When it opened."),
                Column("resolved_at", "a.resolved_at", "When it resolved; null while it is open."),
                Column("tasks", "a.tasks", "How many tasks are affected."),
                Column("summary", "a.summary", "What is wrong and why, in words."),
                Column("evidence", "a.evidence", "The figures behind the summary."),
                Column("severity", "a.severity", "warning or critical."),
                Column("subject", "a.subject", "job/ID, owner/NAME, machine/ID or cluster/NAME."),
                *fields("a", ["owner"]),
                Column("changed_at", "a.changed_at", "When it last opened, grew worse or resolved."),
                Column("machine", "substring(a.subject FROM '^machine/(.*)')", "The machine, if that is the subject."),
                Column("labels", "a.labels", "Its job's labels when it opened, or those that an owner's jobs shared."),
            ],
            "alerts a",
        )
    ],
)

VIEWS = [ATTEMPTS, JOBS, PREDICTIONS, RISKIEST_TASKS, KILLER_TASKS, ALERTS]
