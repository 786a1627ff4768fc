"""Writes the reference pages from the code's own declarations: python -m docs.generate"""

from collections.abc import Iterable
from pathlib import Path

from prometheus_client.metrics import MetricWrapperBase
from pydantic import BaseModel

from foreshock.settings import Settings
from storage.views import VIEWS
from streams.worker import metrics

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


def worker_metrics() -> str:
    declared = (value.describe()[0] for value in vars(metrics).values() if isinstance(value, MetricWrapperBase))
    rows = ((f"`{m.name}{'_total' * (m.type == 'counter')}`", m.type, m.documentation) for m in declared)
    return table(("Metric", "Type", "Meaning"), rows)


def pages() -> dict[Path, str]:
    made = {FOLDER / "sql.md": views, FOLDER / "settings.md": settings, FOLDER / "deployment.md": worker_metrics}
    return {path: f"{path.read_text().partition(MARK)[0]}{MARK}\n\n{make()}" for path, make in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
