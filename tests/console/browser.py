"""Chromium, and a console to point it at, for tests and benchmarks."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.sites import until

COMPLETE = "footer:not([data-every-s='0.5'])"
"""Is on a page once nothing is left to be worked out for it."""


def chromium_path():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


def announced(process):
    """Returns the console's address, once the process has printed it."""

    def address():
        assert process.poll() is None, process.log.read_text()
        return re.search(r"console\s+(?:is at )?(http\S+)", process.log.read_text())

    return until(address, "the console's address")[1]
