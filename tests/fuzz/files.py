"""libFuzzer target, through atheris: a snapshot ("J") or a recording's unpacked body ("R"), up to every view."""

import sys
import zlib
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "replay"))
with atheris.instrument_imports(include=["mpiqueues"]):
    from test_recordings import open_and_show


def one_input(data):
    is_recording = data[:1] == b"R"
    open_and_show(b"mpiqueues recording 1\n" + zlib.compress(data[1:], 0) if is_recording else data[1:])


atheris.Setup(sys.argv, one_input)
atheris.Fuzz()
