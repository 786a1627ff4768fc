"""The cluster that a page is about, and the rest of what its address says."""

from dataclasses import dataclass
from datetime import UTC, datetime

from flask import abort, g, request

from foreshock.console.answers import Answer, ask
from foreshock.console.reader import Row, query
from foreshock.report.subject import Subject, is_simulated
from storage.clusters import LIVE

BEHIND_AFTER_S = 120
LATEST = "infinity"

CLUSTERS = query(
    "clusters",
    """
    SELECT cluster, source, first_at, clock, c.records, r.records AS replay_records
    FROM clusters c LEFT JOIN replay_sizes r USING (cluster)
    ORDER BY cluster LIMIT {rows}
    """,
    rows=1000,
)
PLATFORM = query("platform", "SELECT platform FROM events WHERE cluster = {cluster} AND scope = 'machine' LIMIT 1")


@dataclass(frozen=True)
class Cluster(Subject):
    replay_records: int | None

    @classmethod
    def of(cls, row: Row, simulated: bool = False) -> "Cluster":
        times = row["first_at"], row["clock"]
        return cls(row["cluster"], row["source"], row["records"], 0, *times, simulated, row["replay_records"])

    @property
    def live(self) -> bool:
        return self.source == LIVE

    @property
    def now(self) -> datetime:
        """In a replay, the present is as far as it has come."""
        return datetime.now(UTC) if self.live or not self.clock else self.clock

    @property
    def seen(self) -> datetime:
        """The time up to which its records are stored."""
        return self.clock or self.now

    @property
    def lag_s(self) -> float:
        return max((self.now - self.seen).total_seconds(), 0)

    @property
    def behind(self) -> bool:
        return self.lag_s > BEHIND_AFTER_S

    @property
    def replayed(self) -> float:
        """The share of its replay that is stored."""
        return min(self.records / self.replay_records, 1) if self.replay_records else 0


def every_cluster() -> Answer:
    if "clusters" not in g:
        g.clusters = ask(CLUSTERS)
    return g.clusters


def choose_cluster(name: str | None = None) -> Cluster:
    """Takes the name from the address, unless given. It can be left out while there is only one cluster."""
    rows, name = every_cluster().rows, name or request.args.get("cluster") or None
    chosen = [row for row in rows if name in (None, row["cluster"])]
    if len(chosen) != 1:
        abort(404, f"There is no cluster named “{name}”." if name else "Choose a cluster first.")
    (row,) = chosen
    platforms = [machine["platform"] for machine in ask(PLATFORM, cluster=row["cluster"]).rows]
    g.cluster = Cluster.of(row, is_simulated(row["cluster"], platforms))
    return g.cluster


def argument(name: str) -> str:
    return request.args.get(name) or abort(400, f"This address lacks its “{name}”. It may have been cut short.")


def until() -> str:
    """Returns the time up to which the address asks to see a history. One with no zone is in UTC."""
    if not (given := request.args.get("until")):
        return LATEST
    try:
        time = datetime.fromisoformat(given)
        g.until = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        abort(400, f"“{given}” is not a time such as 2019-05-01T08:00:00Z.")
    return g.until.isoformat()
