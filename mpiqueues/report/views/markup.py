"""Pieces of HTML. Text from a target enters a page only through `text`."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Iterator
from html import escape

from ...base.text import safe


def text(plain: str) -> str:
    return escape(safe(plain))


def document(title: str, style: str, body: Iterable[str], script: str = "") -> Iterator[str]:
    """A page that can load nothing, and can run no script but this one."""
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    if script:
        policy += f"; script-src 'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
    yield '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f"<title>{text(title)}</title><style>{style}</style></head><body>"
    yield from body
    yield (f"<script>{script}</script>" if script else "") + "</body></html>\n"


def section(heading: str, body: str) -> str:
    return f"<section><h2>{heading}</h2>{body}</section>" if body else ""


def bullets(items: Iterable[str]) -> str:
    body = "".join(f"<li>{item}</li>" for item in items)
    return f"<ul>{body}</ul>" if body else ""


def folded(summary: str, body: str) -> str:
    return f'<details class="more"><summary>{summary}</summary>{body}</details>' if body else ""


def preformatted(lines: Iterable[str]) -> str:
    body = "".join(f"<span>{text(line)}\n</span>" for line in lines)
    return f"<pre>{body}</pre>" if body else ""
