"""The clusters and models that frames refer to, read from the database and remembered."""

import logging
from collections.abc import Callable
from functools import lru_cache

from models.file import Model
from storage import clusters, learning
from storage.clusters import Cluster
from storage.database import Database

log = logging.getLogger(__name__)

MODELS_IN_MEMORY = 32


class Catalog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._clusters: dict[int, Cluster] = {}
        self._cpi_settled: set[int] = set()
        self.model = lru_cache(MODELS_IN_MEMORY)(self._load_model)

    def refresh(self) -> dict[int, Cluster]:
        """Returns the clusters that exist now, by id."""
        self._clusters = found = {cluster.id: cluster for cluster in clusters.every(self._database)}
        return found

    def cluster(self, cluster_id: int) -> Cluster | None:
        """None if the cluster has been dropped."""
        return self._clusters.get(cluster_id) or self.refresh().get(cluster_id)

    def settle_cpi(self, cluster: Cluster, reports_cpi: Callable[[], bool | None]) -> None:
        """Asks until it is known whether the cluster reports CPI, and says so once if it does not."""
        if cluster.id in self._cpi_settled or (reported := reports_cpi()) is None:
            return
        self._cpi_settled.add(cluster.id)
        if not reported:
            log.info("%s reports usage but no CPI so far. Without CPI there are no interference alerts.", cluster.name)

    def _load_model(self, model_id: int) -> Model | None:
        file = learning.model_file(self._database, model_id)
        return Model.from_bytes(file) if file else None
