"""A Hugging Face hub on loopback, which serves folders as repositories."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

_ADDRESS = re.compile(r"/(?:api/models/)?([^/]+/[^/]+)/(tree|resolve)/[^/]+/?(.*)")


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests += 1
        match = _ADDRESS.fullmatch(unquote(urlsplit(self.path).path))
        folder = self.server.repositories.get(match[1]) if match else None
        if folder and match[2] == "tree":
            names = [f.relative_to(folder).as_posix() for f in folder.rglob("*") if f.is_file()]
            body = json.dumps([{"type": "file", "path": n, "size": 1, "oid": "0"} for n in names])
            body = body.encode()
        else:
            body = (
                (folder / match[3]).read_bytes()
                if folder and (folder / match[3]).is_file()
                else None
            )
        is_gated = match and match[1].endswith("/gated") and match[2] == "resolve"
        self.send_response(401 if is_gated else 404 if body is None else 200)
        if is_gated:
            self.send_header("X-Error-Code", "GatedRepo")
        elif body is None:
            self.send_header("X-Error-Code", "EntryNotFound" if folder else "RepoNotFound")
        self.send_header("X-Repo-Commit", "a" * 40)
        name = self.path.rpartition("/")[2]
        self.send_header("ETag", f'"{hashlib.sha1(name.encode()).hexdigest()}"')
        self.send_header("Content-Length", len(body or b""))
        self.end_headers()
        return body or b""

    def do_GET(self):
        body, breaks = self.do_HEAD(), self.server.breaks
        if self.server.stalls and self.path.endswith(self.server.stalls):
            self.server.has_stalled.set()
            self.rfile.read()  # until the client has gone
            return
        self.wfile.write(body[:1000] if breaks and self.path.endswith(breaks) else body)

    def log_message(self, *_):
        """Quiet."""


class _Hub(ThreadingHTTPServer):
    breaks = None  # the name of a file whose download breaks off
    stalls = None  # likewise
    requests = 0

    def variables(self, home):
        address = f"http://127.0.0.1:{self.server_port}"
        return {
            "HF_ENDPOINT": address,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": None,
            "NO_PROXY": "127.0.0.1",
        }


@contextmanager
def serving(repositories):
    with _Hub(("127.0.0.1", 0), _Handler) as server:
        server.repositories, server.has_stalled = repositories, threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
