"""When to alert. The policy travels with every frame, so that a replay of the log repeats its alerts."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from records.broker import ALERT_KINDS

AlertKind: Any = Literal[tuple(ALERT_KINDS)]
Risk = Annotated[float, Field(gt=0, le=1)]
Failures = Annotated[int, Field(ge=2, le=1_000_000)]
Minutes = Annotated[float, Field(gt=0, le=7 * 24 * 60)]


class Rule(BaseModel):
    """An exception for the jobs that match all of `job`, `owner` and `tier` that are given."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    job: str | None = None
    owner: str | None = None
    tier: Literal["free", "batch", "mid", "production", "monitoring"] | None = None
    mute: tuple[AlertKind, ...] | None = None
    risk: Risk | None = None
    loop_failures: Failures | None = None
    memory_minutes: Minutes | None = None


class Policy(BaseModel):
    """Thresholds for all jobs, and rules that override them. Where rules disagree, the later one holds."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    risk: Risk = Field(0.8, description="A running task with at least this risk opens `failure_risk`.")
    loop_failures: Failures = Field(3, description="This many failures of a task in a row open `crash_loop`.")
    memory_minutes: Minutes = Field(60, description="`memory_exhaustion` opens with this many minutes left.")
    quiet_minutes: Minutes = Field(30, description="An alert resolves after this long without its trouble.")
    silent_minutes: Minutes = Field(2, description="A live source that is silent this long opens `source_silent`.")
    killer_failures: Failures = Field(10, description="A task that fails this often is a killer.")
    rules: tuple[Rule, ...] = Field((), max_length=1000, description="Thresholds and mutes by job, owner and tier.")

    def mutes(self, kind: str, job: str | None = None, owner: str | None = None, tier: str | None = None) -> bool:
        """An alert about a machine or a cluster has no job, owner or tier: only a rule that names none applies."""
        for rule in reversed(self.rules):
            matches = rule.job in (None, job) and rule.owner in (None, owner) and rule.tier in (None, tier)
            if matches and rule.mute is not None:
                return kind in rule.mute
        return False
