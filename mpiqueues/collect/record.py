"""Record what the readers read of a target."""

from __future__ import annotations

from ..readers import capture
from ..readers.options import Options
from ..targets import recording
from ..targets.target import Target
from .look import look


def record(target: Target, options: Options) -> tuple[bytes, str | None]:
    """The file, and the reason if it holds no queues. It has what every source reads, unless `options` names one."""
    capture.of_stopped(target, options)  # Readers search now, so that only what they find is recorded.
    recorder = recording.Recorder(target, capture.found_in(target))
    options = options._replace(hosting=options.hosting._replace(block_size=recording.BLOCK))
    process = look(recorder, options)
    if options.source == "auto":
        look(recorder, options._replace(source="vendor"))
    return recorder.pack(), process.unknown.get("communicators")
