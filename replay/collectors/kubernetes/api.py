"""Read-only requests through the official client. Its models are slow to build, so responses are decoded here."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import urllib3
import yaml
from kubernetes import client, config

from records.errors import ForeshockError
from replay.collectors.kubernetes.objects import Object

T = TypeVar("T", bound=Object)

PAGE_OBJECTS = 500
CONNECT_S, ANSWER_S = 5, 60
EXPIRED = 410

FORBIDDEN_FOR_S = 300
"""What is forbidden is asked for again after this long: a server that has just started refuses all for a moment."""


class ApiError(ForeshockError):
    """`status` is HTTP's, or 0 if there was no usable answer."""

    def __init__(self, message: str, status: int = 0, retry_after_s: int = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after_s = status, retry_after_s


@dataclass(frozen=True)
class Collection(Generic[T]):
    """Objects of one kind. With `Object` as the type, only their metadata is asked for."""

    root: str
    plural: str
    type: type[T]
    namespace: str | None = None
    selector: str | None = None

    @property
    def path(self) -> str:
        return (
            f"{self.root}/namespaces/{self.namespace}/{self.plural}" if self.namespace else f"{self.root}/{self.plural}"
        )


class _Position(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct, Generic[T]):
    metadata: _Position = msgspec.field(default_factory=_Position)
    items: list[T] | None = None


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Status(msgspec.Struct):
    code: int = 0
    message: str = ""


class Api:
    """Any thread may use it. Every method raises `ApiError`, and none tries again."""

    def __init__(self, configuration: client.Configuration, name: str) -> None:
        configuration.retries = False
        configuration.connection_pool_maxsize = 100
        self.name = name
        self.address = urllib3.util.parse_url(configuration.host).netloc or ""
        self._client = client.ApiClient(configuration)

    def get(self, collection: Collection[T], name: str) -> T:
        with self._request(f"{collection.path}/{name}", _accept(collection, "PartialObjectMetadata"), {}) as response:
            return msgspec.json.decode(response.data, type=collection.type)

    def version(self, collection: Collection) -> str:
        """Returns the collection's present version, at the cost of one object."""
        return self._page(collection, {"limit": 1}).metadata.resource_version

    def try_out(self, collection: Collection) -> None:
        """Raises what a list or a watch would, without waiting for either."""
        query = {"labelSelector": collection.selector}
        version = self._page(collection, query | {"limit": 1}).metadata.resource_version
        with self._request(collection.path, {}, query | {"watch": "true", "resourceVersion": version}):
            pass

    def list(self, collection: Collection[T]) -> tuple[list[T], str]:
        """Returns all objects as of one version, and that version."""
        found: list[T] = []
        query = {"limit": PAGE_OBJECTS, "labelSelector": collection.selector}
        while True:
            page = self._page(collection, query)
            found += page.items or ()
            if not page.metadata.next_page:
                return found, page.metadata.resource_version
            query["continue"] = page.metadata.next_page

    def watch(
        self, collection: Collection[T], version: str, for_s: int, opened: Callable[[], None]
    ) -> Iterator[tuple[str, Object]]:
        """Yields the type and object of each change since `version`. A BOOKMARK's object only has a version."""
        query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version, "timeoutSeconds": for_s}
        query["labelSelector"] = collection.selector
        with self._request(collection.path, {"Accept": "application/json"}, query, for_s + CONNECT_S) as response:
            opened()
            rest = b""
            while received := response.read1(1 << 16):
                *lines, rest = (rest + received).split(b"\n")
                for line in lines:
                    event = msgspec.json.decode(line, type=_Event)
                    if event.type == "ERROR":  # it comes inside an HTTP 200
                        status = msgspec.json.decode(event.object, type=_Status)
                        raise self._refusal(collection.path, status.code, status.message)
                    kind = Object if event.type == "BOOKMARK" else collection.type
                    yield event.type, msgspec.json.decode(event.object, type=kind)

    def _page(self, collection: Collection[T], query: dict[str, Any]) -> _Page[T]:
        headers = _accept(collection, "PartialObjectMetadataList") | {"Accept-Encoding": "gzip"}
        with self._request(collection.path, headers, query) as response:
            return msgspec.json.decode(response.data, type=_Page[collection.type])  # type: ignore[name-defined]

    @contextmanager
    def _request(self, path: str, headers: dict[str, str], query: dict[str, Any], wait_s: int = ANSWER_S) -> Iterator:
        given = [(name, value) for name, value in query.items() if value]
        try:
            method, url, headers, *_ = self._client.param_serialize(
                "GET", path, query_params=given, header_params=headers, auth_settings=["BearerToken"]
            )
            headers = {name: value.strip() for name, value in headers.items()}  # a token's file can end in a newline
            response = self._client.call_api(method, url, headers, _request_timeout=(CONNECT_S, wait_s)).response
            with response:
                if response.status != 200:
                    raise self._refusal(path, response.status, _message(response), response.headers.get("Retry-After"))
                yield response
        except msgspec.DecodeError as error:
            raise ApiError(f"The answer of {self.address} for {path} is not what Kubernetes sends: {error}.") from None
        except (urllib3.exceptions.HTTPError, client.ApiException, config.ConfigException, OSError) as error:
            cause = " ".join(_public(error).split())
            raise ApiError(f"Cannot reach Kubernetes at {self.address}: {cause}") from None
        except ValueError:  # its text would quote the token
            raise ApiError(f"The token for {self.address} holds characters that cannot be sent.") from None

    def _refusal(self, path: str, status: int, message: str, retry_after: str | None = None) -> ApiError:
        advice = {
            401: "It does not accept the credentials. Log in again, or check the kubeconfig's user.",
            403: "Grant the role in deploy/kubernetes/rbac.yaml, or name the namespaces that you may read.",
        }
        text = f"Kubernetes at {self.address} answered {status} for {path}: {message[:400].rstrip('.')}."
        wait_s = int(retry_after) if retry_after and retry_after.isdecimal() else 0
        return ApiError(f"{text} {advice.get(status, '')}".strip(), status, wait_s)


