"""A webhook receiver on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

TOKEN = "T0KEN-in-the-path"
ROUTES = """
[alerts.errors]
webhook = { secret = "env:PAGER_URL" }

[alerts.warnings]
webhook = { secret = "env:QUIET_URL" }
format = "slack"
"""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        behaviour = server.script.pop(0) if server.script else server.behaviour
        if behaviour == "hang":
            server.closing.wait()
            return
        if behaviour == 200:
            server.posts.append((self.path.split("/")[1], body))
            server.authorization = self.headers["Authorization"]
        self.send_response(behaviour)
        self.send_header("Location", self.path)
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *args):
        pass


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        #: A status or "hang": first those of `script`, then `behaviour`.
        self.script, self.behaviour = [], 200
        self.posts = []
        self.closing = threading.Event()
        base = f"http://127.0.0.1:{self.server_port}"
        self.env = {
            "PAGER_URL": f"{base}/pager/{TOKEN}",
            "QUIET_URL": f"{base}/quiet/{TOKEN}",
            "no_proxy": "127.0.0.1",
        }

    def take(self):
        posts, self.posts = self.posts, []
        return Heard(posts)


class Heard:
    def __init__(self, posts):
        self.posts = posts
        self.pages = [alert for to, body in posts if to == "pager" for alert in body["alerts"]]
        self.paged = sorted(
            (alert["status"], alert["check"], alert["name"]) for alert in self.pages
        )
        self.quiet = "\n".join(body["text"] for to, body in posts if to == "quiet")


@contextmanager
def receiving():
    with Receiver() as receiver, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.closing.set()
            receiver.shutdown()
