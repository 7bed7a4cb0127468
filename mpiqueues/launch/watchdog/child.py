"""The launcher, run so that its input, output, signals and exit status are as if we were not there."""

from __future__ import annotations

import contextlib
import os
import queue
import signal
import threading
import time
from collections.abc import Mapping, Sequence

from ...errors import Error

PASSED_ON = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
}
SI_KERNEL = 0x80
ENDINGS = (os.CLD_EXITED, os.CLD_KILLED, os.CLD_DUMPED)
ENDED, ASKED = "ended", "asked"


class Child:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str], snapshot_signal: signal.Signals) -> None:
        self._events: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._snapshot_signal = snapshot_signal
        self._signals = PASSED_ON | {snapshot_signal}
        self.status: int | None = None  # Negative for a signal.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # The tools that a look runs inherit this mask. SIGCHLD must stay out of it, or gdb hangs, holding a rank.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._signals)
        try:  # Python ignores the two signals for itself.
            self.pid = os.posix_spawnp(
                command[0],
                list(command),
                environment,
                setsigmask=mask,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
            )
        except OSError as error:
            raise Error(f"cannot run {command[0]}: {error.strerror}; put the launcher's command after --") from None
        # Their own threads act at once, even during a long look, and never take a Ctrl-Z.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        for task in (self._await_end, self._relay):
            threading.Thread(target=task, daemon=True).start()
        signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def _await_end(self) -> None:
        # WNOWAIT keeps the pid from being reused, and leaves a stop for the look that caused it.
        while not (change := os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)) or change.si_code not in ENDINGS:
            time.sleep(0.01)
        self.status = change.si_status if change.si_code == os.CLD_EXITED else -change.si_status
        self._events.put(ENDED)

    def _relay(self) -> None:
        while self.status is None:
            caught = signal.sigwaitinfo(self._signals)
            if caught.si_signo == self._snapshot_signal:
                self._events.put(ASKED)
            else:
                with contextlib.suppress(OSError):  # A set-uid launcher may be out of our reach.
                    if not self._has_had(caught):
                        os.kill(self.pid, caught.si_signo)

    def _has_had(self, caught: signal.struct_siginfo) -> bool:
        """A terminal signals our whole process group, but for a hang-up, which goes to the session's leader."""
        to_group = caught.si_signo in (signal.SIGINT, signal.SIGQUIT) or (
            caught.si_signo == signal.SIGHUP and os.getsid(0) != os.getpid()
        )
        return caught.si_code == SI_KERNEL and to_group and os.getpgid(self.pid) == os.getpgrp()

    def wait(self, seconds: float) -> str | None:
        """ENDED, ASKED for a snapshot, or None when the time is up."""
        with contextlib.suppress(queue.Empty):
            return self._events.get(timeout=max(seconds, 0))
        return None


def exit_status(status: int) -> int:
    """Die of the launcher's signal, since a shell treats that differently from any exit status."""
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError, ValueError):
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)  # In this thread: the relay would take a signal that was sent to the process.
    return status if status >= 0 else 128 - status
