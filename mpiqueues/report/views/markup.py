"""Pieces of HTML. Text from a target enters a page only through `text`."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from ...base.text import safe


def text(plain: str) -> str:
    return escape(safe(plain))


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
