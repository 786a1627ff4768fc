"""What a collector tells Prometheus."""

from prometheus_client import Counter, Gauge

RECORDS = Counter("foreshock_collector_records", "Records published.")
ERRORS = Counter("foreshock_collector_errors", "Requests to the cluster that failed.")
HEARTBEAT = Gauge("foreshock_collector_heartbeat_seconds", "The Unix time up to which all has been collected.")
