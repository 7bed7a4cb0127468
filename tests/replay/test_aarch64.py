"""What is particular to aarch64 in its recordings. The other files here replay its queues."""

import random

from mpiqueues.collect.look import look
from mpiqueues.readers.host import Hosting
from mpiqueues.readers.options import Options
from mpiqueues.targets import recording

import jobs
from argument_cases import as_closed, trusted

PROBE = str(jobs.ROOT / "tests" / "recordings" / "arguments" / "aarch64.mqrec")
OPTIONS = Options("openmpi", hosting=Hosting(isolate_ours=False))


def test_arguments_come_from_the_callers_code():
    """Rank 0 of two, in programs/aarch64_probe.c at -O2."""
    with as_closed():
        process = look(recording.load(PROBE), OPTIONS)
    assert (process.call.function, process.call.caller) == ("MPI_Probe", "probe")
    world = jobs.communicator(process)
    assert trusted(process.call) == {"communicator": world.handle, "source": 1, "receive_tag": 70007}
    assert jobs.rows(world.receives, "peer", "tag", "waited_on") == [(1, 70007, True)]


def test_any_instructions_before_the_call_are_no_crash():
    saved = recording.load(PROBE)
    call = look(saved, OPTIONS).call.return_address - 4
    generator = random.Random(1)
    original, answers = dict(saved.blocks), set()
    for _ in range(60):
        address = call - 4 * generator.randint(1, 12)
        start, offset = address - address % saved.block, address % saved.block
        block = original[start]
        saved.blocks[start] = block[:offset] + generator.randbytes(4) + block[offset + 4 :]
        with as_closed():
            answers.add(frozenset(trusted(look(saved, OPTIONS).call)))
        saved.blocks[start] = block
    assert len(answers) > 2  # The damage was in code that the answer rests on.
