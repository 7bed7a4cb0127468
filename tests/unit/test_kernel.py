"""What the kernel says of a sleeping thread, also after a pause has made it restart its call."""

import errno
import os
import signal
import subprocess
import sys

import pytest

from mpiqueues.base import procfs
from mpiqueues.collect import collector
from mpiqueues.targets import kernel
from mpiqueues.targets.target import Rank

import jobs


def asleep(pid):
    state = kernel.thread_states(pid)[pid]
    return state.sleep if state.state == "S" else None


@pytest.mark.parametrize(("statement", "name"), [("select.poll().poll()", "poll"), ("libc.sleep(600)", "sleep")])
def test_a_restarted_call_keeps_its_meaning(statement, name):
    program = f"import ctypes, select; libc = ctypes.CDLL(None); print(flush=True); {statement}"
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            jobs.eventually(lambda: asleep(child.pid))
            child.send_signal(signal.SIGSTOP)
            os.waitpid(child.pid, os.WUNTRACED)
            child.send_signal(signal.SIGCONT)
            jobs.eventually(lambda: asleep(child.pid))
            assert asleep(child.pid).name == name
        finally:
            child.kill()


def test_the_limit_on_processes_is_not_taken_for_a_refusal_to_attach():
    rank = Rank(os.getpid(), procfs.stat(os.getpid()).started, 0, 1)
    process = collector.explain(rank, OSError(errno.EAGAIN, os.strerror(errno.EAGAIN)))
    assert process.condition is None and "ulimit -u" in process.unknown["communicators"]
