"""The launcher, run so that its input, output, signals and exit status are as if we were not there."""

from __future__ import annotations

import contextlib
import os
import queue
import signal
import threading
from collections.abc import Mapping, Sequence

from ..errors import Error
from ..job import procfs

PASSED_ON = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
}
FROM_THE_TERMINAL = 0x80  # SI_KERNEL: the launcher is in our process group, and got it too.
ENDED, ASKED = "ended", "asked"


class Child:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str], snapshot_signal: signal.Signals) -> None:
        self._events: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._snapshot_signal = snapshot_signal
        self._signals = PASSED_ON | {snapshot_signal, signal.SIGCHLD}
        self.status: int | None = None  # Negative for a signal.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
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
        stat = procfs.stat(self.pid)
        self.started = stat.started if stat else 0
        # Its own thread passes signals on at once, even during a long look, and never takes a Ctrl-Z.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        threading.Thread(target=self._relay, daemon=True).start()
        signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def _relay(self) -> None:
        while self.status is None:
            caught = signal.sigwaitinfo(self._signals)
            if caught.si_signo == signal.SIGCHLD:
                # WNOWAIT keeps the pid from being reused, and leaves a stop for the look that caused it.
                change = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                if change and change.si_code in (os.CLD_EXITED, os.CLD_KILLED, os.CLD_DUMPED):
                    self.status = change.si_status if change.si_code == os.CLD_EXITED else -change.si_status
                    self._events.put(ENDED)
            elif caught.si_signo == self._snapshot_signal:
                self._events.put(ASKED)
            elif caught.si_code != FROM_THE_TERMINAL:
                os.kill(self.pid, caught.si_signo)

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
        os.kill(os.getpid(), -status)
    return status if status >= 0 else 128 - status
