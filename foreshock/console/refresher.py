"""Keeps the results of slow work, and renews them in the background for as long as someone asks."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from records.errors import ForeshockError

log = logging.getLogger(__name__)

REST_FACTOR = 10
"""Work rests for this many times as long as it took, so an open page takes a tenth of one database session at most."""
RETRY_S = 2


@dataclass(frozen=True)
class Result:
    """With neither `value` nor `problem`, the work has not been done yet. A problem leaves the old value in place."""

    value: Any = None
    made_s: float = 0.0
    problem: str | None = None


@dataclass
class Slot:
    result: Result = Result()
    due_s: float = 0.0
    done: threading.Event = field(default_factory=threading.Event)

    def latest(self, deadline_s: float) -> Result:
        """Waits for work that is under way, until that time of the monotonic clock at the most."""
        self.done.wait(max(deadline_s - time.monotonic(), 0))
        return self.result


class Refresher:
    def __init__(self, at_once: int, kept: int, fresh_s: float) -> None:
        self._turns = threading.Semaphore(at_once)
        self._kept, self._fresh_s = kept, fresh_s
        self._slots: OrderedDict[Hashable, Slot] = OrderedDict()
        self._lock = threading.Lock()

    def ask(self, key: Hashable, work: Callable[[], Any]) -> Slot:
        """Returns at once, having started `work` unless it is under way or its result is fresh."""
        with self._lock:
            slot = self._slots.setdefault(key, Slot())
            self._slots.move_to_end(key)
            if len(self._slots) > self._kept:
                self._slots.popitem(last=False)
            if slot.due_s <= time.monotonic():
                slot.due_s, slot.done = float("inf"), threading.Event()
                # An executor's threads would keep the process from ending.
                threading.Thread(target=self._renew, args=(key, slot, work), daemon=True).start()
            return slot

    def _renew(self, key: Hashable, slot: Slot, work: Callable[[], Any]) -> None:
        done = slot.done
        with self._turns:
            began_s, rest_s = time.monotonic(), self._fresh_s
            try:
                if self._slots.get(key) is slot:  # or else so much was asked meanwhile that nobody will see it
                    slot.result = Result(work(), began_s)
            except Exception as error:
                if not isinstance(error, ForeshockError):
                    log.exception("Work in the background failed.")
                said = str(error) if isinstance(error, ForeshockError) else "It failed. The console's log says why."
                slot.result, rest_s = Result(slot.result.value, slot.result.made_s, said), RETRY_S
            ended_s = time.monotonic()
            slot.due_s = ended_s + max(rest_s, REST_FACTOR * (ended_s - began_s))
            done.set()
