"""Views of Foreshock itself: its clusters, its models, and input that it has lost."""

from storage.views.definition import Column, Select, View, cluster


def _timestamp(microseconds: str) -> str:
    return f"'epoch'::timestamptz + nullif({microseconds}, 0) * interval '1 microsecond'"


def _on_all(mark: str) -> str:
    """A partition that has stored nothing yet has no row."""
    return f"CASE WHEN count(p.*) >= c.partitions THEN min(p.{mark}) ELSE 0 END"


CLUSTERS = View(
    "clusters",
    "One row per cluster, with how far its stream has been stored.",
    [
        Select(
            [
                Column("cluster", "c.name", "The cluster's name."),
                Column("source", "c.source", "The format of its trace, or live."),
                Column("timezone", "c.timezone", "Where its machines are."),
                Column("first_at", _timestamp("c.first_us"), "The event time at which its stream began."),
                Column("clock", _timestamp(_on_all("clock_us")), "The event time up to which all is stored."),
                Column("records", _on_all("through"), "How many records are stored, rejects included."),
                Column(
                    "live_tasks", "coalesce(sum(p.live_tasks), 0)::bigint", "How many tasks the workers hold state for."
                ),
            ],
            "clusters c LEFT JOIN progress p ON p.cluster = c.name GROUP BY c.name",
        )
    ],
)

MODEL_HISTORY = View(
    "model_history",
    "One row per decision on which model scores a cluster.",
    [
        Select(
            [
                cluster("d"),
                Column("time", _timestamp("d.from_us"), "The event time from which it holds; null for the beginning."),
                Column("model", "m.name", "The model that scores from then on; null if predictions are off."),
                Column("cause", "d.cause", "given, promoted (a refit won), kept (it lost), or pinned."),
                Column("report", "d.report", "How the refit and the model in use did on later data."),
            ],
            "decisions d LEFT JOIN models m ON m.id = d.model_id",
        )
    ],
)

GAPS = View(
    "gaps",
    "One row per stretch of a topic that Kafka deleted while it was still needed. It should be empty.",
    [
        Select(
            [
                Column("cluster", "NULL::text", "Always null: a topic is shared by all clusters."),
                Column("topic", "g.topic", "The topic."),
                Column("partition", "g.partition", "Its partition."),
                Column("from_offset", "g.from_offset", "The first offset that is missing."),
                Column("until_offset", "g.until_offset", "The offset after the last one known to be missing."),
                Column("found_at", "g.found_at", "When the loss was found, by the wall clock."),
                Column("consequence", "g.consequence", "What was lost."),
            ],
            "gaps g",
        )
    ],
)

INTAKE = View(
    "intake_counts",
    "One row per live cluster, with what intake has made of its messages.",
    [
        Select(
            [
                Column("cluster", "c.name", "The cluster's name."),
                Column("records", "s.next_seq - s.rejects", "Records passed on, late ones included."),
                Column("late", "s.late", "Records that came after the allowance for lateness."),
                Column("repeats", "s.repeats", "Records dropped because they had come before."),
                Column("rejects", "s.rejects", "Messages that could not be used."),
            ],
            "intake_streams s JOIN clusters c ON c.id = s.cluster_id",
        )
    ],
)

VIEWS = [CLUSTERS, INTAKE, MODEL_HISTORY, GAPS]
