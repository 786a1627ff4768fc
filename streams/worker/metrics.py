"""What a worker reports to Prometheus."""

from prometheus_client import Counter, Gauge, Histogram

from storage import tables
from storage.rows import Batch

RECORDS = Counter("foreshock_records", "Records stored.", ["cluster"])
REJECTS = Counter("foreshock_rejects", "Records and frames that could not be used.", ["cluster"])
ALERTS = Counter("foreshock_alert_changes", "Alerts opened, worsened and resolved.", ["cluster", "kind", "change"])
LATENCY = Histogram(
    "foreshock_latency_seconds",
    "From a frame's publication until its results are stored and its alerts sent.",
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300),
)
LAG = Gauge("foreshock_lag_frames", "Frames in this worker's partitions that it has not yet processed.")
LIVE_TASKS = Gauge("foreshock_live_tasks", "Tasks that this worker holds state for.")
PARTITIONS = Gauge("foreshock_partitions", "Partitions that this worker owns.")
CHECKPOINTS = Counter("foreshock_checkpoints", "Checkpoints completed.")
GAPS = Counter("foreshock_gaps", "Times that Kafka had deleted something that was still needed.")


def count_stored(batch: Batch, latency_s: float) -> None:
    cluster = batch.cluster.name if batch.cluster else ""
    stored = {table: rows.num_rows for table, rows in batch.rows.items()}
    RECORDS.labels(cluster).inc(sum(stored.get(table, 0) for table in tables.RECORD_TABLES.values()))
    REJECTS.labels(cluster).inc(stored.get(tables.rejects, 0))
    for event in batch.alerts:
        ALERTS.labels(cluster, event.data.kind, event.data.change).inc()
    LATENCY.observe(max(latency_s, 0))
