"""The report's charts, one part at a time."""

from flask import Blueprint, abort, render_template, request

from foreshock.console.answers import Awaited, kept_fresh, sources
from foreshock.console.cluster import Cluster, choose_cluster
from foreshock.report.sections import SECTIONS
from foreshock.report.survey import survey

pages = Blueprint("workload", __name__)

PARTS = {section.part.lower().replace(" ", "-"): section.part for section in SECTIONS}


def chosen_part() -> str:
    part = request.args.get("part", next(iter(PARTS)))
    return part if part in PARTS else abort(404, f"The workload has no part “{part}”.")


def surveyed(cluster: Cluster, part: str) -> Awaited:
    reader, sections = sources().reader, [section for section in SECTIONS if section.part == PARTS[part]]

    def work() -> object:
        return reader.using(lambda database: survey(database, cluster.name, sections))

    return Awaited(kept_fresh(("workload", cluster.name, part), work, survey=True))


@pages.get("/workload")
def workload() -> str:
    cluster, part = choose_cluster(), chosen_part()
    return render_template("workload.html", parts=PARTS, part=part, survey=surveyed(cluster, part))
