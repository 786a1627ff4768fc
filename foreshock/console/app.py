"""The application: its pages, what every template can use, and the pages for when something is amiss."""

import gzip
import re
import time
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zlib import crc32

import jinja2
import psycopg
from flask import Flask, Response, abort, g, render_template, request, url_for
from flask.typing import ResponseReturnValue
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs
from werkzeug.exceptions import HTTPException

from foreshock.console import evidence, formats
from foreshock.console.answers import Sources
from foreshock.console.guard import guard
from foreshock.console.kinds import kind
from foreshock.console.pages import alerts, exports, jobs, machine, models, overview, search, workload
from foreshock.console.reader import Reader, Unavailable
from foreshock.report import wording
from records.wording import cause, counted
from storage.database import first_line

PAGES = (overview, alerts, jobs, machine, search, workload, models, exports)
FILTERS = (
    *(formats.number, formats.percent, formats.risk, formats.quantity, formats.span, formats.when, formats.ago),
    *(formats.effort, formats.stamp, formats.words, wording.capital, cause, counted, kind),
)
KEPT_S = 365 * 86_400
"""For how long browsers keep files. The address of each changes with its content."""
LONGEST_ADDRESS = 16_384


def create_app(reader: Reader, url: str, token: str | None) -> Flask:
    """`url` is where users reach it. With a `token`, they must sign in."""
    app = Flask(__name__)
    app.extensions["foreshock"] = Sources(reader)
    app.config["SEND_FILE_MAX_AGE_DEFAULT"] = KEPT_S
    app.url_map.strict_slashes = False  # its redirect would not know the scheme that a proxy speaks
    _prepare_templates(app)
    guard(app, url, token)
    for page in PAGES:
        app.register_blueprint(page.pages)
    app.before_request(_begin)
    app.add_url_rule("/healthz", "healthz", lambda: Response("ok\n", mimetype="text/plain"))
    app.add_url_rule("/plotly.js", "plotly", _plotly)
    app.register_error_handler(HTTPException, _refused)
    app.register_error_handler(Unavailable, _unavailable)
    app.register_error_handler(psycopg.DataError, _misspelt)
    return app


def _prepare_templates(app: Flask) -> None:
    app.jinja_options = {"undefined": jinja2.StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    static = {file.name: crc32(file.read_bytes()) for file in Path(__file__).with_name("static").iterdir()}
    templates = app.jinja_env
    templates.filters |= {function.__name__: function for function in FILTERS}
    templates.filters |= {"plotly_json": to_json_plotly}  # which escapes <, > and /
    templates.globals |= {
        "asset": lambda name: url_for("static", filename=name, v=f"{static[name]:x}"),
        "link": _link,
        "evidence": evidence,
        "OUTCOMES": formats.OUTCOMES,
        "map_styles": "".join(re.findall(r'getElementById\("([0-9a-f]{64})"', get_plotlyjs())[:1]),
        "versions": {name: version(name) for name in ("foreshock", "plotly")},
    }
    for name in templates.list_templates():
        templates.get_template(name)  # compiled now, and not while the first visitor waits


def _link(endpoint: str, **values: Any) -> str:
    """Ids go after the question mark, where no server or browser takes a slash or a dot for part of the path."""
    return url_for(endpoint, cluster=g.cluster.name, **values)


def _begin() -> None:
    g.began_s = time.monotonic()
    if len(request.query_string) > LONGEST_ADDRESS:
        abort(414)
    if any("\0" in value for value in (request.path, *request.args.values())):
        abort(400, "No name holds a null character.")


@cache
def _packed_plotly() -> bytes:
    return gzip.compress(get_plotlyjs().encode(), 4)


def _plotly() -> Response:
    headers = {"Content-Encoding": "gzip", "Cache-Control": f"private, max-age={KEPT_S}, immutable"}
    return Response(_packed_plotly(), headers=headers, mimetype="text/javascript")


def _refused(error: HTTPException) -> ResponseReturnValue:
    headers = [(name, value) for name, value in error.get_headers() if name == "Allow"]
    problem = {404: "Not found", 500: "The console has met a fault"}.get(error.code or 0, error.name)
    advice = "Its log says more. Other pages may still work." if error.code == 500 else error.description
    if error.code == 404 and not request.endpoint:
        advice = "The console has no page at this address."
    return render_template("trouble.html", problem=problem, advice=advice, passing=False), error.code or 500, headers


def _unavailable(error: Unavailable) -> ResponseReturnValue:
    return render_template("trouble.html", problem=str(error), advice=error.advice, passing=True), 503


def _misspelt(error: psycopg.DataError) -> ResponseReturnValue:
    advice = wording.capital(first_line(error))
    return render_template("trouble.html", problem="This address cannot be used", advice=advice, passing=False), 400
