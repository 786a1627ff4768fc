"""What policies for failing tasks would have saved and cost. `foreshock whatif` prices them, as no view can."""

import shlex
from dataclasses import asdict, replace

import pandas as pd

from foreshock.report import figures as f
from foreshock.report.chart import Chart, Panel, Parts
from foreshock.report.snapshot import Snapshot
from foreshock.report.subject import Subject, Units
from foreshock.report.wording import amount, percent
from foreshock.whatif import whatif
from records.wording import counted
from storage.tables import SCHEMA

_NO_ACCESS = "Pricing policies needs the tables behind the views, which this login may not read."


def _draw(rows: pd.DataFrame, units: Units) -> Parts:
    measures = {
        "schedulings_saved": ("Schedulings saved", "Number of schedulings", f.GREEN),
        "cpu_hours_saved": ("CPU saved", f"CPU of failed runs ({units.cpu_hours})", f.GREEN),
        "memory_hours_saved": ("Memory saved", f"Memory of failed runs ({units.memory_hours})", f.GREEN),
        "tasks_lost": ("Tasks lost that would have finished", "Number of tasks", f.RED),
        "tasks_running": ("Tasks given up that are still running", "Number of tasks", f.ORANGE),
        "tasks_delayed": ("Tasks that would have finished later", "Number of tasks", f.ORANGE),
    }
    for column, (title, unit, colour) in measures.items():
        values = rows[column] if "hours" in column else rows[column].round()
        trace = f.bars("", rows["policy"], values, colour, values.map(amount))
        x = f.axis(unit, range=[0, 1.1 * values.max() or 5])
        yield f.figure(title, [trace], x, f.list_axis("Policy", rows["policy"], longest=40))
    saving = rows[rows["schedulings_saved"] > 0].sort_values("schedulings_saved", ascending=False, kind="stable")
    if saving.empty:
        yield f"None of the {len(rows)} policies that were priced would have saved a scheduling."
        return
    yield f"Of {len(rows)} policies priced, the one that saves most schedulings is {_price(saving.iloc[0], units)}"
    if saving["tasks_lost"].iloc[0] and len(harmless := saving[saving["tasks_lost"] == 0]):
        yield f"Without losing a task that finished, most are saved by {_price(harmless.iloc[0], units)}"


def _price(row: pd.Series, units: Units) -> str:
    costs = {
        f"lost {counted(row.tasks_lost, 'task')} that went on to finish": row.tasks_lost,
        f"given up {counted(row.tasks_running, 'task')} still running": row.tasks_running,
        f"delayed {counted(row.tasks_delayed, 'task')} that finished": round(row.tasks_delayed),
    }
    cost = " and ".join(said for said, number in costs.items() if number)
    return (
        f"“{row.policy}”. It would have saved {counted(row.schedulings_saved, 'scheduling')} "
        f"({percent(row.schedulings_saved / row.schedulings)}) and {amount(row.cpu_hours_saved)} {units.cpu_hours} of "
        f"CPU, {f'but {cost}' if cost else 'and lost no task that went on to finish'}."
    )


class _Priced(Chart):
    def answer(self, stored: Snapshot, subject: Subject) -> Panel:
        command = f"foreshock whatif --cluster {shlex.quote(subject.name)} --json"
        if not stored.rows(f"SELECT has_schema_privilege('{SCHEMA}', 'usage')").iloc[0, 0]:
            return replace(self, missing=_NO_ACCESS).panel("Command", command, pd.DataFrame(), subject.units)
        comparison = whatif(stored, subject.name)
        rows = pd.DataFrame(map(asdict, comparison.prices if comparison.failures else []))
        panel = self.panel("Command", command, rows.assign(schedulings=comparison.schedulings), subject.units)
        return replace(panel, assumptions=tuple(comparison.assumptions))


CHARTS: list[Chart] = [
    _Priced(
        title="Price of each policy",
        query="",
        missing="No task event tells of a failure, so there is nothing to price.",
        note="Each policy is priced on its own, by going through the stored runs of the tasks that have failed.",
        draw=_draw,
    )
]
