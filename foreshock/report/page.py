"""Lays a survey out as one HTML file, which loads nothing."""

from importlib.metadata import version
from itertools import groupby

import jinja2
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from foreshock.report.survey import Survey


def page(survey: Survey) -> str:
    parts = {part: list(sections) for part, sections in groupby(survey.sections, lambda pair: pair[0].part)}
    return render("report.html", subject=survey.subject, parts=parts)


def render(template: str, **values: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("foreshock.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["plotly_json"] = to_json_plotly  # it escapes <, > and /, so no name can end a script element
    return templates.get_template(template).render(**values, plotly=get_plotlyjs(), version=version("foreshock"))
