"""Writes the reference pages from the code's own declarations: python -m docs.generate"""

import json
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from prometheus_client.metrics import MetricWrapperBase
from pydantic import BaseModel

from foreshock.delivery import metrics as delivery_metrics
from foreshock.settings import Settings
from records.asyncapi import documents
from records.broker import Topics
from replay.collectors import metrics as collector_metrics
from replay.intake import metrics as intake_metrics
from storage.views import VIEWS
from streams.worker import metrics as worker_metrics

FOLDER = Path(__file__).parent
MARK = "<!-- Below this line, `python -m docs.generate` writes the page. -->"


def table(heading: tuple[str, ...], rows: Iterable[Iterable[object]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(str(cell).replace('|', '&#124;') for cell in line)} |\n" for line in lines)


def views() -> str:
    index = table(("View", "Holds"), ((f"[`{view.name}`](#{view.name})", view.meaning) for view in VIEWS))
    sections = (
        f"\n### {view.name}\n\n" + table(("Column", "Meaning"), ((f"`{c.name}`", c.meaning) for c in view.columns[1:]))
        for view in VIEWS
    )
    return index + "".join(sections)


def settings() -> str:
    def rows(model: type[BaseModel], prefix: str = "") -> Iterable[tuple[str, object, object]]:
        for name, field in model.model_fields.items():
            if isinstance(field.default, BaseModel):
                yield from rows(type(field.default), f"{name}.")
            else:
                shown = field.default not in (None, ()) and not isinstance(field.default, Path)
                yield f"`{prefix}{name}`", f"`{str(field.default).lower()}`" if shown else "", field.description

    return table(("Setting", "Default", "Meaning"), rows(Settings))


def metrics(*modules: ModuleType) -> str:
    values = (value for module in modules for value in vars(module).values())
    declared = (value.describe()[0] for value in values if isinstance(value, MetricWrapperBase))
    rows = ((f"`{m.name}{'_total' * (m.type == 'counter')}`", m.type, m.documentation) for m in declared)
    return table(("Metric", "Type", "Meaning"), rows)


def operations() -> str:
    every = metrics(worker_metrics, intake_metrics, collector_metrics, delivery_metrics)
    return f"{settings()}\n## Metrics\n\n{every}"


def producers() -> str:
    def values(schema: dict) -> str:
        if "anyOf" in schema:
            return " or ".join(values(option) for option in schema["anyOf"] if option.get("type") != "null")
        return ", ".join(f"`{name}`" for name in schema.get("enum", ())) or schema.get("format") or schema["type"]

    sections = ["## Fields\n\nRequired fields are bold.\n"]
    for record in documents(Topics())["record"]["$defs"].values():
        fields = dict(record["properties"])
        [kind] = fields.pop("kind")["enum"]
        marks = {name: "**" if name in record["required"] else "" for name in fields}
        rows = ((f"{marks[name]}`{name}`{marks[name]}", values(f), f["description"]) for name, f in fields.items())
        heading = f'### `"kind": "{kind}"`\n\n{record["description"]}\n\n'
        sections.append(heading + table(("Field", "Values", "Meaning"), rows))
    return "\n".join(sections)


def pages() -> dict[Path, str]:
    made = {FOLDER / "sql.md": views, FOLDER / "operations.md": operations, FOLDER / "producers.md": producers}
    written = {path: f"{path.read_text().partition(MARK)[0]}{MARK}\n\n{make()}" for path, make in made.items()}
    schemas = documents(Topics()).items()
    return written | {FOLDER / "schemas" / f"{name}.json": json.dumps(s, indent=2) + "\n" for name, s in schemas}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
