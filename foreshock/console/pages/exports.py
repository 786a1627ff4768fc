"""Every table as CSV."""

import io
import json
from datetime import datetime
from typing import Any

from flask import Blueprint, Response, abort, request

from foreshock.console import formats
from foreshock.console.answers import sources
from foreshock.console.cluster import choose_cluster
from foreshock.console.pages.workload import chosen_part, surveyed
from foreshock.console.reader import QUERIES, Row
from foreshock.tabulation import write_csv
from storage.query import Answer

pages = Blueprint("exports", __name__)

MOST_ROWS = 10_000


@pages.get("/csv/<name>")
def table(name: str) -> Response:
    """Has the rows of the page's table and those that follow them."""
    asked = QUERIES.get(name) or abort(404, f"There is no table “{name}”.")
    if lacking := [parameter for parameter in asked.parameters if parameter not in request.args]:
        abort(400, f"This address lacks its “{lacking[0]}”. It may have been cut short.")
    names, rows = sources().reader.table(asked, {key: request.args[key] for key in asked.parameters}, MOST_ROWS)
    if names == ["item"] and all(isinstance(row["item"], dict) for row in rows):  # a list in an alert's evidence
        rows = [row["item"] for row in rows]
        names = list(dict.fromkeys(key for row in rows for key in row))
    return _as_csv(name, names, rows)


@pages.get("/csv/workload/<name>")
def chart(name: str) -> Response:
    """Has the rows that the page's chart was drawn from."""
    survey = surveyed(choose_cluster(), chosen_part()).result.value
    if survey is None:
        abort(503, "These figures are still being worked out. Reload in a moment.")
    panels = {panel.name: panel for _, own in survey.sections for panel in own}
    rows = panels[name].rows if name in panels else abort(404, f"There is no chart “{name}”.")
    return _as_csv(name, list(rows.columns), rows.astype(object).where(rows.notna(), None).to_dict("records"))


def _as_csv(name: str, names: list[str], rows: list[Row]) -> Response:
    """All cells go as text, which the writer keeps from being a formula unless it is a plain number."""
    out = io.StringIO()
    cells = (tuple(_cell(row.get(column)) for column in names) for row in rows)
    write_csv(Answer([(column, "text") for column in names], cells), out)
    response = Response(out.getvalue(), mimetype="text/csv")
    response.headers.set("Content-Disposition", "attachment", filename=f"{name}.csv")
    return response


def _cell(value: Any) -> str | None:
    match value:
        case None | str():
            return value
        case datetime():
            return formats.stamp(value)
        case bool() | list() | dict():
            return json.dumps(value, ensure_ascii=False)
    return str(value)
