"""Open MPI on two nodes, where han runs collectives on communicators of its own. See recordings/record_han.py."""

import pytest

from mpiqueues.codec import replace
from mpiqueues.collect.look import look
from mpiqueues.diagnosis import diagnose
from mpiqueues.model import ranks
from mpiqueues.readers.options import Options
from mpiqueues.targets import recording

import jobs

FOLDER = jobs.ROOT / "tests" / "recordings" / "han"


def replay(name):
    return look(recording.load(str(FOLDER / f"{name}.mqrec")), Options("openmpi"))


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.mqrec")))
def test_hans_communicators_are_told_from_the_programs_own_split(name):
    process = replay(name)
    world = jobs.communicator(process)
    splits = [comm for comm in process.communicators if "SPLIT" in comm.name]
    assert {(ranks.count(comm.group), comm.owner) for comm in splits} == {(2, world.handle), (4, None)}


def test_a_mismatch_is_found_on_the_programs_communicator_without_the_calls_arguments():
    processes = [replay(f"5.0-{rank}") for rank in range(4)]
    diagnosis = diagnose([replace(process, call=replace(process.call, arguments=None)) for process in processes])
    (finding,) = [finding for finding in diagnosis.findings if not finding.symptom]
    assert (finding.kind, diagnosis.culprits) == ("collective-mismatch", (3,))
    assert "different collectives on MPI_COMM_WORLD: ranks 0-2 are in MPI_Allreduce" in finding.message
