"""One gated model, served on the loopback address as the Hugging Face Hub serves files."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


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
        for name, value in (headers | {"X-Repo-Commit": "a" * 40, "Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        return content

    def log_message(self, *_):
        pass


@contextmanager
def hub_server(folder, token):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.folder, server.token, server.served = folder, token, set()
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
