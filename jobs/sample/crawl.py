"""Builds the sample's crawl: its pages as HTML in WARC shards, the same bytes every time."""

import gzip
import json
import uuid
from html import escape
from importlib.resources import files
from typing import Any

SHARDS = 3
SITE = "https://sample.example"


def warc_record(kind: str, url: str, block: bytes) -> bytes:
    """One uncompressed record. A `request` or a `response` holds an HTTP message, and any other kind plain text."""
    content_type = f"application/http; msgtype={kind}" if kind in ("request", "response") else "text/plain"
    head = (
        f"WARC/1.1\r\nWARC-Type: {kind}\r\nWARC-Record-ID: <{uuid.uuid5(uuid.NAMESPACE_URL, kind + url).urn}>\r\n"
        f"WARC-Date: 2000-01-01T00:00:00Z\r\nWARC-Target-URI: {url}\r\n"
        f"Content-Type: {content_type}\r\nContent-Length: {len(block)}\r\n\r\n"
    )
    return head.encode() + block + b"\r\n\r\n"


def http_response(
    url: str, body: bytes, content_type: str = "text/html; charset=utf-8", status: str = "200 OK"
) -> bytes:
    return warc_record("response", url, f"HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\n\r\n".encode() + body)


def compress(records: list[bytes]) -> bytes:
    """One gzip member a record, as Common Crawl has it."""
    return b"".join(gzip.compress(record, mtime=0) for record in records)


def build_shards() -> list[bytes]:
    """The sample's pages, none of which the demo trains on, and a few records that are not pages."""
    lines = (files("jobs.sample") / "pages.jsonl").read_text(encoding="utf-8").splitlines()
    records = [http_response(f"{SITE}/{page['id']}", _html(page).encode()) for page in map(json.loads, lines)]
    records += [
        warc_record("request", f"{SITE}/gone", b"GET /gone HTTP/1.1\r\n\r\n"),
        http_response(f"{SITE}/gone", b"<h1>Not found</h1>", status="404 Not Found"),
        http_response(f"{SITE}/style.css", b"body { margin: 0 }", "text/css"),
    ]
    return [compress(records[number::SHARDS]) for number in range(SHARDS)]


def _html(page: dict[str, Any]) -> str:
    title = escape(page["title"])
    text = "".join(f"<p>{escape(line)}</p>" for line in page["text"].splitlines() if line)
    turns = "".join(
        f"<li><b>{escape(turn['speaker'])}:</b> {escape(turn['text'])}</li>" for turn in page.get("turns", [])
    )
    return (
        f"<!doctype html><title>{title}</title><nav><a href='/'>Home</a> <a href='/about'>About</a></nav>"
        f"<main><h1>{title}</h1>{text}<ul>{turns}</ul></main>"
    )
