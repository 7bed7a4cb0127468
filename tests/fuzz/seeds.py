"""seeds.py FOLDER: the committed recordings and snapshots, as first inputs for each fuzz target."""

import struct
import sys
import zlib
from pathlib import Path

from mpiqueues.reading import recording

RECORDINGS = Path(__file__).resolve().parent.parent / "recordings"

for target in ("openmpi", "tracker", "ucx", "mpich", "files"):
    Path(sys.argv[1], target).mkdir(parents=True, exist_ok=True)
for path in RECORDINGS.rglob("*.mqrec"):
    target = path.name.partition("-")[0] if path.parent == RECORDINGS else path.parent.name
    saved = recording.load(str(path))
    # A reader asks for what its searches found as for a symbol.
    found = {f"mpiqueues_found_{name}": value for name, value in saved.found.get(target, {}).items()}
    symbols = {**saved.symbols, **found}
    parts = [struct.pack("<BBH", saved.abi.pointer, saved.abi.big_endian, len(symbols))]
    parts += [struct.pack("=56sQ", name.encode(), address) for name, address in symbols.items()]
    parts += [struct.pack("=Q", address) + block for address, block in saved.blocks.items()]
    Path(sys.argv[1], target, path.stem).write_bytes(b"".join(parts))
    Path(sys.argv[1], "files", path.stem).write_bytes(b"R" + zlib.decompress(path.read_bytes().partition(b"\n")[2]))
for path in RECORDINGS.glob("*.json"):
    Path(sys.argv[1], "files", path.stem).write_bytes(b"J" + path.read_bytes())
