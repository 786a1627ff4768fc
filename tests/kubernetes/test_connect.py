"""What users are told when they cannot get in. No message may quote a credential."""

import json

import pytest

from foreshock.services.ports import claim_port
from records.errors import ForeshockError
from replay.collectors.kubernetes.api import connect
from replay.collectors.kubernetes.collector import Scope, check
from tests.kubernetes.standin import serving, write_kubeconfig

SECRET = "s3cret"


def refusal(file, context=None):
    with pytest.raises(ForeshockError) as raised:
        check(connect(file, context), Scope())
    assert SECRET not in str(raised.value)
    return str(raised.value)


@pytest.fixture
def file(tmp_path):
    """Names a port of ours on which nothing listens."""
    return write_kubeconfig(
        tmp_path / "config", f"http://me:{SECRET}@127.0.0.1:{claim_port(tmp_path / 'port')}", SECRET
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (f"users:\n- token: {SECRET}: x", "not YAML, at line 2"),
        (SECRET, "not laid out as a kubeconfig"),
        (json.dumps({"current-context": "a", "contexts": [{"name": "a", "x": SECRET}]}), "Expected key context"),
    ],
)
def test_a_broken_kubeconfig(file, text, cause):
    file.write_text(text)
    assert cause in refusal(file)


def test_a_missing_file_context_or_server(file):
    assert "There is no kubeconfig at" in refusal(file.with_name("other"))
    assert "name staging" in refusal(file, "staging")
    assert "Cannot reach Kubernetes at 127.0.0.1" in refusal(file)


def test_a_server_that_is_something_else_and_a_token_that_is_no_header(file):
    with serving(lambda path, query: (200, b"<html>")) as port:
        assert "not what Kubernetes sends" in refusal(write_kubeconfig(file, f"http://127.0.0.1:{port}", f"{SECRET}\n"))
        assert "cannot be sent" in refusal(write_kubeconfig(file, f"http://127.0.0.1:{port}", f"{SECRET}\nx"))


def test_a_namespace_is_a_name():
    with pytest.raises(ForeshockError, match="not a namespace's name"):
        Scope(("Shop/pods",))
