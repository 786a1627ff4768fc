"""A PostgreSQL on loopback that only its owner can log in to."""

import os
import pwd
import secrets
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import platformdirs
import psycopg

from foreshock.services.cache import fetch_once, install_conda, user_cache
from foreshock.services.child import run_child
from foreshock.services.keeper import Server
from foreshock.services.ports import HOST, claim_port
from foreshock.services.sharing import hold, last_lines
from records.errors import ForeshockError

MAJOR_VERSION = 18  # a data folder opens only with the major version that made it
TITLE = f"PostgreSQL {MAJOR_VERSION}"
NAME = "foreshock"  # of the database and of its owner
ACCESS = f"host all all {HOST}/32 scram-sha-256\n"
SETTINGS = """
unix_socket_directories = ''
timezone = 'UTC'
log_timezone = 'UTC'
shared_buffers = 512MB
work_mem = 32MB
maintenance_work_mem = 256MB
max_locks_per_transaction = 1024  # a query over years of day partitions locks each of them, and its indexes
random_page_cost = 1.1
jit = off
default_statistics_target = 10  # a growing day is analysed again and again, and alerts wait for the processor
wal_buffers = 32MB
wal_compression = lz4
max_wal_size = 2GB
checkpoint_timeout = 15min
client_connection_check_interval = 1s  # a query does not run on after its client has been killed
log_checkpoints = off
log_min_error_statement = panic  # a statement may hold a password
"""


@contextmanager
def local_postgres(home: Path) -> Iterator[str]:
    """Yields a libpq URL, password included, once the PostgreSQL of `home` answers. Fetches and starts it if need be.

    The URL's user is the server's superuser.
    """
    folder = home.absolute() / "postgres"
    with hold("PostgreSQL", folder, partial(_prepare, folder), partial(_answers, folder)):
        yield _url(folder)


def _url(folder: Path) -> str:
    password, port = ((folder / name).read_text().strip() for name in ("password", "port"))
    return f"postgresql://{NAME}:{password}@{HOST}:{port}/{NAME}"


def _answers(folder: Path) -> bool:
    try:
        psycopg.connect(_url(folder), connect_timeout=5, sslmode="disable").close()
    except psycopg.OperationalError:
        return False
    return True


def _prepare(folder: Path) -> Server:
    programs = _fetch_programs()
    data = folder / "data"
    if not data.exists():
        _create(programs, folder)
    if not (folder / "password").exists():
        _set_password(programs, folder)
    address = ["-h", HOST, "-p", str(claim_port(folder / "port"))]
    return Server([str(programs / "postgres"), *address], signal.SIGINT, _popen_options(data))


def _is_root() -> bool:
    return os.geteuid() == 0


def _fetch_programs() -> Path:
    # Root's own cache is usually closed to the unprivileged user who has to run these.
    cache = platformdirs.site_cache_path("foreshock") if _is_root() else user_cache()
    return fetch_once(TITLE, cache / f"postgresql-{MAJOR_VERSION}", _install) / "bin"


def _install(prefix: Path) -> None:
    install_conda(TITLE, [f"postgresql {MAJOR_VERSION}.*"], prefix)
    if _is_root():  # whatever root's umask is
        for path in (prefix.parent, prefix, *prefix.rglob("*")):
            if not path.is_symlink():
                path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def _popen_options(data: Path) -> dict[str, Any]:
    """Returns how to run a PostgreSQL program on `data`: away from the user's PG* variables, and never as root."""
    environment = {"PGDATA": str(data), "LC_ALL": "C", "PATH": os.defpath}
    options = {"cwd": str(data), "env": environment}
    if not _is_root():
        return options
    if sys.platform == "linux":
        # The child enters `data` before it gives up root. This name for it passes through none of the folders above,
        # which can therefore stay closed.
        environment["PGDATA"] = "/proc/self/cwd"
    nobody = pwd.getpwnam("nobody")
    return {**options, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _create(programs: Path, folder: Path) -> None:
    """Makes `folder/data`, whole or not at all."""
    draft = folder / "data.new"
    shutil.rmtree(draft, ignore_errors=True)
    (folder / "password").unlink(missing_ok=True)
    draft.mkdir(mode=0o700)
    if _is_root():
        shutil.chown(draft, "nobody")
    _run([programs / "initdb", f"--username={NAME}", "--encoding=UTF8", "--locale=C", "--auth=reject"], draft)
    (draft / "pg_hba.conf").write_text(ACCESS)
    with (draft / "postgresql.conf").open("a") as configuration:
        configuration.write(SETTINGS)
    _run_sql(programs, draft, f"CREATE DATABASE {NAME}")
    draft.rename(folder / "data")


def _set_password(programs: Path, folder: Path) -> None:
    password = secrets.token_hex(24)
    _run_sql(programs, folder / "data", f"ALTER ROLE {NAME} PASSWORD '{password}'")
    draft = folder / "password.new"
    draft.touch(mode=0o600)
    draft.write_text(password)
    draft.replace(folder / "password")


def _run_sql(programs: Path, data: Path, statement: str) -> None:
    _run([programs / "postgres", "--single", "-c", "exit_on_error=on", "postgres"], data, f"{statement}\n")


def _run(command: list[str | Path], data: Path, text_in: str = "") -> None:
    status, output = run_child(command, text_in=text_in, **_popen_options(data))
    if status:
        raise ForeshockError(f"The local PostgreSQL could not be set up in {data.parent}:\n{last_lines(output)}")
