"""A worker that kills or freezes itself at a chosen point, when a file in its home says so.

The file is `sabotage-PID` and holds a point and a signal, such as `transaction SIGKILL`. With UNFENCED set in the
environment, the worker writes without checking its epoch or the stored offset.
"""

import os
import signal
from pathlib import Path

from foreshock.cli import main
from foreshock.services.openmp import load_openmp

ORDERS = Path(os.environ["FORESHOCK_HOME"], f"sabotage-{os.getpid()}")


def reach(point):
    try:
        wanted, signal_name = ORDERS.read_text().split()
        if wanted == point:
            ORDERS.unlink()
            os.kill(os.getpid(), signal.Signals[signal_name])
    except (FileNotFoundError, ValueError):
        pass


def sabotage(owner, name, before=None, after=None, when=lambda *_: True):
    original = getattr(owner, name)

    def wrapped(*arguments):
        if when(*arguments):
            reach(before)
        result = original(*arguments)
        if when(*arguments):
            reach(after)
        return result

    setattr(owner, name, wrapped)


def advance_unfenced(writer, cursor, offsets):
    claim = writer._claim
    statement = "UPDATE foreshock_data.partitions SET next_offset = greatest(next_offset, $1) WHERE partition = $2"
    cursor.executemany(statement, [(offsets.stop, claim.partition)])
    return True


if __name__ == "__main__":
    load_openmp()
    from storage import outbox, ownership
    from storage.writer import Writer
    from streams.worker import lane

    lane.MIN_RECORDS_PER_CHECKPOINT = 2_000
    sabotage(Writer, "commit", before="scored", after="committed", when=lambda _, __, batch: batch.rows)
    sabotage(Writer, "_write", after="transaction", when=lambda _, __, batch: batch.rows)
    sabotage(ownership, "point_to", before="checkpoint", after="pointer")
    sabotage(outbox, "remove", before="outbox")
    if os.environ.get("UNFENCED"):
        Writer._advance = advance_unfenced
    main()
