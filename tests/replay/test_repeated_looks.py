"""What a series of looks saves must not change what it finds."""

import pytest

from mpiqueues.collect import look
from mpiqueues.proof import change
from mpiqueues.readers.host import Hosting
from mpiqueues.readers.options import Options
from mpiqueues.targets import recording

import jobs

OPTIONS = Options(hosting=Hosting(isolate_ours=False))
FOLDER = jobs.ROOT / "tests" / "recordings"


@pytest.mark.parametrize("folder", sorted({path.parent.name for path in FOLDER.rglob("*.mqrec")}))
def test_a_brief_look_and_a_whole_one_do_not_differ_as_if_by_progress(folder):
    for path in FOLDER.rglob("*.mqrec"):
        if path.parent.name == folder:
            target = recording.load(str(path))
            reading = look.Reading(target, OPTIONS)
            brief, whole = (look.completed(reading.process, target, reading.partials, each) for each in (True, False))
            assert not change.has_progressed(brief, whole), path.name


def test_a_reading_stands_until_the_rank_changes():
    target = recording.load(str(FOLDER / "openmpi-4.1.mqrec"))
    reading = look.Reading(target, OPTIONS)
    assert reading.again() is reading
    target.blocks.update({at: bytes(block).replace(b"halo", b"edge") for at, block in target.blocks.items()})
    assert "edge" in [comm.name for comm in reading.again().process.communicators]


@pytest.mark.parametrize(("name", "stands"), [("1.13-debian", True), ("1.13-debian-tcp", False)])
def test_the_kernel_is_asked_again_about_sockets(name, stands):
    reading = look.Reading(recording.load(str(FOLDER / "ucx" / f"{name}.mqrec")), OPTIONS)
    assert (reading.again() is reading) == stands
