"""What intake reports to Prometheus."""

from prometheus_client import Counter, Gauge

RECORDS = Counter("foreshock_intake_records", "Records passed on, late ones included.", ["cluster"])
LATE = Counter("foreshock_intake_late", "Records that came after the allowance for lateness.", ["cluster"])
REPEATS = Counter("foreshock_intake_repeats", "Records dropped because they had come before.", ["cluster"])
REJECTS = Counter("foreshock_intake_rejects", "Messages that could not be used.", ["cluster"])
LAG = Gauge("foreshock_intake_lag_records", "Messages in the topic that have not been read.")
HELD = Gauge("foreshock_intake_held_records", "Records that wait for earlier ones.")
UNSTORED = Gauge("foreshock_intake_unstored_records", "Records passed on that workers have not yet stored.")
ACTIVE = Gauge("foreshock_intake_active", "1 if this intake is at work, 0 if it stands by.")
