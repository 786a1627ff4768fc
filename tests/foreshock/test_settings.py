import os
import subprocess
import sys

import pytest

from foreshock import settings
from records.broker import Broker
from records.errors import ForeshockError


@pytest.fixture(autouse=True)
def blank(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("FORESHOCK_")]:
        monkeypatch.delenv(name)


def test_flags_outrank_variables_which_outrank_the_file(tmp_path, monkeypatch):
    text = 'partitions = 2\nprefix = "file"\nframe_rows = 5\n[alerts]\nquiet_minutes = 7\n[[alerts.rules]]\njob = 12'
    (tmp_path / "foreshock.toml").write_text(text)
    monkeypatch.setenv("FORESHOCK_PARTITIONS", "3")
    monkeypatch.setenv("FORESHOCK_PREFIX", "variable")
    monkeypatch.setenv("FORESHOCK_ALERTS__RISK", "0.5")
    loaded = settings.load(partitions=9, prefix=None)
    assert (loaded.partitions, loaded.prefix, loaded.frame_rows) == (9, "variable", 5)
    assert (loaded.alerts.risk, loaded.alerts.quiet_minutes, loaded.alerts.rules[0].job) == (0.5, 7, "12")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("partitons = 2", "partitons: there is no such setting"),
        ("partitions = 0", "partitions: "),
        ("a b", "line 1"),
        ('[[alerts.rules]]\nowner = ""\nmute = ["crash_loop"]', "job or owner is empty"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, text, cause):
    (tmp_path / "foreshock.toml").write_text(text)
    with pytest.raises(ForeshockError, match=cause):
        settings.load()


def test_values_are_taken_as_people_write_them(tmp_path, monkeypatch):
    (tmp_path / "foreshock.toml").write_text('home = "~/data"\nslack = [" https://a/b "]', "utf-8-sig", newline="\r\n")
    monkeypatch.setenv("HOME", str(tmp_path / "ana"))
    monkeypatch.setenv("FORESHOCK_DATABASE_URL", "postgresql://db/x\n")
    monkeypatch.setenv("FORESHOCK_KAFKA", "a:1, b:1\n")
    loaded = settings.load()
    assert loaded.home == tmp_path / "ana" / "data"
    assert [url.get_secret_value() for url in (*loaded.slack, loaded.database_url)] == [
        "https://a/b",
        "postgresql://db/x",
    ]
    assert Broker.parse(loaded.kafka.get_secret_value()).servers == "a:1,b:1"


def test_secrets_are_masked():
    assert "hunter2" not in repr(settings.load(database_url="postgresql://a:hunter2@db/x", kafka="a:hunter2@b:1"))


def test_help_imports_no_heavy_library():
    code = "import sys, foreshock.cli; print(*{'numpy', 'pyarrow', 'pydantic', 'sqlalchemy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
