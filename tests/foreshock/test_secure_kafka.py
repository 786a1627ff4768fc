"""One setting logs both Kafka clients in, against a real broker that demands it."""

import subprocess
from dataclasses import replace

import pytest
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion

from foreshock.services.kafka import local_kafka
from foreshock.services.ports import claim_port
from records.admin import Admin
from records.broker import Broker
from records.errors import ForeshockError
from tests.sites import Site

PASSWORD, QUOTED = "p@ss/w:rd", "p%40ss%2Fw%3Ard"
LOGIN = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """The addresses of a broker's three further listeners, and its certificate's file."""
    home = tmp_path_factory.mktemp("secure")
    key, cert = home / "key.pem", home / "cert.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    (home / "keystore.pem").write_text(key.read_text() + cert.read_text())
    places = {name: f"127.0.0.1:{claim_port(home / name)}" for name in ("SSL", "SASL_PLAINTEXT", "SASL_SSL")}
    listeners = ",".join(f"{name}://{place}" for name, place in places.items())
    plain_login = f'{LOGIN}.plain.PlainLoginModule required user_ann="{PASSWORD}";'
    properties = {
        "listeners": listeners,
        "advertised.listeners": listeners,
        "listener.security.protocol.map": ",".join(f"{name}:{name}" for name in places),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(home / "keystore.pem"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(cert),
        "listener.name.ssl.ssl.client.auth": "required",
        "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": plain_login,
        "listener.name.sasl_ssl.sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": f"{LOGIN}.scram.ScramLoginModule required;",
    }
    with local_kafka(home, properties) as plain:
        admin = Admin(Broker(plain))
        scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        user = UserScramCredentialUpsertion("ann", scram, PASSWORD.encode())
        admin.client.alter_user_scram_credentials([user])["ann"].result()
        yield {
            "plain": f"sasl_plaintext://ann:{QUOTED}@{places['SASL_PLAINTEXT']}",
            "scram over tls": f"sasl_ssl://ann:{QUOTED}@{places['SASL_SSL']}?mechanism=SCRAM-SHA-512&ca={cert}",
            "client certificate": f"ssl://{places['SSL']}?ca={cert}&cert={cert}&key={key}",
        }


@pytest.mark.parametrize("way", ["plain", "scram over tls", "client certificate"])
def test_a_trace_goes_through(secure, database_url, tmp_path, way):
    (trace := tmp_path / "machine_events.csv").write_text("0,5,0,platform,0.5,0.25\n")
    done = Site(secure[way], database_url, tmp_path).run("run", trace, "--no-predict", partitions=1, log="debug")
    assert "1 machine events" in done.stdout
    assert PASSWORD not in done.stderr
    assert QUOTED not in done.stderr


def test_a_wrong_password_is_named_as_the_cause_and_not_shown(secure, database_url, tmp_path):
    site = Site(secure["plain"], database_url, tmp_path)
    said = replace(site, kafka=site.kafka.replace(QUOTED, "hunter2")).run("db", "migrate", status=1).stderr
    assert "Invalid username or password" in said
    assert "hunter2" not in said


@pytest.mark.parametrize(
    "address",
    [
        "http://a:hunter2@b:1",
        "a:hunter2@b:1",
        "sasl_ssl://b:1",
        "sasl_ssl://a:hunter2@b:1?x=1",
        "b:1?ca=x",
        "ssl://b:1?ca=/no/such/file",
    ],
)
def test_an_address_that_would_not_log_in_as_meant_is_refused(address):
    with pytest.raises(ForeshockError) as raised:
        Broker.parse(address)
    assert "hunter2" not in str(raised.value)
