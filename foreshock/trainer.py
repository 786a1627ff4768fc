"""Decides which model scores a cluster at each event time, refitting at the boundaries."""

from collections.abc import Callable
from dataclasses import replace

from models.file import Model
from models.learning import EXAMPLE_LIMITS, last_boundary, next_boundary, refit
from records.schema import AFTER_TRACE_US
from storage import clusters, learning
from storage.clusters import Cluster
from storage.database import Database
from storage.learning import Decision


class Trainer:
    """Every decision is stored before it is used, so a producer that is restarted makes the same ones."""

    def __init__(self, database: Database, cluster: Cluster, first_us: int | None, learn: bool) -> None:
        self._database, self._cluster = database, cluster
        self._first_us = clusters.begin_at(database, cluster, first_us) or 0
        self._learn = learn and self._first_us > 0
        self._history = learning.history(database, cluster)
        self._overtaken = False

    def give(self, model: Model | None, predict: bool, from_us: int) -> None:
        """Applies the user's choice, unless it is the one that they gave last: what was learned since then stays.

        With no model, the cluster keeps the one that it has, or gets the starter.
        """
        given = [decision.model_id for decision in self._history if decision.cause == "given"]
        if predict and model is None and given and given[-1] is not None:
            return
        model_id = self._store(model or Model.starter()) if predict else None
        if given[-1:] != [model_id]:
            self._decide(Decision(max(from_us, self._history[-1].from_us + 1) if given else 0, model_id, "given"))

    def choose(self, time_us: int, catch_up: Callable[[], None]) -> tuple[int | None, int]:
        """Returns the model for that time, and the time before which it holds. Refits first, if that is due."""
        if boundary_us := self.due(time_us):
            catch_up()
            self._decide(self.fit(boundary_us))
        model_id = self.current(time_us)
        later = [decision.from_us for decision in self._history if decision.from_us > time_us]
        return model_id, min([*later, next_boundary(self._first_us, time_us) if self._learn else AFTER_TRACE_US])

    def current(self, time_us: int) -> int | None:
        """Returns the model for that time, which is the pinned one if the user has pinned one meanwhile."""
        latest, pinned = self._latest(time_us), self._pinned()
        undecided = latest is self._history[-1] and latest.from_us < time_us
        if pinned and undecided and latest.model_id not in (None, pinned):
            latest = self._decide(Decision(time_us, pinned, "pinned"))
        return latest.model_id

    def due(self, time_us: int) -> int | None:
        """Returns the last boundary up to that time, if a refit is still to be made there."""
        latest = self._latest(time_us)
        if not self._learn or latest.model_id is None or latest is not self._history[-1]:
            return None
        if self._overtaken and time_us > latest.from_us:
            return time_us
        return last_boundary(self._first_us, latest.from_us, time_us)

    def fit(self, boundary_us: int) -> Decision:
        """Learns from what is stored up to the boundary, and decides nothing yet. While pinned, nothing is fitted."""
        examples = learning.labelled_examples(self._database, self._cluster, EXAMPLE_LIMITS, boundary_us)
        model_id = self._latest(boundary_us).model_id
        file = model_id and learning.model_file(self._database, model_id)
        if (pinned := self._pinned()) or not file:
            return Decision(boundary_us, pinned, "pinned")
        outcome = refit(Model.from_bytes(file), examples, boundary_us)
        if outcome.model:
            return Decision(boundary_us, self._store(outcome.model), "promoted", outcome.report)
        return Decision(boundary_us, model_id, "kept", outcome.report)

    def current_live(self, clock_us: int, fitted: Decision | None) -> int | None:
        """Like `current`, where no time is ever played again. What was `fitted` meanwhile takes over from now.

        If the clock has passed further boundaries, as it does while history is loaded, another refit is due at once.
        """
        self._history = learning.history(self._database, self._cluster)  # another intake may have had a turn
        if fitted:
            self._overtaken = last_boundary(self._first_us, fitted.from_us, clock_us) is not None
        if fitted and self._history[-1].from_us < fitted.from_us:
            self._decide(replace(fitted, from_us=max(clock_us, fitted.from_us)))
        return self.current(max(clock_us, self._history[-1].from_us + 1))

    def _latest(self, time_us: int) -> Decision:
        return next(decision for decision in reversed(self._history) if decision.from_us <= time_us)

    def _pinned(self) -> int | None:
        return clusters.named(self._database, self._cluster.name).pinned_model_id

    def _store(self, model: Model) -> int:
        return learning.add_model(self._database, self._cluster, model.name, model.to_bytes())

    def _decide(self, decision: Decision) -> Decision:
        stored = learning.decide(self._database, self._cluster, decision)
        self._history = learning.history(self._database, self._cluster)
        return stored
