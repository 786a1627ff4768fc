"""Measures the predictions on a trace, beside plain rules. Each section's module defines its measures."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from foreshock.evaluation import (
    alerts,
    forecasts,
    interference,
    killers,
    leaks,
    neighbours,
    paper,
    performance,
    risks,
    usage_alone,
)
from foreshock.evaluation.recording import Recording, record
from foreshock.evaluation.section import Section
from models.file import Model
from records.errors import ForeshockError
from records.policy import Policy
from records.schema import SECOND_US
from replay.trace import NOTHING_STATED, Stated, Trace, open_trace, parse_time

PROTOCOLS = {
    "honest": (
        risks.task_starts,
        risks.job_starts,
        alerts.alerts,
        killers.killers,
        usage_alone.killers_from_usage,
        forecasts.forecasts,
        leaks.leaks,
        performance.performance,
        interference.interference,
        neighbours.neighbours,
    ),
    "paper": (paper.paper,),
}

STARTER_LEARNED_S = {
    "google-2011": {
        "job_starts": 627_003,
        **dict.fromkeys(("task_starts", "killers", "killers_from_usage", "paper"), 50_712),
    },
    "google-2019": {"forecasts": 1_500_000},
}
"""For each format and section, the trace second up to which the starter model was trained on Google's data."""


@dataclass(frozen=True)
class Evaluation:
    name: str
    model: str
    learned: bool
    refits: int
    promotions: int
    simulated: bool
    from_us: int
    until_us: int
    notes: tuple[str, ...]
    sections: list[Section]


def evaluate(
    path: Path,
    model: Model,
    policy: Policy,
    *,
    learn: bool = True,
    after: str | None = None,
    until: str | None = None,
    protocol: Literal["honest", "paper"] = "honest",
    stated: Stated = NOTHING_STATED,
) -> Evaluation:
    """Replays the trace up to `until`, and scores what begins from `after`. Raises ForeshockError."""
    trace = open_trace(path, stated=stated)
    after_us, until_us = (parse_time(text, trace) if text else None for text in (after, until))
    if after_us and until_us and after_us >= until_us:
        raise ForeshockError(f"--after {after} must be earlier than --until {until}.")
    recording = record(path, trace, model, policy, learn, after_us or 0, until_us)
    sections = [measure(recording) for measure in PROTOCOLS[protocol]]
    if model.name == Model.starter().name and not recording.simulated:
        for section in sections:
            _warn_if_in_sample(section, trace, recording)
    return Evaluation(
        name=path.resolve().name,
        model=model.name,
        learned=learn,
        refits=len(recording.decisions),
        promotions=sum(decision.model is not None for decision in recording.decisions),
        simulated=recording.simulated,
        from_us=recording.from_us,
        until_us=recording.until_us,
        notes=trace.notes,
        sections=sections,
    )


def _warn_if_in_sample(section: Section, trace: Trace, recording: Recording) -> None:
    cut_off_s = STARTER_LEARNED_S.get(trace.format, {}).get(section.name)
    if section.tables and cut_off_s and recording.from_us < trace.zero_us + cut_off_s * SECOND_US:
        section.in_sample = True
        section.notes.insert(
            0,
            f"In-sample: the starter model was trained on Google's data from before {cut_off_s:,} s, so these figures "
            f"can flatter it. --after {cut_off_s} scores only what it has not seen.",
        )
