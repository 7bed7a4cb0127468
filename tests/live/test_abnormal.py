"""A rank with an exception, a signal or an exit under way is the culprit, however many there are."""

import pytest

from mpiqueues import codec

import jobs
from jobs import MPIQUEUES, OPENMPI

# The program, its argument and its flags; then the kind, the name, the message, and the text of the line of origin.
CASES = [
    ("abnormal.cc", "throw", "-O0", ("exception", "BadCell", "inside out"), None),
    ("abnormal.cc", "throw", "-O2", ("exception", "BadCell", "inside out"), None),
    ("abnormal.cc", "fault", "-O0", ("signal", "SIGSEGV", None), "cells[0] = 1"),
    ("abnormal.cc", "exit", "-O0", ("exit", "exit", None), "std::exit"),
    ("abnormal.py", "hook", None, ("exception", "KeyError", '"cell 0"'), "return owners"),
    ("abnormal.py", "context", None, ("exception", "KeyError", '"cell 0"'), "return owners"),
]


def show(*arguments):
    return jobs.run(*MPIQUEUES, "show", "--interval=0.2", *arguments).stdout


@pytest.mark.parametrize(("name", "way", "flag", "expected", "origin"), CASES)
def test_the_many_are_blamed(name, way, flag, expected, origin, tmp_path):
    command = [jobs.build(OPENMPI, name, flag)] if flag else ["/usr/bin/python3", str(jobs.PROGRAMS / name)]
    with jobs.running(OPENMPI, 3, [*command, way]) as job:
        saved = show(job.settle().launcher.pid, "--json")
    report = codec.loads(saved, "show")
    flow = report.processes[0].abnormal
    assert (flow.kind, flow.name, flow.message) == expected
    assert (flow.origin and flow.origin.line) == (origin and jobs.line_of(name, origin))
    assert report.processes[2].abnormal is None
    assert report.diagnosis.culprits == (0, 1) and expected[1] in report.diagnosis.summary
    (tmp_path / "saved.json").write_text(saved)
    if way == "fault":
        assert "cells is NULL" in show(tmp_path / "saved.json")
    if flow.message:
        assert flow.message in show(tmp_path / "saved.json")
        assert flow.message.strip('"') not in show(tmp_path / "saved.json", "--no-values", "--json")


def test_an_exception_that_is_over_is_not_told():
    with jobs.running(OPENMPI, 3, [jobs.build(OPENMPI, "abnormal.cc"), "none"]) as job:
        report = codec.loads(show(job.settle().launcher.pid, "--json"), "show")
    assert [process.abnormal for process in report.processes] == [None] * 3
