"""Runs Slurm's own commands. No shell is involved, and what they print is taken as data alone."""

import logging
import os
import secrets
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from records.errors import ForeshockError
from replay.formats.slurm import FORMAT
from replay.formats.slurm.columns import SACCT
from replay.formats.slurm.parsable import Parsable
from replay.reading import parsed_schema
from replay.recognition import recognise

log = logging.getLogger(__name__)

SACCT_TIMEOUT_S = 600
IDS_AT_A_TIME = 500
FIELDS = (
    *("JobID", "JobIDRaw", "User", "Account", "Partition", "QOS", "Priority", "State", "ExitCode"),
    *("Submit", "Start", "End", "NodeList", "ReqCPUS", "ReqTRES", "AllocTRES", "TotalCPU", "MaxRSS"),
    *("TRESUsageInTot", "JobName"),  # The name goes last, because it can hold line feeds.
)
# Times go both ways with no zone in between, and an array's list of tasks is never cut short.
_ENVIRONMENT = {"TZ": "UTC", "SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
_HOPELESS = {
    "accounting storage is disabled": (
        "Slurm's accounting is off, so sacct has nothing to tell. It takes slurmdbd, and "
        "AccountingStorageType=accounting_storage/slurmdbd in slurm.conf."
    ),
    "Could not establish a configuration source": (
        "sacct finds no slurm.conf. Run this on a machine of the Slurm cluster, or set SLURM_CONF."
    ),
}


class Unanswered(Exception):
    """A command failed, and may work later. The message says how."""


@dataclass(frozen=True)
class Scope:
    """Which jobs to watch. Empty means all."""

    partitions: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()


def call(program: str, arguments: Sequence[str], timeout_s: float) -> tuple[str, str]:
    """Returns what it printed, and its complaints. Raises Unanswered, or ForeshockError if trying again cannot help."""
    try:
        done = subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="backslashreplace",
            env=os.environ | _ENVIRONMENT,
            timeout=timeout_s,
        )
    except subprocess.TimeoutExpired:
        raise Unanswered(f"{program} gave no answer in {timeout_s:.0f} s") from None
    except OSError as error:
        raise Unanswered(f"{program} cannot be run: {error.strerror}") from None
    if done.returncode:
        for sign, advice in _HOPELESS.items():
            if sign in done.stderr:
                raise ForeshockError(advice)
        raise Unanswered(f"{program} failed: {last_line(done.stderr) or f'exit code {done.returncode}'}")
    return done.stdout, done.stderr


def last_line(complaints: str) -> str:
    return complaints.strip().rpartition("\n")[2][:300]


def check() -> None:
    """Raises ForeshockError unless sacct works, or may do so later."""
    if not shutil.which("sacct"):
        raise ForeshockError(
            "sacct is not on the PATH. Run this on a machine that has Slurm's commands, such as a login node. "
            "Elsewhere, `foreshock run FILE` replays what sacct has written."
        )
    with suppress(Unanswered):
        call("sacct", ["--allocations", "--starttime=now"], 30)


def jobs_during(scope: Scope, from_s: int, until_s: int) -> pa.Table:
    """Returns the parsed rows, as they are now, of the jobs that were eligible or running in that time."""
    chosen = {"--partition": scope.partitions, "--accounts": scope.accounts}
    return _sacct([*_span(from_s, until_s), *(f"{flag}={','.join(names)}" for flag, names in chosen.items() if names)])


def jobs_named(ids: Sequence[str], from_s: int, until_s: int) -> list[pa.Table]:
    """Like `jobs_during`, with no steps. Only this way does sacct show jobs that are held, or may not start yet."""
    batches = (ids[first : first + IDS_AT_A_TIME] for first in range(0, len(ids), IDS_AT_A_TIME))
    return [_sacct([*_span(from_s, until_s), "--allocations", f"--jobs={','.join(batch)}"]) for batch in batches]


def _span(from_s: int, until_s: int) -> list[str]:
    first, last = (time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(moment_s)) for moment_s in (from_s, until_s))
    return [f"--starttime={first}", f"--endtime={last}"]


def _sacct(selection: list[str]) -> pa.Table:
    # No job can have this separator in its name, so no name can pass for a row.
    separator = f"<{secrets.token_hex(5)}>"
    layout = ["--parsable2", f"--delimiter={separator}", "--noconvert", f"--format={','.join(FIELDS)}"]
    printed, complaints = call("sacct", ["--allusers", "--duplicates", "--local", *layout, *selection], SACCT_TIMEOUT_S)
    header = separator.join(FIELDS)
    if not printed.startswith(header):
        raise Unanswered(f"sacct did not print the columns that were asked for: {last_line(complaints or printed)}")
    tables = [parsed_schema(SACCT).empty_table()]
    with TemporaryDirectory(prefix="foreshock-") as folder:
        path = Path(folder, "sacct")
        path.write_text(printed.replace("\N{REPLACEMENT CHARACTER}", "?"), encoding="utf-8")
        [reading] = recognise(path, Parsable(path, separator, header, header_line=1), [FORMAT])
        for block in reading.blocks():
            tables.append(block.staged)
            for row in block.bad.to_pylist() if block.bad else ():
                if separator in row["raw"]:  # Any other line is the rest of a name.
                    _report(row["raw"].partition(separator)[0], row["reason"])
    return pa.concat_tables(tables)


@lru_cache(maxsize=10_000)
def _report(job: str, reason: str) -> None:
    """Says it once, though the row comes again with every poll."""
    log.warning("sacct's row for job %r cannot be used: %s.", job, reason)
