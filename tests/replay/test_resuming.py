"""A replay that was begun by a release that rejected a row which this one reads."""

from contextlib import nullcontext

import pytest

from foreshock.deployment import deploy
from foreshock.replaying import Request, replay
from foreshock.settings import Settings
from replay.continuation import Conflict
from replay.formats import cells
from replay.trace import Selection, open_trace
from storage import tables
from tests.sites import Site

TASK = "{second}000000,,{job},0,5,1,ann,0,0,0.1,0.1,0,0\n"
MACHINE = "{second}000000,{job},0,platform,0.5,0.5\n"


@pytest.fixture
def send(kafka, database_url, tmp_path):
    """No worker runs, so a replay stays unfinished, and only a reject that is put there is stored."""
    site = Site(kafka, database_url, tmp_path)
    with deploy(Settings(kafka=kafka, database_url=database_url, prefix=site.prefix, home=tmp_path)) as deployment:

        def run(row, ids, from_second=700, stored_rejects=0):
            path = tmp_path / f"from-{from_second}.csv"
            path.write_text("".join(row.format(second=from_second + n, job=job) for n, job in enumerate(ids)))
            replay(deployment, Request(open_trace(path), "cell", Selection(), None, None, False), wait=False)
            with deployment.database.engine.begin() as connection:
                for _ in range(stored_rejects):
                    connection.execute(tables.rejects.insert().values(cluster="cell"))

        yield run


@pytest.mark.parametrize(
    ("row", "earlier", "stored_rejects"),
    [(TASK, [], 0), (TASK, ["1", "x"], 0), (MACHINE, [], 2)],
    ids=["nothing stored yet", "a later replay", "no jobs"],
)
@pytest.mark.parametrize(("last", "moves"), [("1.5634546289E+10", True), ("3.76E+11", False)])
def test_it_resumes_only_with_the_same_numbering(send, monkeypatch, row, earlier, stored_rejects, last, moves):
    if earlier:
        send(row, earlier, from_second=650, stored_rejects=1)
    ids = ["1", "2", "2", "x", last]
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(cells, "_SCIENTIFIC", "^(?P<decimals>none)(?P<exponent>0)$")
        send(row, ids, stored_rejects=stored_rejects)
    with pytest.raises(Conflict, match="read some of their rows differently") if moves else nullcontext():
        send(row, ids)
