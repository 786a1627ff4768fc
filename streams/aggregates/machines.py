"""The runs that end on each machine, and the jobs whose tasks first fail there."""

from storage.aggregate_tables import MACHINE_RUNS, MACHINE_VICTIMS
from storage.totals import Chunk
from streams.aggregates.facts import Facts
from streams.aggregates.lives import Mark
from streams.aggregates.summing import summed
from streams.inputs import numbers
from streams.texts import hashes

_SPARE_BITS = 12  # of a hash, beyond what a float holds


def machine_runs(facts: Facts) -> Chunk | None:
    if not (ends := facts.marked(Mark.PLACED_END)).any():
        return None
    return summed(
        MACHINE_RUNS, {"runs": 1, "failures": facts.rows["failed"][ends]}, subjects=facts.ids("machine", ends)
    )


def machine_victims(facts: Facts) -> Chunk | None:
    """A task that has failed before would fail anywhere, and says little about the machine."""
    if not (firsts := facts.marked(Mark.FIRST_FAILURE)).any():
        return None
    keys = {"job_hash": hashes(facts.ids("job", firsts)), "family": numbers(facts.records, "family")[firsts]}
    columns = {name: digests >> _SPARE_BITS for name, digests in keys.items()} | {"tasks": 1}
    return summed(MACHINE_VICTIMS, columns, subjects=facts.ids("machine", firsts))
