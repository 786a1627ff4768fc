"""The JSON Schemas of the public messages, and the AsyncAPI document that places them on their topics."""

from typing import Any

import msgspec
from pydantic.json_schema import models_json_schema

from records.broker import ALERT_KINDS, Topics
from records.messages import AlertEvent, Reject
from records.public import PublicRecord

VERSION = "1.0.0"
"""Of the messages. Fields may be added within a major version, so readers must ignore those that they do not know."""

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_CONTENT_TYPES = {"record": "application/json", "alert": "application/cloudevents+json", "reject": "application/json"}

Json = dict[str, Any]


def documents(topics: Topics) -> dict[str, Json]:
    """Returns `record`, `alert`, `reject` and `asyncapi`."""
    schemas = {}
    for name in _CONTENT_TYPES:
        root, definitions = _schema(name, "#/$defs/")
        schemas[name] = {"$schema": _DIALECT, "title": f"Foreshock {name}", **root, "$defs": definitions}
    return {**schemas, "asyncapi": _asyncapi(topics)}


def _schema(message: str, prefix: str) -> tuple[Json, Json]:
    """Returns a message's schema, and the definitions that it expects to find under `prefix`."""
    if message == "record":
        [root], definitions = msgspec.json.schema_components([PublicRecord], ref_template=prefix + "{name}")
        return {"anyOf": root["anyOf"]}, definitions  # without `discriminator`, which is OpenAPI's word
    model: Any = {"alert": AlertEvent, "reject": Reject}[message]
    roots, shared = models_json_schema([(model, "serialization")], ref_template=prefix + "{model}")
    return roots[model, "serialization"], shared["$defs"]


def _asyncapi(topics: Topics) -> Json:
    channels = {
        "records": (topics.records, "record", "One record a message, with any key and on any partition."),
        **{kind: (topics.alerts(kind), "alert", meaning) for kind, meaning in ALERT_KINDS.items()},
        "rejects": (topics.rejects, "reject", "Records that could not be used."),
    }
    schemas = {name: _schema(name, "#/components/schemas/") for name in _CONTENT_TYPES}
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Foreshock",
            "version": VERSION,
            "description": "Early warning for compute clusters, over Kafka. A message may be delivered twice.",
        },
        "channels": {
            name: {
                "address": topic,
                "description": meaning,
                "messages": {message: {"$ref": f"#/components/messages/{message}"}},
            }
            for name, (topic, message, meaning) in channels.items()
        },
        "operations": {
            name: {"action": "receive" if name == "records" else "send", "channel": {"$ref": f"#/channels/{name}"}}
            for name in channels
        },
        "components": {
            "messages": {
                name: {"contentType": _CONTENT_TYPES[name], "payload": root} for name, (root, _) in schemas.items()
            },
            "schemas": {name: schema for _, definitions in schemas.values() for name, schema in definitions.items()},
        },
    }
