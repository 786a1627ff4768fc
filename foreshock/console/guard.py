"""Who gets an answer: the Host check, the token, and the headers that confine a page."""

import hmac
import socket
import threading
import time
from collections import deque
from datetime import timedelta
from hashlib import sha256
from urllib.parse import quote, urlsplit

from flask import Flask, Response, abort, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from foreshock.console.address import as_address, is_loopback

SIGNED_IN_FOR = timedelta(days=14)
WRONG_TOKENS_A_MINUTE = 20
# Plotly adds an empty style element, which the hash allows, and fills it through the object model.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}
OTHER_HOST = (
    "This console does not answer to that host name. If people reach it there, set FORESHOCK_CONSOLE_URL to that "
    "address and restart it.\n"
)


def guard(app: Flask, url: str, token: str | None) -> None:
    """Only `/healthz` is open to any host name, and only it, the form and its styles need no token."""
    names = {urlsplit(url).hostname, *([socket.gethostname().lower()] if token else [])}

    @app.before_request
    def check_host() -> Response | None:
        """A page elsewhere can point its own name at this machine. It cannot do that with a bare IP address."""
        host = urlsplit(f"//{request.host}").hostname or ""
        if request.endpoint == "healthz" or host in names or is_loopback(host) or (token and as_address(host)):
            return None
        return Response(OTHER_HOST, 400, mimetype="text/plain")

    @app.after_request
    def confine(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    if token:
        _ask_for_token(app, _Lock(token))
        # The cookie holds a signature and never the token. Browsers share cookies between a host's ports.
        app.secret_key = sha256(f"foreshock console\0{token}".encode()).digest()
        app.config.update(
            SESSION_COOKIE_NAME=f"foreshock_{urlsplit(url).port or 0}",
            SESSION_COOKIE_PATH=urlsplit(url).path or "/",  # other programs behind the same proxy do not get it
            SESSION_COOKIE_SAMESITE="Lax",
            SESSION_COOKIE_SECURE=urlsplit(url).scheme == "https",
            SESSION_REFRESH_EACH_REQUEST=False,
            PERMANENT_SESSION_LIFETIME=SIGNED_IN_FOR,
        )


class _Lock:
    """Compares in constant time, and slows guessing down. Those who are signed in are not affected by that."""

    def __init__(self, token: str) -> None:
        self._digest = sha256(token.encode()).digest()
        self._wrong_s: deque[float] = deque(maxlen=WRONG_TOKENS_A_MINUTE)
        self._turn = threading.Lock()

    def opens(self, offered: str) -> bool:
        with self._turn:
            if len(self._wrong_s) == WRONG_TOKENS_A_MINUTE and time.monotonic() - self._wrong_s[0] < 60:
                abort(429, "Too many wrong tokens have been tried. Wait a minute, and try again.")
            right = hmac.compare_digest(sha256(offered.strip().encode()).digest(), self._digest)
            if not right:
                self._wrong_s.append(time.monotonic())
            return right


def _ask_for_token(app: Flask, lock: _Lock) -> None:
    @app.before_request
    def check_token() -> ResponseReturnValue | None:
        """The form stands at the address that was asked for, and returns to it."""
        if request.endpoint in ("healthz", "static", "sign_out"):
            return None
        signed_in, bearer = session.get("signed_in"), request.authorization
        if request.method == "POST":
            if signed_in or lock.opens(request.form.get("token", "")):  # it may have been sent from another tab first
                session.permanent = session["signed_in"] = True
                here = quote(f"{request.script_root}/{request.path.lstrip('/')}")  # never another site
                asked = request.query_string.decode(errors="replace")
                return redirect(f"{here}?{asked}" if asked else here, 303)
        elif signed_in or (bearer and bearer.token and lock.opens(bearer.token)):
            return None
        return render_template("sign_in.html", wrong=request.method == "POST"), 401, {"WWW-Authenticate": "Bearer"}

    @app.post("/sign-out")
    def sign_out() -> ResponseReturnValue:
        session.clear()
        return redirect(url_for("overview.home"), 303)
