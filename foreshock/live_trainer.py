"""Chooses the models of live clusters. Refits run in a process of their own, so input never waits for one."""

import json
import logging
import os
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from subprocess import Popen
from tempfile import TemporaryFile
from typing import IO

from foreshock import settings
from foreshock.connections import open_database
from foreshock.services.child import child_process
from foreshock.services.openmp import load_openmp
from foreshock.trainer import Trainer
from models.file import Model
from storage import clusters
from storage.clusters import Cluster
from storage.database import Database
from storage.learning import Decision

log = logging.getLogger(__name__)

LOOK_EVERY_S = 1
RETRY_AFTER_S = 600


@dataclass
class _Choice:
    trainer: Trainer
    model_id: int | None = None
    fitted: Decision | None = None
    look_s: float = 0
    retry_s: float = 0


@dataclass(frozen=True)
class _Refit:
    cluster: Cluster
    process: Popen
    output: IO[str]


class LiveTrainer(ExitStack):
    """One refit runs at a time, for all clusters. Leaving the block ends it; it is simply due again after a restart."""

    def __init__(self, database: Database, model: Model | None, predict: bool, learn: bool) -> None:
        super().__init__()
        self._database, self._model, self._predict, self._learn = database, model, predict, learn
        self._choices: dict[int, _Choice] = {}
        self._refit: _Refit | None = None

    def choose(self, cluster: Cluster, first_us: int, clock_us: int) -> int | None:
        """Returns the model for the cluster's next records. A pin or a finished refit shows within a second."""
        if cluster.id not in self._choices:
            trainer = Trainer(self._database, cluster, first_us, self._learn)
            trainer.give(self._model, self._predict, clock_us)
            self._choices[cluster.id] = _Choice(trainer)
        choice = self._choices[cluster.id]
        if time.monotonic() >= choice.look_s:
            choice.look_s = time.monotonic() + LOOK_EVERY_S
            if self._refit and self._refit.process.poll() is not None:
                self._collect(self._refit)
            choice.model_id, choice.fitted = choice.trainer.current_live(clock_us, choice.fitted), None
            if not self._refit and time.monotonic() >= choice.retry_s and (boundary_us := choice.trainer.due(clock_us)):
                self._begin(cluster, boundary_us)
        return choice.model_id

    def _begin(self, cluster: Cluster, boundary_us: int) -> None:
        output = self.enter_context(TemporaryFile("w+"))  # noqa: SIM115
        command = [sys.executable, "-P", "-m", __name__, cluster.name, str(boundary_us)]
        self._refit = _Refit(cluster, self.enter_context(child_process(command, grace_s=0, stdout=output)), output)

    def _collect(self, refit: _Refit) -> None:
        refit.output.seek(0)
        printed, self._refit, choice = refit.output.read(), None, self._choices[refit.cluster.id]
        self.close()
        if refit.process.returncode:
            log.warning("The refit for %s failed. Its model stays, and it is tried again later.", refit.cluster.name)
            choice.retry_s = time.monotonic() + RETRY_AFTER_S
        else:
            choice.fitted = Decision(**json.loads(printed.splitlines()[-1]))
            log.info("Refitted %s: %s.", refit.cluster.name, choice.fitted.cause)


def _fit(name: str, boundary_us: int) -> None:
    """Waits until the workers have reached the boundary, refits, and prints the decision."""
    os.nice(10)
    load_openmp()
    with open_database(settings.load(), "trainer", check=False) as database:
        cluster = clusters.named(database, name)
        while clusters.progress(database, cluster).clock_us < boundary_us:
            time.sleep(LOOK_EVERY_S)
        print(json.dumps(vars(Trainer(database, cluster, None, learn=True).fit(boundary_us))))


if __name__ == "__main__":
    _fit(sys.argv[1], int(sys.argv[2]))
