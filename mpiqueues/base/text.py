"""Small helpers for text that any stage may show."""

from __future__ import annotations


def safe(text: str) -> str:
    """Spell out control characters, so that they cannot move the cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
