"""Runs the step over a trace with no Kafka and no database: to train, and to measure."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from models.examples import continuations, job_outcomes, run_outcomes
from models.factors import readings
from models.file import Model
from models.interference import Interference
from models.learning import EXAMPLE_LIMITS, Decision, fit, last_boundary, next_boundary, refit
from models.norms import Norms
from models.performance import Performance
from models.risk import RiskModel
from records.errors import ForeshockError
from records.frames import NO_RECORDS
from records.placement import on_machines
from records.policy import Policy
from records.results import EXAMPLES, LABELS, Results
from records.schema import AFTER_TRACE_US, clock_after, running_clock
from replay.routing import Router
from replay.trace import NOTHING_STATED, Selection, Stated, open_trace, parse_time, read
from streams.cluster import ClusterState

TRAINING_LIMITS = {head: 5 * limit for head, limit in EXAMPLE_LIMITS.items()}

_ORDER = [("head", "ascending"), ("time_us", "ascending"), ("subject", "ascending")]
_DEFAULT_POLICY = Policy()


class Examples:
    """Each head's latest examples with their labels, as the database holds them in a real run."""

    def __init__(self, limits: Mapping[int, int]) -> None:
        self._limits = limits
        self._examples, self._labels = [EXAMPLES.empty_table()], [LABELS.empty_table()]
        self._added = 0

    def add(self, results: Results) -> None:
        self._examples.append(results.examples)
        self._labels.append(results.labels)
        self._added += results.examples.num_rows
        if self._added > sum(self._limits.values()):
            self.labelled()

    def labelled(self) -> pa.Table:
        examples, labels = pa.concat_tables(self._examples).sort_by(_ORDER), pa.concat_tables(self._labels)
        heads = {head: examples.filter(pc.field("head") == int(head)) for head in sorted(self._limits)}
        examples = pa.concat_tables(rows[-self._limits[head] :] for head, rows in heads.items())
        labels = labels.filter(pc.is_in(labels["subject"], examples["subject"]))
        self._examples, self._labels, self._added = [examples], [labels], 0
        found = labels.take(pc.index_in(examples["subject"], labels["subject"]))
        return examples.append_column("labelled_us", found["labelled_us"]).append_column("label", found["label"])


@dataclass
class Replay:
    """One cluster on one partition. With `learn`, `model` changes at the same times as in a real run."""

    model: Model | None
    policy: Policy = _DEFAULT_POLICY
    learn: bool = False
    held: ClusterState = field(default_factory=ClusterState)
    decisions: dict[int, Decision] = field(default_factory=dict)
    """By the time of their boundary."""

    @property
    def clock_us(self) -> int:
        return self.held.clock_us

    def run(self, batches: Iterable[pa.Table], first_us: int | None = None) -> Iterator[Results]:
        """Yields the results of ordered records, each while `model` is still the one that made them.

        Refits are timed from `first_us`, which is by default the first time that moves the clock.
        """
        router, examples = Router(), Examples(EXAMPLE_LIMITS)
        for records in map(router.route, batches):
            clock_us = running_clock(records, self.clock_us)
            first_us = first_us or int(next(iter(clock_us[clock_us > 0]), 0))
            while len(records):
                until_us = AFTER_TRACE_US
                if self.learn and first_us:
                    self._refit_if_due(examples, first_us, int(clock_us[0]))
                    until_us = next_boundary(first_us, int(clock_us[0]))
                count = int(clock_us.searchsorted(until_us))
                results = self._step(records[:count])
                if self.learn:
                    examples.add(results)
                yield results
                records, clock_us = records[count:], clock_us[count:]

    def run_trace(self, path: Path, until: str | None = None, stated: Stated = NOTHING_STATED) -> Iterator[Results]:
        """Like `run`, for a trace's files. `until` is spelled as on the command line."""
        trace = open_trace(path, stated=stated)
        with read(trace, Selection(until_us=parse_time(until, trace) if until else None)) as ordered:
            yield from self.run(ordered.batches(), ordered.first_us)

    def tick(self, now_us: int) -> Results:
        """Lets time pass with no records."""
        self.held.clock_us = max(self.clock_us, now_us)
        return self._step(NO_RECORDS)

    def _refit_if_due(self, examples: Examples, first_us: int, now_us: int) -> None:
        if self.model and (boundary_us := last_boundary(first_us, max(self.decisions, default=0), now_us)):
            self.decisions[boundary_us] = decision = refit(self.model, examples.labelled(), boundary_us)
            self.model = decision.model or self.model

    def _step(self, records: pa.Table) -> Results:
        by_machine = on_machines(records, self.clock_us)
        self.held.clock_us = clock_after(records, self.clock_us)
        return self.held.advance(records, by_machine, self.model, self.policy)


def train(
    traces: Sequence[Path],
    until: Sequence[str | None] = (),
    label: str = "trained",
    start: Model | None = None,
    stated: Stated = NOTHING_STATED,
    only: Collection[str] = (),
) -> Model:
    """Returns a model learned from the traces, each up to its entry in `until`. The same traces give the same model.

    The LSTM begins as that of `start`, by default the starter, and a part for which the traces hold too little stays
    as it is there. Raises ForeshockError if that is so of every part. `only` names the parts to learn, if not all.
    """
    start = start or Model.starter()
    examples = _gather(traces, until, Model(forecaster=start.forecaster), stated)
    now_us = examples["now_us"].to_numpy()
    of_cpi = readings(examples)
    learners: dict[str, Callable[[], object]] = {
        "runs": lambda: RiskModel().fit(run_outcomes(examples, now_us)),
        "jobs": lambda: RiskModel().fit(job_outcomes(examples, now_us)),
        "forecaster": lambda: fit(start.forecaster, continuations(examples)),
        "performance": lambda: Performance.fit(of_cpi.predicted),
        "interference": lambda: Interference.fit(of_cpi.labelled),
        "norms": lambda: Norms(rows) if len(rows := Norms().fit(of_cpi).rows) else None,
    }
    parts = {name: learn() for name, learn in learners.items() if not only or name in only}
    if not (learned := {name: part for name, part in parts.items() if part}):
        raise ForeshockError(
            "There is too little to learn from: that takes failures in a few jobs, or some hundred usage windows."
        )
    return replace(start, label=label, **learned)  # type: ignore[arg-type]


def _gather(traces: Sequence[Path], until: Sequence[str | None], model: Model, stated: Stated) -> pa.Table:
    """Returns the labelled examples of all traces, with the end of their trace as `now_us`."""
    tables: list[pa.Table] = []
    for path, cut_off in zip(traces, until or [None] * len(traces), strict=True):
        replay, examples = Replay(model), Examples(TRAINING_LIMITS)
        for results in replay.run_trace(path, cut_off, stated):
            examples.add(results)
        table = examples.labelled()
        # Where traces overlap, the later one tells the story of what they share.
        tables = [earlier.filter(pc.invert(pc.is_in(earlier["subject"], table["subject"]))) for earlier in tables]
        tables.append(table.append_column("now_us", pa.array(np.full(len(table), replay.clock_us))))
    return pa.concat_tables(tables)
