"""Correct programs for three ranks, which are told each step as the test comes to it, and what a fault must give."""

import contextlib
import itertools
import tempfile
from pathlib import Path

import jobs
import testbed

CONNECT = "; ".join(f"{a} ssend 0 {b} 1 4; {b} recv 0 {a} 1 4" for a, b in itertools.permutations(range(3), 2))
# Each is held up when rank 1's packets are lost, and goes on when they flow again.
CORRECT = {
    "small": "0 send 0 1 5 4; 0 recv 0 1 6 4; 1 recv 0 0 5 4; 1 send 0 2 6 4; 1 send 0 0 6 4; 2 recv 0 1 6 4",
    "waitall": """0 send 0 1 5 4; 0 recv 0 2 6 4; 2 recv 0 1 6 4; 2 send 0 0 6 4; 2 send 0 1 7 4
        1 irecv 0 0 5 4; 1 irecv 0 2 7 4; 1 waitany; 1 send 0 2 6 4; 1 waitall""",
    "flood": "0 send 0 1 5 4; 1 send 0 0 5 4;" * 600 + "0 recv 0 1 5 4; 1 recv 0 0 5 4;" * 600 + "* barrier 0",
    "large": "0 send 0 1 5 1000000; 1 recv 0 0 5 1000000; 1 send 0 2 6 4; 2 recv 0 1 6 4",
    "collectives": "* bcast 0 0; * allreduce 0; * barrier 0",
    "two-senders": """0 send 0 1 5 4; 2 send 0 1 5 4; 0 recv 0 1 6 4; 2 recv 0 1 6 4
        1 irecv 0 0 5 4; 1 irecv 0 2 5 4; 1 waitall; 1 send 0 0 6 4; 1 send 0 2 6 4""",
}
# Programs that are wrong, each with its finding.
DEADLOCKS = {
    "ring": ("0 recv 0 1 10 4; 1 recv 0 2 11 4; 2 recv 0 0 12 4", "cycle"),
    "wrong-tag": ("0 send 0 1 1 4; 0 finalize; 1 recv 0 0 2 4; 2 finalize", "tag-mismatch"),
    "skipped": ("0 allreduce 0; 1 allreduce 0; * barrier 0", "collective-mismatch"),
    "send-first": ("0 send 0 1 5 1000000; 1 send 0 2 5 1000000; 2 send 0 0 5 1000000", "unsafe-send"),
}
NETWORK_KINDS = ("connection-failed", "transfer-stalled", "port-down", "network-errors")


class Steps:
    """Each rank reads its script from a pipe of its own."""

    def __init__(self, stack):
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=jobs.SCRATCH.name)))
        self.paths = [str(self.folder / str(rank)) for rank in range(3)]
        self._pipes = [stack.enter_context(testbed.fifo(path)) for path in self.paths]
        self._readies = 0
        self._tell(f"{CONNECT}; * ready")

    def _tell(self, lines):
        self._readies += 3
        for tell in self._pipes:
            tell(lines)

    def _wait(self, job):
        jobs.eventually(lambda: job.output.count("ready ") >= self._readies or job.launcher.poll() is not None, 300)
        assert job.launcher.poll() is None, job.output

    def begin(self, job, lines):
        self._tell(f"* ready; {lines}")
        self._wait(job)

    def finish(self, job):
        """That it can shows the program to be correct."""
        self.begin(job, "")


@contextlib.contextmanager
def steps():
    with contextlib.ExitStack() as stack:
        yield Steps(stack)


def assert_blames_the_network(diagnosis, *named):
    assert (diagnosis.verdict, diagnosis.stuck, diagnosis.culprits) == ("waiting", (), ()), diagnosis
    assert "the network" in diagnosis.summary and "deadlock" not in diagnosis.summary, diagnosis
    first, *others = diagnosis.findings
    assert first.kind in NETWORK_KINDS and all(word in first.message for word in named), first
    assert all(finding.symptom and finding.kind != "cycle" for finding in others), others
    assert not any(wait.in_cycle for wait in diagnosis.waits)
    assert diagnosis.blame.side != "program"


def assert_explains_deadlock(diagnosis, setup, case):
    """On rc, only the tracker shows that no message is on its way to a receive."""
    is_provable = not setup.endswith("-rc") or case in ("skipped", "send-first")
    assert diagnosis.verdict == ("deadlock" if is_provable else "waiting"), diagnosis
    assert diagnosis.findings[0].kind == DEADLOCKS[case][1]
    assert not [finding for finding in diagnosis.findings if finding.kind in NETWORK_KINDS]
    assert is_provable or any("rc_verbs does not" in limit and "mpiqueues track" in limit for limit in diagnosis.limits)
