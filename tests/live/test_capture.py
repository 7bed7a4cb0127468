"""What happens during the pause of a rank with long queues, and what comes of a reader that fails."""

import json
import os
import signal

from test_host import MadeUp, fake_library

from mpiqueues import codec
from mpiqueues.base import paths
from mpiqueues.collect.live import LiveRank
from mpiqueues.collect.look import look
from mpiqueues.model import Process
from mpiqueues.readers.host import Hosting
from mpiqueues.readers.options import Options
from mpiqueues.targets import recording
from mpiqueues.targets.direct import DirectTarget
from mpiqueues.targets.target import Rank

import jobs
from jobs import communicator, rows

OPTIONS = Options(hosting=Hosting(isolate_ours=False))
LONG = 6000


def posting(tags):
    return "".join(f"0 irecv 0 {-1 if tag % 7 == 0 else 0} {tag} {tag % 3};" for tag in tags)


def assert_posted(process, count):
    expected = [("any" if tag % 7 == 0 else 0, tag, tag % 3, "pending") for tag in range(count)]
    assert rows(communicator(process).receives, "peer", "tag", "bytes", "state") == expected
    assert not communicator(process).incomplete and not process.incomplete


def test_a_rank_that_moves_on_between_two_readings_is_read_again():
    script = f"{posting(range(LONG))} 0 ready; 0 stop; {posting(range(LONG, 2 * LONG))} 0 ready; 0 stop; 0 compute"
    with jobs.scripted(jobs.OPENMPI, 1, script) as job:
        pid = job.pids[0]

        def wait_for_stop(number):
            jobs.eventually(lambda: job.output.count("ready") == number and jobs.state(pid) == "T")

        class MovesOn(DirectTarget):
            def take_stacks(self):
                super().take_stacks()
                if job.output.count("ready") == 1:
                    os.kill(pid, signal.SIGCONT)
                    wait_for_stop(2)

        wait_for_stop(1)
        process = LiveRank(DirectTarget(Rank(pid, 0, None, None)), OPTIONS).look()
        assert_posted(process, LONG)
        assert codec.decode(Process, json.loads(codec.dumps(process))) == process
        assert [(each.world_peer, each.name) for each in process.transports] == [(0, "self")]
        assert_posted(LiveRank(MovesOn(Rank(pid, 0, None, None)), OPTIONS).look(), 2 * LONG)


def test_a_rank_that_was_blocked_at_the_last_look_is_shown_as_it_is_now():
    script = "* ready; 0 recv 0 1 1 4; 0 ready; 0 recv 0 1 2 4; 1 stop; 1 send 0 0 1 4; 1 compute"
    with jobs.scripted(jobs.OPENMPI, 2, script) as job:
        rank = LiveRank(DirectTarget(Rank(job.settle().pids[0], 0, None, None)), OPTIONS)
        assert [rows(communicator(rank.look()).receives, "tag") for _ in range(2)] == [[(1,)], [(1,)]]
        jobs.eventually(lambda: jobs.state(job.pids[1]) == "T")
        os.kill(job.pids[1], signal.SIGCONT)
        jobs.eventually(lambda: job.output.count("ready") == 3)
        job.settle()
        process = rank.look()
    assert rows(communicator(process).receives, "tag") == [(2,)] and not process.moving


def test_a_reader_that_crashes_gives_unknown_with_the_reason(monkeypatch):
    target = MadeUp()
    target.symbol = {"ompi_mpi_comm_world": 0x1000}.get
    monkeypatch.setenv("FAKE", "crash")
    monkeypatch.setattr(paths, "provider", lambda name: fake_library())
    process = look(target, Options())
    reasons = [*process.unknown.values(), *process.incomplete.values()]
    assert len(reasons) == 1 and "crashed (Segmentation fault)" in reasons[0]


def test_the_queues_outlive_the_crash_of_another_reader(monkeypatch):
    saved = recording.load(str(jobs.ROOT / "tests" / "recordings" / "openmpi-4.1.mqrec"))
    whole = look(saved, Options())
    saved.symbols["mpiqueues_tracker"] = 0x1000
    provider = paths.provider
    monkeypatch.setenv("FAKE", "crash")
    monkeypatch.setattr(paths, "provider", lambda name: fake_library() if name == "tracker" else provider(name))
    process = look(saved, Options())
    assert process.communicators == whole.communicators
    assert "the tracker reader failed" in process.notes[-1] and "crashed" in process.notes[-1]


def test_a_process_may_ask_that_its_queues_be_ignored():
    for name in ("openmpi-4.1", "tracker-mpich"):
        saved = recording.load(str(jobs.ROOT / "tests" / "recordings" / f"{name}.mqrec"))
        saved.symbols["MPIR_Ignore_queues"] = 0x1000
        process = look(saved, Options())
        assert process.communicators is None and "MPIR_Ignore_queues" in process.unknown["communicators"]
