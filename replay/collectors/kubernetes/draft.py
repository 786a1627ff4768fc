"""What is about to be sent and remembered."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from records.public import PublicRecord

T = TypeVar("T")

TIE_S = 0.001
"""Kubernetes' times are whole seconds. One task's events are kept this far apart, so that their order survives."""


@dataclass
class Draft:
    """The memory's keys are `SECTION/NAME`."""

    cluster: str
    records: list[PublicRecord] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)

    def note(self, section: str, name: str, value: object) -> None:
        """Remembers the value as it will be when the draft is taken. None forgets it."""
        self.notes[f"{section}/{name}"] = value

    def take(self) -> tuple[list[PublicRecord], dict[str, Any]]:
        """Empties the draft. Returns its records in order of time, and its notes as JSON values."""
        taken = sorted(self.records, key=lambda record: record.time), msgspec.to_builtins(self.notes)
        self.records, self.notes = [], {}
        return taken


def recall(memory: Mapping[str, Any], section: str, kind: type[T]) -> dict[str, T]:
    prefix = f"{section}/"
    return {key[len(prefix) :]: msgspec.convert(memory[key], kind) for key in memory if key.startswith(prefix)}


def after(earlier_s: float, time_s: float) -> float:
    return round(max(time_s, earlier_s + TIE_S), 3)
