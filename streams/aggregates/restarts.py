"""The runs that follow a failure or an eviction: where and how soon they start, and how they end."""

from records.schema import SECOND_US
from storage.aggregate_tables import RESTART_ENDS, RESTARTS
from storage.totals import Chunk
from streams.aggregates.facts import Facts
from streams.aggregates.lives import Mark
from streams.aggregates.summing import summed, time_bin


def restarts(facts: Facts) -> Chunk | None:
    if not len(rows := facts.where(facts.marked(Mark.RESTART))):
        return None
    keys = {"cause": rows["cause"], "killer": rows["was_killer"], "same_machine": rows["same_machine"]}
    waits = {"bin": time_bin(rows["wait_us"]), "count": 1, "seconds": rows["wait_us"] / SECOND_US}
    return summed(RESTARTS, keys | waits)


def restart_ends(facts: Facts) -> Chunk | None:
    if not len(rows := facts.where(facts.marked(Mark.RESTART_END))):
        return None
    keys = {name: rows[name] for name in ("cause", "same_machine", "decade", "outcome")}
    return summed(RESTART_ENDS, keys | {"killer": rows["was_killer"], "count": 1})
