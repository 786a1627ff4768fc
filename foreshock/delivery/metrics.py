"""What delivery reports to Prometheus, for each receiver."""

from prometheus_client import Counter, Gauge

DELIVERED = Counter("foreshock_notify_delivered", "Messages that the receiver has taken.", ["receiver"])
FAILURES = Counter("foreshock_notify_failures", "Requests that failed, and are tried again.", ["receiver"])
REFUSED = Counter("foreshock_notify_refused", "Messages that the receiver refused for good.", ["receiver"])
WAITING = Gauge("foreshock_notify_waiting_messages", "Messages that the receiver has yet to take.", ["receiver"])
ACTIVE = Gauge("foreshock_notify_active", "1 if this process serves the receiver, 0 if it stands by.", ["receiver"])
