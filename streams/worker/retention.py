"""Deletes days past the retention, if the user has set one, and examples that no refit will read."""

import asyncio
import logging

from models.learning import EXAMPLE_LIMITS
from records.schema import DAY_US, to_datetime
from storage import clusters, learning, partitioning
from storage.database import Database
from streams.worker.agent import Agent

log = logging.getLogger(__name__)

EVERY_S = 5
PRUNE_EVERY_US = DAY_US
"""Refits prune too, but a cluster that does not learn has none."""


async def retain(agent: Agent, days: int | None) -> None:
    """Never returns. Its regular query also lets readiness, and `foreshock run`, see that this worker is connected."""
    kept_from: dict[int, int] = {}
    pruned_us: dict[int, int] = {}
    while True:
        clocks_us = await asyncio.to_thread(clusters.clocks, agent.database)
        for cluster, clock_us in clocks_us.items() if 0 in agent.lanes else ():
            if days and (first_day := clock_us // DAY_US - days) > kept_from.get(cluster.id, 0):
                await asyncio.to_thread(_drop, agent.database, cluster, first_day)
                kept_from[cluster.id] = first_day
            if clock_us - pruned_us.setdefault(cluster.id, cluster.first_us or clock_us) > PRUNE_EVERY_US:
                await asyncio.to_thread(learning.prune, agent.database, cluster, EXAMPLE_LIMITS, clock_us)
                pruned_us[cluster.id] = clock_us
        await asyncio.sleep(EVERY_S)


def _drop(database: Database, cluster: clusters.Cluster, first_day: int) -> None:
    before = to_datetime(first_day * DAY_US).date()
    if partitioning.drop_days(database, cluster.id, before):
        log.info("Deleted the days of %s before %s.", cluster.name, before)
