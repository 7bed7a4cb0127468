"""seeds.py FOLDER: the committed recordings and snapshots, as first inputs for each fuzz target."""

import struct
import sys
import zlib
from pathlib import Path

from mpiqueues.targets import recording

RECORDINGS = Path(__file__).resolve().parent.parent / "recordings"
READER_OF_FOLDER = {"han": "openmpi", "arguments": "openmpi"}

for target in ("openmpi", "tracker", "ucx", "cm", "mpich", "arguments", "files"):
    Path(sys.argv[1], target).mkdir(parents=True, exist_ok=True)
for path in RECORDINGS.rglob("*.mqrec"):
    target = path.relative_to(RECORDINGS).parts[0].partition("-")[0]
    target = READER_OF_FOLDER.get(target, target)
    if target == "rdma":
        target = "mpich" if path.name.startswith("mpich") else "ucx"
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

# Code for arguments.c, which puts a call after it.
CODE = {
    "frame": "55 4889e5 4883ec20 897dfc 488975f0 488b45f0 8b4804 448b45fc 488d7de8 6a00",
    "remainder": "53 89fb 8d4301 99 f7fe 89d1 4863c3 488d1500010000 448b0482",
    "loop": "53 31db 89d9 e8f6ffffff 83c301 39eb 7cf2",
    "table": "53 488d1509000000 486304ba 4801d0 ffe0 08000000 0a000000 31db 89d9",
    "vectors": "53 62f17c48114c2401 c5f877 f348ab 4887d9",
}
AARCH64_CODE = {
    "aarch64-frame": "3f2303d5 fd7bbda9 fd030091 e01f00b9 e10b00f9 e00b40f9 030440b9 e41f40b9 e0a30091",
    "aarch64-remainder": "f353bea9 f303002a 63060011 620cc11a 438c011b 04000090 84d873b8",
    "aarch64-vectors": "ff573f04 e0e3e0e5 e00700ad 0100e0b8 1300b0d2 330080f2 530000b4",
}
for name, code in {**CODE, **AARCH64_CODE}.items():
    for choices in (0, 0b1111):
        head = bytes([choices, 0, choices, choices, name in AARCH64_CODE]).ljust(78, b"\0")
        Path(sys.argv[1], "arguments", f"{name}-{choices}").write_bytes(head + bytes.fromhex(code))
