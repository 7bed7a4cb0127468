"""Regular expressions that are compiled when first used. One takes as long as importing a small module."""

from __future__ import annotations

import re
from typing import Any, cast


class _Lazy:
    def __init__(self, pattern: str, flags: int) -> None:
        self._arguments = pattern, flags

    def __getattr__(self, name: str) -> Any:
        value = vars(self)[name] = getattr(re.compile(*self._arguments), name)
        return value


def lazy(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """The result has a compiled pattern's methods, but cannot be passed to the functions of `re`."""
    return cast("re.Pattern[str]", _Lazy(pattern, flags))
