"""The Compose stack's commands and settings, run without containers: only the addresses are changed."""

import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import typer.main
import yaml

from foreshock.cli import app
from foreshock.services import kafka as local_kafka
from foreshock.services import postgres as local_postgres
from foreshock.services.child import child_process
from foreshock.services.ports import claim_port
from tests.sites import FORESHOCK, until

TEXT = (Path(__file__).parents[2] / "docker-compose.yml").read_text()


def services(**variables):
    def value(found):
        return variables[found[1]] if found[2] == "?" else variables.get(found[1], found[3])

    text = TEXT
    for _ in range(2):  # a default may hold a variable
        text = re.sub(r"\$\{(\w+):([-?])([^${}]*)\}", value, text)
    return yaml.safe_load(text)["services"]


def test_it_has_no_password_of_its_own_and_publishes_only_on_loopback():
    with pytest.raises(KeyError, match="POSTGRES_PASSWORD"):
        services()
    stack = services(POSTGRES_PASSWORD="secret")
    assert [port.split(":")[0] for service in stack.values() for port in service.get("ports", [])] == ["127.0.0.1"] * 3
    assert stack["console"]["environment"]["FORESHOCK_CONSOLE_TOKEN"] is None
    assert stack["notify"]["environment"]["FORESHOCK_CONSOLE_URL"] == "http://127.0.0.1:8750"
    assert stack["kafka"]["image"].endswith(local_kafka.VERSION)
    assert stack["postgres"]["image"].endswith(str(local_postgres.MAJOR_VERSION))


def test_the_collectors_command_is_one_that_foreshock_takes():
    watch, source, *arguments = services(POSTGRES_PASSWORD="secret")["kubernetes"]["command"]
    command = typer.main.get_command(app).commands[watch].commands[source]
    assert command.make_context(source, arguments).params["alone"]


def test_its_commands_store_a_trace_and_pass_their_health_checks(site, tmp_path):
    url = urlsplit(site.database_url)
    stack = services(POSTGRES_PASSWORD=url.password, FORESHOCK_CONSOLE_TOKEN="a-long-secret-for-this-test-only")
    (trace := tmp_path / "task_events.csv").write_text("700000000,,1,0,5,1,ann,0,0,0.1,0.1,0,0\n")

    def without_containers(name):
        port = claim_port(tmp_path / f"{name}-port")
        here = {
            "kafka:29092": site.kafka,
            "postgres:5432/foreshock": f"{url.hostname}:{url.port}{url.path}",
            **{f"{host}:{own}": f"127.0.0.1:{port}" for host in ("0.0.0.0", "127.0.0.1") for own in (9464, 8750)},
            "- /trace\n": f"- {trace}\n",
        }
        return yaml.safe_load(re.sub("|".join(map(re.escape, here)), lambda m: here[m[0]], yaml.dump(stack[name])))

    def start(service):
        environment = site.environment() | {key: str(value or "") for key, value in service["environment"].items()}
        return child_process([*FORESHOCK, *service["command"]], env=environment)

    with start(without_containers("migrate")) as migrate:
        assert migrate.wait() == 0
    with ExitStack() as running:
        lasting = [without_containers(name) for name in ("worker", "intake", "notify", "console")]
        for service in lasting:
            running.enter_context(start(service))
        assert running.enter_context(start(without_containers("replay"))).wait() == 0
        until(lambda: site.stored("trace") == 1, "the record")
        for service in lasting:
            check = [sys.executable, *service["healthcheck"]["test"][2:]]
            until(lambda check=check: subprocess.run(check, capture_output=True).returncode == 0, "a health check")
