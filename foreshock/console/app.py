"""The application."""

from flask import Flask

from foreshock.console.reader import Reader


def create_app(reader: Reader, url: str, token: str | None) -> Flask:
    app = Flask(__name__)

    @app.get("/healthz")
    def healthz() -> str:
        return "ok\n"

    return app
