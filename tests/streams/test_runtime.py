"""A worker also starts where the C library is not glibc, as on macOS."""

from unittest.mock import Mock

from records import allocation
from streams.worker import runtime


def test_another_c_library_is_left_alone(monkeypatch):
    monkeypatch.setattr(allocation.platform, "libc_ver", lambda: ("", ""))
    monkeypatch.setattr(allocation.ctypes, "CDLL", lambda _: object())
    monkeypatch.setattr(runtime.gc, "set_threshold", tuned := Mock())
    runtime.tune_runtime()
    tuned.assert_called_once()
