"""Where Kafka is, how to log in to it, and what Foreshock's topics are called."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from records.errors import ForeshockError

PROTOCOLS = ("plaintext", "ssl", "sasl_plaintext", "sasl_ssl")
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
ALERT_KINDS = {
    "failure_risk": "Running tasks of a job, or of several jobs of one owner, are likely to fail.",
    "crash_loop": "Tasks of a job fail again and again.",
    "memory_exhaustion": "Tasks of a job are growing towards their memory limit.",
    "stuck_pending": "Tasks of a job cannot start.",
    "interference": "Tasks on a machine are being slowed by their neighbours.",
    "machine_failures": "Unrelated jobs fail on one machine far more than they do elsewhere.",
    "source_silent": "A live cluster's collector has stopped sending.",
}


@dataclass(frozen=True)
class Topics:
    """The private topics and the workers' group carry the database's id, so two databases never share them."""

    prefix: str = "foreshock"
    database_id: str = "0"

    @property
    def records(self) -> str:
        return f"{self.prefix}.records"

    @property
    def rejects(self) -> str:
        return f"{self.prefix}.rejects"

    @property
    def frames(self) -> str:
        return f"{self.prefix}.{self.database_id}.frames"

    @property
    def state(self) -> str:
        return f"{self.prefix}.{self.database_id}.state"

    @property
    def workers_group(self) -> str:
        return f"{self.prefix}.{self.database_id}.workers"

    def alerts(self, kind: str) -> str:
        return f"{self.prefix}.alerts.{kind}"


@dataclass(frozen=True)
class Broker:
    """One description of a Kafka cluster, from which both client libraries are configured."""

    servers: str
    protocol: str = "plaintext"
    mechanism: str = "PLAIN"
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    topics: Topics = Topics()

    @classmethod
    def parse(cls, address: str, prefix: str = "foreshock") -> "Broker":
        """Reads `[PROTOCOL://][USER:PASSWORD@]HOST:PORT[,...][?mechanism=&ca=&cert=&key=]`.

        Errors never repeat the address, which may hold a password.
        """
        protocol, _, rest = address.rpartition("://")
        login, _, rest = rest.rpartition("@")
        servers, _, query = rest.partition("?")
        username, _, password = login.partition(":")
        options = dict(parse_qsl(query))
        protocol = protocol.lower() or "plaintext"
        mechanism = options.pop("mechanism", "PLAIN").upper()
        ca, cert, key = (options.pop(name, None) for name in ("ca", "cert", "key"))
        problems = {
            f"its protocol is not one of {', '.join(PROTOCOLS)}": protocol not in PROTOCOLS,
            f"its mechanism is not one of {', '.join(MECHANISMS)}": mechanism not in MECHANISMS,
            "it has options other than mechanism, ca, cert and key": bool(options),
            "it names no host": not servers,
            "USER:PASSWORD@ and a sasl_ protocol go together": protocol.startswith("sasl") != bool(password),
            "ca, cert and key need the protocol ssl or sasl_ssl": any((ca, cert, key)) and "ssl" not in protocol,
        }
        problems |= {f"there is no file {file}": not Path(file).is_file() for file in (ca, cert, key) if file}
        for problem, found in problems.items():
            if found:
                raise ForeshockError(f"The Kafka address cannot be used: {problem}.")
        user, secret = unquote(username) or None, unquote(password) or None
        return cls(
            servers.rstrip("/").replace(" ", ""), protocol, mechanism, user, secret, ca, cert, key, Topics(prefix)
        )

    def serving(self, database_id: str) -> "Broker":
        return replace(self, topics=replace(self.topics, database_id=database_id))

    def librdkafka(self) -> dict[str, Any]:
        """Returns the connection's part of a confluent-kafka configuration."""
        config = {
            "bootstrap.servers": self.servers,
            "security.protocol": self.protocol,
            "sasl.mechanism": self.mechanism if self.username else None,
            "sasl.username": self.username,
            "sasl.password": self.password,
            "ssl.ca.location": self.ca,
            "ssl.certificate.location": self.cert,
            "ssl.key.location": self.key,
            "reconnect.backoff.max.ms": 1000,
            "logger": logging.getLogger("librdkafka"),
        }
        return {name: value for name, value in config.items() if value is not None}
