"""An HTTP server on loopback that plays a part of Kubernetes."""

import json
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

METRICS = "/apis/metrics.k8s.io/v1beta1"


@contextmanager
def serving(answer, certificate=None):
    """Yields the port. `answer(path, query)` returns a status and a JSON value, bytes or an iterator of bytes."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            url = urlsplit(self.path)
            status, body = answer(url.path, dict(parse_qsl(url.query)))
            body = json.dumps(body).encode() if isinstance(body, dict) else body
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Transfer-Encoding", "chunked")
            if status == 429:
                self.send_header("Retry-After", "1")
            self.end_headers()
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

        def handle(self):
            with suppress(ConnectionError, ssl.SSLError):
                super().handle()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def write_kubeconfig(file, server, token, authority=None):
    cluster = {"server": server} | ({"certificate-authority": str(authority)} if authority else {})
    config = {
        "current-context": "rig",
        "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "rig"}}],
        "clusters": [{"name": "rig", "cluster": cluster}],
        "users": [{"name": "rig", "user": {"token": token}}],
    }
    file.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **config}))
    return file
