"""Settings. Flags come first, then `FORESHOCK_*` variables, then the TOML file, then the defaults."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from records.errors import ForeshockError
from records.policy import Policy

DEFAULT_FILE = "foreshock.toml"


def _listed(urls: Any) -> Any:
    """One text may hold several, with spaces or commas between them."""
    return [*filter(None, re.split(r"[\s,]*\s|,(?=https?://)", urls))] if isinstance(urls, str) else urls


def _with_names(policy: Policy) -> Policy:
    """The step would take an empty name for none, and apply the rule to every job."""
    if any("" in (rule.job, rule.owner) for rule in policy.rules):
        raise ValueError("a rule's job or owner is empty; leave it out to match all")
    return policy


Folder = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)))]  # noqa: PTH111 - it never raises
Urls = Annotated[tuple[SecretStr, ...], NoDecode, BeforeValidator(_listed)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="FORESHOCK_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        str_strip_whitespace=True,  # a secret that is read from a file often ends in a newline
    )

    home: Folder = Field(user_data_path("foreshock"), description="Holds the local services' data.")
    kafka: SecretStr | None = Field(None, description="Your own Kafka, in place of the local one.")
    database_url: SecretStr | None = Field(None, description="Your own PostgreSQL, in place of the local one.")
    prefix: str = Field("foreshock", pattern=r"^[A-Za-z0-9._-]{1,100}$", description="How every topic's name begins.")
    partitions: int = Field(4, ge=1, le=128, description="Partitions of a new cluster: the most workers it can use.")
    replication_factor: int | None = Field(
        None, ge=1, le=9, description="Replicas of each topic. By default 3, or as many as there are brokers."
    )
    frame_rows: int = Field(16_384, ge=1, le=65_536, description="The most records in one Kafka message.")
    lateness_s: float = Field(
        1.0, ge=0, le=600, description="Seconds for which intake holds a record, in case earlier ones are on their way."
    )
    learn: bool = Field(True, description="Whether models are refitted as the stream runs.")
    retention_days: int | None = Field(
        None, ge=1, le=36_500, description="Days of task events, usage and predictions to keep. By default, all."
    )
    probe_address: str = Field(
        "127.0.0.1:0", description="Where a process serves metrics and health. Port 0 is any free one."
    )
    console_address: str = Field(
        "127.0.0.1:8750", description="Where the console listens. If the default is taken, the next free port is used."
    )
    console_token: SecretStr | None = Field(
        None, description="What users sign in to the console with. Any address but loopback needs one."
    )
    console_url: str | None = Field(
        None,
        pattern=r"^https?://(\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9._-]+)(:[0-9]{1,5})?(/[A-Za-z0-9._~/-]*)?$",
        description="The address at which users reach the console, for links in alerts and for its Host check.",
    )
    alertmanager: Urls = Field((), description="The URLs of the Alertmanagers that alerts are delivered to.")
    webhook: Urls = Field((), description="The URLs of webhooks that get each alert message as a CloudEvent.")
    slack: Urls = Field((), description="The URLs of Slack-shaped webhooks.")
    notify_replayed: bool = Field(False, description="Whether the alerts of history are delivered too.")
    alerts: Annotated[Policy, AfterValidator(_with_names)] = Field(Policy(), description="Thresholds and mutes.")

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], *_: Any, **sources: PydanticBaseSettingsSource
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return sources["init_settings"], sources["env_settings"], InitSettingsSource(settings_cls, _read_file())


def load(**flags: Any) -> Settings:
    """A flag that is None was not given. Errors name the setting and never its value, which may be a secret."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except SettingsError as error:
        raise ForeshockError(f"A FORESHOCK_ variable cannot be used: {error}") from None
    except ValidationError as error:
        causes = {"extra_forbidden": "there is no such setting"}
        problems = [f"{'.'.join(map(str, e['loc']))}: {causes.get(e['type'], e['msg'])}" for e in error.errors()]
        raise ForeshockError(f"A setting cannot be used. {'; '.join(problems)}.") from None


def _read_file() -> dict[str, Any]:
    named = os.environ.get("FORESHOCK_CONFIG")
    if not (file := Path(named or DEFAULT_FILE)).is_file():
        if named:
            raise ForeshockError(f"There is no settings file {file}.")
        return {}
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, OSError) as error:
        raise ForeshockError(f"{file} cannot be read as TOML: {error}") from None
