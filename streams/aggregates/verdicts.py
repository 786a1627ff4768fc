"""Failures against finishes, by each thing that the task asked for."""

from storage.aggregate_tables import FACTORS, VERDICTS
from storage.totals import Chunk
from streams.aggregates.facts import Facts
from streams.aggregates.summing import power_of_two, summed


def verdicts(facts: Facts) -> Chunk | None:
    if not len(rows := facts.verdicts):
        return None
    common = {"first": rows["first_judged"], "failed": rows["failed"], "finished": ~rows["failed"]}
    values = [power_of_two(rows[name]) if name.endswith("_request") else rows[name] for name in FACTORS]
    return summed(VERDICTS, *(common | {"factor": factor, "value": value} for factor, value in enumerate(values)))
