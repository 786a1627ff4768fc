"""The terminal as a receiver that remembers nothing: it gets what is open, and then each change."""

from foreshock.delivery.feed import Feed
from foreshock.subscriber import worded


def print_alerts(feed: Feed, cluster: str) -> None:
    """Prints what has come for the cluster, waiting half a second if that is nothing."""
    feed.turn(0.5)
    for page in feed.triage.next_pages(feed.triage.waiting):
        if page.event.data.cluster == cluster:
            print(worded(page.event), flush=True)
    feed.triage.delivered(feed.triage.waiting)
