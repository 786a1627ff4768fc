"""Records per CPU second of intake's decoder, and of all of intake (which needs kcat): python -m bench.intake"""

import json
import os
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

from bench.rig import memory_mib, scratch_site
from replay.intake.decoding import decode
from replay.intake.reader import BATCH_MESSAGES
from tests.sites import until

PIPED_RECORDS = 900_000


def messages(count: int, start_s: float) -> list[bytes]:
    """Nine usage windows to each task event, 25,000 to a second of event time."""

    def record(number: int) -> dict:
        end, start = (datetime.fromtimestamp(start_s + number / 25_000 - ago, UTC).isoformat() for ago in (0, 60))
        ids = {"time": end, "job": f"job-{number % 997}", "task": str(number % 101), "machine": f"node-{number % 500}"}
        if number % 10:
            used = {"cpu_avg": 0.25, "cpu_peak": 0.5, "memory_avg": 1e9 + number, "memory_peak": 2e9 + number}
            return {"kind": "usage", "start": start, **ids, **used}
        asked = {"owner": f"user-{number % 997 % 40}", "tier": "batch", "cpu_request": 1, "memory_limit": 4e9}
        return {"kind": "task", "type": "schedule", **ids, **asked}

    return [json.dumps(record(number)).encode() for number in range(count)]


def decoder() -> None:
    good = messages(BATCH_MESSAGES, time.time() - 3600)
    some_bad = [message[:-9] if number % 100 == 0 else message for number, message in enumerate(good)]
    for name, batch in {"all good": good, "1% bad": some_bad}.items():
        decode(batch, time.time())
        began_s = time.process_time()
        for _ in range(20):
            decode(batch, time.time())
        print(f"Decoder, {name}: {20 * len(batch) / (time.process_time() - began_s):,.0f} records per CPU second")


def whole() -> None:
    """Pipes history in with kcat while intake runs. No worker does, so the count stays under the one that pauses it."""
    lines = b"\n".join(messages(PIPED_RECORDS, time.time() - 86_400))
    with scratch_site() as site, site.running("intake", "--no-learn") as process:
        until(lambda: "Reading" in process.log.read_text(), "intake")
        began_s = _cpu_s(process.pid)
        subprocess.run(["kcat", "-P", "-b", site.kafka, "-t", f"{site.prefix}.records"], input=lines, check=True)
        until(lambda: site.value("select records from intake_counts") == PIPED_RECORDS, "the records")
        rate, late = PIPED_RECORDS / (_cpu_s(process.pid) - began_s), site.value("select late from intake_counts")
        print(f"Intake: {rate:,.0f} records per CPU second, {late} late, {memory_mib(process.pid, 'VmHWM'):.0f} MiB")


def _cpu_s(pid: int) -> float:
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    decoder()
    whole()
