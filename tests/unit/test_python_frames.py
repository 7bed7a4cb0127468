"""What is made of py-spy's answers."""

import json
import sys
import time

import pytest

from mpiqueues.model import Frame, Process, Thread
from mpiqueues.targets import python_frames

import testbed


def ranks(count):
    thread = Thread(id=1, frames=(Frame("_PyEval_EvalFrameDefault"),))
    return [Process(rank, 100 + rank, threads=(thread,)) for rank in range(count)]


@pytest.fixture
def py_spy(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    return lambda text: testbed.script(tmp_path / "py-spy", text)


def test_a_failure_is_told_with_its_remedy(py_spy):
    py_spy("echo 'Error: Unsupported version of Python: 3.14.0' >&2; exit 1")
    (note,) = python_frames.add(ranks(1)[0]).notes
    assert "py-spy failed: Unsupported version of Python: 3.14.0" in note and "--upgrade py-spy" in note


def test_ranks_are_read_side_by_side_and_shims_mark_the_interpreters_loops(py_spy, tmp_path):
    """Each answers only once all three have started."""
    frames = [
        {"name": name, "filename": "a.py", "line": 1, "is_entry": False, "is_shim_entry": name == "outer"}
        for name in ("inner", "outer")
    ]
    answer = json.dumps([{"os_thread_id": 1, "frames": frames}])
    log = tmp_path / "started"
    py_spy(f"echo >> {log}; until [ $(wc -l < {log}) = 3 ]; do sleep 0.01; done; echo '{answer}'")
    for process in python_frames.add_to_all(ranks(3), time.monotonic() + 20):
        assert [frame.inline for frame in process.threads[0].python] == [True, False]
