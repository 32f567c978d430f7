"""A gated model, or a folder of datasets, served on the loopback address as the Hugging Face Hub serves them."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        file = self.server.folder / self.path.rpartition("/")[2]
        if self.headers["Authorization"] != f"Bearer {self.server.token}":
            return self.answer(401, {"X-Error-Code": "GatedRepo"})
        if "/resolve/" not in self.path or not file.is_file():
            return self.answer(404, {"X-Error-Code": "EntryNotFound"})
        self.server.served.add(file.name)
        return self.answer(200, {"ETag": hashlib.sha1(file.read_bytes()).hexdigest()}, file.read_bytes())

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def answer(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in (headers | {"X-Repo-Commit": self.server.commit, "Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        return content

    def log_message(self, *_):
        pass


class DatasetHandler(Handler):
    """Each dataset is a folder OWNER/NAME, at the server's one commit. Those of the owner `gated` need the token."""

    def do_HEAD(self):
        self.server.requests.append((self.command, unquote(self.path), self.headers))
        asked = re.fullmatch(
            r"(/api)?/datasets/([^/]+/[^/]+)(?:/([\w-]+)(?:/([^/]+)/?(.*))?)?", urlsplit(self.path).path
        )
        if self.server.status or not asked:
            return self.answer(self.server.status or 404, {})
        api, name, verb, revision, path = asked.groups()
        root, gated = self.server.folder / name, name.startswith("gated/")
        if not root.is_dir():
            return self.answer(404, {"X-Error-Code": "RepoNotFound"})
        if revision not in (None, "main", self.server.commit):
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        if verb in (None, "revision"):
            return self.json({"id": name, "sha": self.server.commit, "gated": gated and "auto"})
        if gated and self.headers["Authorization"] != f"Bearer {self.server.token}":
            return self.answer(401, {"X-Error-Code": "GatedRepo"})
        place = root / unquote(path or "")
        if verb == "auth-check":
            return self.json({})
        if verb == "paths-info":
            paths = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            return self.json([entry(root, root / one) for one in paths if (root / one).exists()])
        if not (place.is_dir() if api else place.is_file()):
            return self.answer(404, {"X-Error-Code": "EntryNotFound"})
        if api:
            below = place.rglob("*") if "recursive=true" in self.path.lower() else place.iterdir()
            return self.json([entry(root, one) for one in sorted(below)])
        return self.file(place.read_bytes())

    def do_GET(self):
        with suppress(ConnectionError):
            content = self.do_HEAD()
            self.server.sent += len(content)
            self.wfile.write(content)

    def do_POST(self):
        self.do_GET()

    def json(self, value):
        return self.answer(200, {"Content-Type": "application/json"}, json.dumps(value).encode())

    def file(self, content):
        headers = {"ETag": hashlib.sha1(content).hexdigest()}
        if not (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            return self.answer(200, headers, content)
        start, stop = int(asked[1]), min(int(asked[2] or len(content)) + 1, len(content))
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(content)}"
        return self.answer(206, headers, content[start:stop])


def entry(root, path):
    kind = "directory" if path.is_dir() else "file"
    return {"type": kind, "path": path.relative_to(root).as_posix(), "oid": "0" * 40, "size": path.stat().st_size}


@contextmanager
def hub_server(folder, token, handler=Handler, port=0):
    """Setting its `status` makes a `DatasetHandler` answer every request with that."""
    server = ThreadingHTTPServer(("127.0.0.1", port), handler)
    server.folder, server.token, server.served = folder, token, set()
    server.commit, server.status, server.requests, server.sent = "a" * 40, None, [], 0
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
