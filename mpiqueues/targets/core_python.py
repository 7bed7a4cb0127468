"""Print a core's Python stacks in the form of py-spy's JSON.

pystack parses the core in C++. In a process of its own, a damaged core cannot crash the report.
"""

from __future__ import annotations

import json
import sys
from typing import Any

from pystack.engine import NativeReportingMode, get_process_threads_for_core


def _frame(frame: Any) -> dict[str, Any]:
    return {
        "name": frame.code.scope,
        "filename": frame.code.filename,
        "line": frame.code.location.lineno,
        "is_entry": frame.is_entry,
    }


def main(core: str, program: str) -> None:
    threads = get_process_threads_for_core(core, program, native_mode=NativeReportingMode.OFF)
    described = [{"os_thread_id": thread.tid, "frames": list(map(_frame, thread.frames))[::-1]} for thread in threads]
    json.dump(described, sys.stdout)