def connect(kubeconfig: Path | None, context: str | None) -> Api:
    """Uses the kubeconfig as kubectl would find it or, in a pod that has none, the pod's service account."""
    files = str(kubeconfig or config.KUBE_CONFIG_DEFAULT_LOCATION)
    found = any(Path(file).expanduser().exists() for file in files.split(os.pathsep) if file)
    in_pod = not (found or kubeconfig or context) and "KUBERNETES_SERVICE_HOST" in os.environ
    if not (found or in_pod):
        raise ForeshockError(f"There is no kubeconfig at {files}. Name one with --kubeconfig or KUBECONFIG.")
    configuration = client.Configuration(host="")
    try:
        if in_pod:
            config.load_incluster_config(configuration)
            return Api(configuration, "kubernetes")
        config.load_kube_config(files, context, configuration, persist_config=False)
        if configuration.host:
            return Api(configuration, context or config.list_kube_config_contexts(files)[1]["name"])
        cause = "its cluster has no server"
    except yaml.MarkedYAMLError as error:  # its text would quote the line
        cause = f"it is not YAML, at line {error.problem_mark.line + 1}" if error.problem_mark else "it is not YAML"
    except (config.ConfigException, OSError) as error:
        cause = _public(error)
    except (yaml.YAMLError, ValueError, TypeError, AttributeError, KeyError):
        cause = "it is not laid out as a kubeconfig"
    source = "The pod's service account" if in_pod else f"The kubeconfig {files}"
    raise ForeshockError(f"{source} cannot be used: {cause.rstrip('./ ')}.")


def _public(error: Exception) -> str:
    """The client names a part of a kubeconfig by printing the whole of it, credentials included."""
    return str(error).partition("{")[0]


def _accept(collection: Collection, partial: str) -> dict[str, str]:
    only_metadata = f"application/json;as={partial};g=meta.k8s.io;v=v1," if collection.type is Object else ""
    return {"Accept": f"{only_metadata}application/json"}


def _message(response: urllib3.BaseHTTPResponse) -> str:
    try:
        return msgspec.json.decode(response.data, type=_Status).message
    except msgspec.DecodeError:  # a proxy's page, or plain text
        return response.reason or "no reason given"
