"""Stores half of a story with an earlier release, and keeps all that it wrote, for later releases to continue.

From a checkout of that release, with a recent pg_dump on the PATH: PYTHONPATH=. python PATH/TO/capture.py ARCHIVE.zip
"""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from foreshock.services.postgres import local_postgres
from models.file import Model
from records.codes import EventType
from storage.database import Database
from streams.worker import checkpoint
from tests.bypass import Bypass
from tests.sites import new_database
from tests.story import Story

CLUSTER = "released"


def halves():
    """A crash loop and a leak, both under way at the end of the first half."""
    story = Story().job(EventType.SCHEDULE, "web").crash(4, reason="Error", exit_code=1)
    story.job(EventType.SCHEDULE, "cache").start("a")
    for window in range(8):
        story.use(memory=0.4 + 0.04 * window, cpi=1.2)
    middle = len(story.rows)
    story.about(job="web").crash(2, "0").about("a", job="cache").wait(-42)
    for window in range(8, 14):
        story.use(memory=0.4 + 0.04 * window, cpi=1.2)
    records = story.fail().wait(hours=2).start("b").table()
    return records[:middle], records[middle:]


def capture(archive, url):
    starter = Model.starter()
    bypass = Bypass(Database(url), CLUSTER, model=Model("small", runs=starter.runs, forecaster=starter.forecaster))
    for half in halves():
        bypass.publish(half)
    bypass.work(0)
    archive.writestr("checkpoint", b"".join(checkpoint.dump(bypass.processors[0].clusters)))
    archive.writestr("frame", bypass.logs.frames[0][1])
    dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", url], text=True)
    archive.writestr("database.sql", "".join(line for line in dump.splitlines(True) if not line.startswith("\\")))


if __name__ == "__main__":
    with (
        zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_LZMA) as archive,
        tempfile.TemporaryDirectory() as home,
        local_postgres(Path(home)) as postgres,
        new_database(postgres) as url,
    ):
        capture(archive, url)
