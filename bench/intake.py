"""Records per CPU second of intake's decoder, with and without bad records: python -m bench.intake"""

import json
import time
from datetime import UTC, datetime

from replay.intake.decoding import decode
from replay.intake.reader import BATCH_MESSAGES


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


if __name__ == "__main__":
    good = messages(BATCH_MESSAGES, time.time() - 3600)
    some_bad = [message[:-9] if number % 100 == 0 else message for number, message in enumerate(good)]
    for name, batch in {"all good": good, "1% bad": some_bad}.items():
        decode(batch, time.time())
        began_s = time.process_time()
        for _ in range(20):
            decode(batch, time.time())
        print(f"{name}: {20 * len(batch) / (time.process_time() - began_s):,.0f} records per CPU second")
