"""What happens during the pause of a rank with long queues, and what comes of a reader that fails."""

import contextlib
import json
import os
import signal

from test_host import MadeUp, fake_library

from mpiqueues import codec
from mpiqueues.base import paths
from mpiqueues.collect.look import look, look_live
from mpiqueues.model import Process
from mpiqueues.readers import host
from mpiqueues.readers.host import Hosting
from mpiqueues.readers.options import Options
from mpiqueues.targets import recording
from mpiqueues.targets.direct import DirectTarget
from mpiqueues.targets.target import Rank

import jobs
from jobs import communicator, rows

OPTIONS = Options(hosting=Hosting(isolate_ours=False))
LONG = 6000


class Watched:
    """A rank that has stopped itself. It counts the pauses, and the walks that are made within them."""

    def __init__(self, pid, monkeypatch, before_pause=lambda: None):
        rank = DirectTarget(Rank(pid, 0, None, None))
        self.abi, self.identity, self.place = rank.abi, rank.identity, rank.place
        self.read, self.symbol, self.layout = rank.read, rank.symbol, rank.layout
        self.walks_in_each_pause, self._walks, self._before_pause = [], 0, before_pause
        run = host.run

        def counted(*arguments, **choices):
            self._walks += 1
            return run(*arguments, **choices)

        monkeypatch.setattr(host, "run", counted)

    @contextlib.contextmanager
    def paused(self):
        if not self.walks_in_each_pause:
            self._before_pause()
        self._walks = 0
        yield
        self.walks_in_each_pause.append(self._walks)

    def threads(self):
        return ()


def posting(tags):
    return "".join(f"0 irecv 0 {-1 if tag % 7 == 0 else 0} {tag} {tag % 3};" for tag in tags)


def assert_posted(process, count):
    expected = [("any" if tag % 7 == 0 else 0, tag, tag % 3, "pending") for tag in range(count)]
    assert rows(communicator(process).receives, "peer", "tag", "bytes", "state") == expected
    assert not communicator(process).incomplete and not process.incomplete


def test_long_queues_are_only_copied_in_the_pause_unless_the_rank_has_moved_on(monkeypatch):
    script = f"{posting(range(LONG))} 0 ready; 0 stop; {posting(range(LONG, 2 * LONG))} 0 ready; 0 stop; 0 compute"
    with jobs.scripted(jobs.OPENMPI, 1, script) as job:
        pid = job.pids[0]

        def wait_for_stop(number):
            jobs.eventually(lambda: job.output.count("ready") == number and jobs.state(pid) == "T")

        def move_on():
            os.kill(pid, signal.SIGCONT)
            wait_for_stop(2)

        wait_for_stop(1)
        still = Watched(pid, monkeypatch)
        process = look_live(still, OPTIONS)
        assert_posted(process, LONG)
        assert still.walks_in_each_pause == [0]
        assert process == look(still, Options())
        assert codec.decode(Process, json.loads(codec.dumps(process))) == process
        assert [(each.world_peer, each.name) for each in process.transports] == [(0, "self")]

        moving = Watched(pid, monkeypatch, move_on)
        assert_posted(look_live(moving, OPTIONS), 2 * LONG)
        assert moving.walks_in_each_pause == [0, 1]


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
