"""Step through the blocked calls of programs/arguments.*, with the values that the program printed for each."""

import ast
import os
import re
import signal
from typing import NamedTuple
from unittest import mock

from mpiqueues.readers import arguments
from mpiqueues.readers.options import Options

import jobs

FIELDS = ("communicator", "source", "receive_tag", "destination", "send_tag", "count", "root", "operation", "requests")
# With no queues, every call's arguments are wanted.
STACKS_ONLY = Options(list_queues=False)


class Case(NamedTuple):
    name: str
    function: str
    truth: dict
    on_world: bool
    pid: int


def as_closed():
    """The MPI is taken for one whose code may not be decoded, so only the program's side is used."""
    return mock.patch.object(arguments, "OPEN_MPI", re.compile("no MPI has this name"))


def cases(mpi, source, *flags):
    if source.endswith(".F90"):
        flags += ("-fallow-argument-mismatch", *(["-DPOINTERS"] if "openmpi" in mpi.name else []))
    with jobs.running(mpi, 2, [jobs.build(mpi, source, *flags)]) as job:
        blocked, releasing = job.pids[0], job.pids[1]
        for number in range(1000):
            line = jobs.eventually(lambda n=number: re.findall(r"^case (.*)\n", job.output, re.MULTILINE)[n:])[0]
            if line == "end":
                return
            name, function, *words = line.split()
            truth = {field: ast.literal_eval(value) for field, value in (word.split("=") for word in words)}
            jobs.eventually(
                lambda n=name: jobs.state(releasing) == "T" and (n != "threaded" or "changed" in job.output)
            )
            jobs.settle([blocked])
            yield Case(name, function, truth, f"world {truth.get('communicator')}\n" in job.output, blocked)
            os.kill(releasing, signal.SIGCONT)


def trusted(call):
    given = {field: getattr(call.arguments, field) for field in FIELDS} if call.arguments else {}
    return {field: value for field, value in given.items() if value is not None and field not in call.arguments.hints}
