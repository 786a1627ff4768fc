"""Slurm's accounting records, as `sacct --parsable2` or `sacct --json` prints them."""

from collections.abc import Iterator

from records.codes import Kind
from records.errors import ForeshockError
from replay.formats.clock import Clock
from replay.formats.layout import Format
from replay.formats.slurm.columns import SACCT
from replay.formats.slurm.document import open_document
from replay.formats.slurm.parsable import open_parsable
from replay.formats.slurm.runs import RECORDS, find_runs
from replay.formats.staging import Stage


def _combine(stage: Stage, clock: Clock) -> Iterator[tuple[Kind, str]]:
    counts = "count(DISTINCT site), count(*) FILTER (sacct_id.step IS NULL)"
    [(sites, jobs)] = stage.duck.sql(f"SELECT {counts} FROM sacct").fetchall()
    if not jobs:
        raise ForeshockError(
            "sacct's output holds no job with a time: at most steps. Without --allusers and --starttime, sacct shows "
            "only your own jobs of today, and its --format must include Submit,Start,End."
        )
    for _ in stage.in_shares("sacct_id.job", SACCT.name, weight=5):
        find_runs(stage.duck, clock.timezone, by_site=sites > 1, by_generation=True)
        yield from RECORDS.items()


FORMAT = Format(
    name="slurm",
    tables=(SACCT,),
    timezone="UTC",
    file_pattern="sacct",
    combine=_combine,
    openers=(open_document, open_parsable),
    notes=("Where sacct's times name no zone, they are read as UTC, unless --timezone gives the cluster's.",),
)
