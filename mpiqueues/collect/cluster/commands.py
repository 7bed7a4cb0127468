"""Run a batch system's own commands: to ask it something, or to start collectors whose output comes as one stream."""

from __future__ import annotations

import contextlib
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence

from ...errors import Error
from . import reply
from .reply import Inbox, Lines


def ask(command: Sequence[str], system: str, lister: str, environment: Mapping[str, str] | None = None) -> str:
    """The command's output. `lister` is what shows the user their jobs."""
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=60,
            env=environment, check=False,
        )  # fmt: skip
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Error(
            f"cannot run {command[0]} ({error}); run this where {system}'s commands work, or use --hosts"
        ) from None
    if result.returncode:
        said = " ".join((result.stderr or result.stdout).split())
        raise Error(f"{command[0]} failed: {said}; check the job with {lister}")
    return result.stdout


def _listen(
    process: subprocess.Popen[bytes],
    inboxes: Mapping[str, Inbox],
    seconds: float,
    progress: Callable[[], None],
    noise: re.Pattern[bytes],
) -> None:
    assert process.stdout
    deadline, lines = time.monotonic() + seconds, Lines()
    # A node may know itself with its domain, and be listed without it, or the other way round.
    by_name = {**{node.partition(".")[0]: inbox for node, inbox in inboxes.items()}, **inboxes}
    # A line without our mark could be any node's, unless there is only one.
    nameless = next(iter(inboxes.values())) if len(inboxes) == 1 else Inbox()
    while (left := deadline - time.monotonic()) > 0 and select.select([process.stdout], [], [], left)[0]:
        data = process.stdout.read(reply.LONGEST_LINE)
        unclaimed = len(data)
        for line in lines.feed(data):
            found = reply.split(line)
            inbox = found and (by_name.get(found[0]) or by_name.get(found[0].partition(".")[0]))
            if found and inbox and inbox.count(len(line)):
                unclaimed -= len(line) + 1
                inbox.take(found[1])
                if found[1] == reply.END:
                    progress()
            elif not found and not noise.search(line):
                nameless.complain(line)
        if not data or not nameless.count(unclaimed):
            return
    for waiting in inboxes.values():
        waiting.give_up(seconds)


def _end(process: subprocess.Popen[bytes]) -> None:
    """SIGTERM makes srun and `flux exec` end what they have started."""
    with process:
        for number, seconds in ((signal.SIGTERM, 0.2), (signal.SIGKILL, 2)):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
            process.send_signal(number)  # It does nothing once the process has ended.


def collect(
    command: Sequence[str],
    environment: Mapping[str, str],
    inboxes: Mapping[str, Inbox],
    seconds: float,
    progress: Callable[[], None],
    noise: re.Pattern[bytes],
) -> None:
    """Sort the command's output into the nodes' inboxes. `noise` matches its lines that give no cause of failure."""
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment, bufsize=0
    )
    try:
        _listen(process, inboxes, seconds, progress, noise)
    finally:
        _end(process)
