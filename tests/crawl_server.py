"""A folder served over HTTP on the loopback address, as Common Crawl serves its files, with faults on demand."""

import gzip
import re
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from jobs.sample.crawl import compress, http_response
from tests.crawls import A_SHARD, page_text

DUMP = "CC-MAIN-2023-50"


def shard_keys(dump=DUMP, segments=3, each=4):
    return [f"crawl-data/{dump}/segments/{s}/warc/{s}-{n:05}.warc.gz" for s in range(segments) for n in range(each)]


def write_listing(root, dump, keys):
    (root / "crawl-data" / dump).mkdir(parents=True, exist_ok=True)
    (root / "crawl-data" / dump / "warc.paths.gz").write_bytes(gzip.compress("\n".join(keys).encode()))


def write_dump(root, dump=DUMP, kinds=A_SHARD, **sizes):
    """All shards have their first page in common."""
    keys = shard_keys(dump, **sizes)
    write_listing(root, dump, keys)
    for key in keys:
        names = [("blog", "copied"), *((kind, f"{key}{n}") for kind, count in kinds.items() for n in range(count))]
        pages = [http_response(f"http://{kind}.test/{n}", f"<p>{page_text(kind, n)}".encode()) for kind, n in names]
        (root / key).parent.mkdir(parents=True, exist_ok=True)
        (root / key).write_bytes(compress(pages))
    return keys


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, key = self.server, self.path.lstrip("/")
        with server.lock:
            server.requests.append((key, self.headers))
            server.asked[key] += 1
            number = server.asked[key]
        fault = server.fault(key, number)
        if not (server.root / key).is_file():
            fault = 404
        with suppress(ConnectionError):
            if isinstance(fault, int):
                self.send_error(fault)
            else:
                self.send_file((server.root / key).read_bytes(), fault)

    def send_file(self, content, fault):
        asked = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        start = int(asked[1]) if asked and fault != "whole" else 0
        if start and start >= len(content):
            self.send_error(416)
            return
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        if fault != "no length":
            self.send_header("Content-Length", str(len(content) - start))
        self.send_header("ETag", '"other"' if fault == "changed" else '"same"')
        self.end_headers()
        stop = fault[1] if isinstance(fault, tuple) else (start + len(content)) // 2 if fault == "cut" else None
        self.wfile.write(content[start:stop])

    def log_message(self, *_):
        pass


@contextmanager
def crawl_server(root, fault=lambda key, number: None):
    """`fault` gets a file's key and the number of the request for it, from 1. It may block.

    It returns a status, `cut`, `("cut", byte)`, `whole` to ignore Range, `no length`, `changed`, or None.
    """
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.root, server.fault, server.lock = root, fault, threading.Lock()
    server.requests, server.asked = [], Counter()
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
