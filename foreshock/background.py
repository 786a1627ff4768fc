"""Work in a thread that, unlike an executor's, does not keep the process from ending."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def in_background(name: str, work: Callable[[], None]) -> Future[None]:
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            work()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return outcome
