"""A server on the loopback interface that stands in for a data set's host and for the Hugging Face hub."""

import hashlib
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from huggingface_hub import constants

COMMIT = "a" * 40
TOKEN = "hf_made_up"
HUB_URL = f"https://huggingface.co/datasets/me/texts/resolve/{COMMIT}/"  # HF_ENDPOINT sends it to the local server.


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.files = {}  # The content at each path.
        self.dataset = {}  # The files of me/texts on the hub, whose tag v1 is COMMIT.
        self.card = {}  # The metadata on that data set's card.
        self.failures = []  # The statuses of the next responses. A 200 lets one through.
        self.cuts = []  # The next bodies break off after this many bytes.
        self.extra_headers = {}
        self.obeys_range = True
        self.requests = []
        self.request_headers = []
        self.waits = []  # The seconds for which the client would have slept.

    def header(self, name):
        """Return the value that each request had for this header."""
        return [headers.get(name) for headers in self.request_headers]

    def content(self, path):
        if path in (f"/api/datasets/me/texts/revision/{revision}" for revision in ("v1", COMMIT)):
            siblings = [{"rfilename": name} for name in self.dataset]
            return json.dumps({"id": "me/texts", "sha": COMMIT, "siblings": siblings, "cardData": self.card}).encode()
        if path == f"/api/datasets/me/texts/tree/{COMMIT}":
            tree = [
                {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
                for name, content in self.dataset.items()
            ]
            return json.dumps(tree).encode()
        on_hub = {f"/datasets/me/texts/resolve/{COMMIT}/{name}": content for name, content in self.dataset.items()}
        return (self.files | on_hub).get(path)


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        server = self.server
        server.requests.append(self.path)
        server.request_headers.append(self.headers)
        content = server.content(self.path.partition("?")[0])
        status = 404 if content is None else 200
        if server.failures:
            status = server.failures.pop(0)
        body = content if status == 200 else b""
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()} | server.extra_headers
        if status == 200 and server.obeys_range and "Range" in self.headers:
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            body = content[start:]
            status = 206 if body else 416
            span = f"{start}-{len(content) - 1}" if body else "*"
            headers["Content-Range"] = f"bytes {span}/{len(content)}"
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD()
        if body and self.server.cuts:
            body = body[: self.server.cuts.pop(0)]
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serve(folder, monkeypatch):
    """Run a server, with empty caches in `folder`. The hub's client reaches only this server, and no client sleeps."""
    with Server() as server:
        endpoint = server.url.removesuffix("/")
        variables = {"LM_ABLATE_CACHE": folder / "cache", "HF_ENDPOINT": endpoint, "HF_TOKEN": TOKEN}
        for name, value in (variables | {"NO_PROXY": "127.0.0.1"}).items():
            monkeypatch.setenv(name, str(value))
        # The client has read its variables on import, so the constants that it made from them are replaced too.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        clock = SimpleNamespace(**vars(time) | {"sleep": server.waits.append})
        for module in ("urllib3.util.retry", "huggingface_hub.file_download", "huggingface_hub.utils._http"):
            monkeypatch.setattr(f"{module}.time", clock)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
