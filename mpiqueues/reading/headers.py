"""Compile Open MPI's installed headers, and read the layouts out of the debug information."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence

from ..errors import MissingTypes
from . import trust
from .host import Facts
from .target import Identity, pack_layout

HEADERS = """ompi_config.h ompi/communicator/communicator.h ompi/group/group.h ompi/mca/topo/topo.h
    ompi/mca/pml/base/pml_base_sendreq.h ompi/mca/pml/base/pml_base_recvreq.h ompi/datatype/ompi_datatype.h
    opal/class/opal_free_list.h opal/class/opal_hash_table.h""".split()  # noqa: SIM905
ELSEWHERE = "or run this once on a machine that has them and shares your home folder, or use --source auto"
ENTRY = re.compile(r" *<(\d+)><([0-9a-f]+)>: Abbrev Number: \d+(?: \(DW_TAG_(\w+)\))?")
ATTRIBUTE = re.compile(r" *<[0-9a-f]+> +DW_AT_(name|type|byte_size|data_member_location) *: (?:.*[:)] )?(\S+)")


class Entry:
    """One DWARF entry."""

    def __init__(self, tag: str | None) -> None:
        self.tag = tag
        self.attributes: dict[str, str] = {}
        self.children: list[Entry] = []


def _run(command: Sequence[str], source: str = "") -> str:
    try:
        result = subprocess.run(
            command,
            input=source,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=120,
            check=False,
            env={**os.environ, "LC_ALL": "C"},
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise MissingTypes(f"cannot rebuild this stripped Open MPI's types: {error}; use --source auto") from None
    if result.returncode:
        cause = next((line for line in result.stderr.splitlines() if "error" in line), result.stderr[:200])
        raise MissingTypes(
            f"this Open MPI is stripped and its headers do not compile ({cause.strip()}); install the "
            "packages that they need (libevent-dev, libhwloc-dev), or use --source auto"
        )
    return result.stdout


def parse(dump: str) -> dict[str, str]:
    """Every structure and union in the output of `readelf --debug-dump=info`, by tag and typedef name."""
    entries: dict[int, Entry] = {}
    parents: list[Entry] = []
    for line in dump.splitlines():
        if match := ENTRY.match(line):
            entry = entries[int(match[2], 16)] = Entry(match[3])
            del parents[int(match[1]) :]
            if parents:
                parents[-1].children.append(entry)
            parents.append(entry)
        elif parents and (match := ATTRIBUTE.match(line)):
            parents[-1].attributes[match[1]] = match[2]

    def referent(entry: Entry) -> Entry:
        return entries.get(int(entry.attributes.get("type", "0").strip("<>"), 16)) or Entry(None)

    def strip(entry: Entry) -> Entry:
        while entry.tag in ("typedef", "const_type", "volatile_type"):
            entry = referent(entry)
        return entry

    def fields(entry: Entry, base: int) -> Iterator[tuple[str, int]]:
        for member in (child for child in entry.children if child.tag == "member"):
            offset = base + int(member.attributes.get("data_member_location", "0"), 0)
            if "name" in member.attributes:
                yield member.attributes["name"], offset
            else:
                yield from fields(strip(referent(member)), offset)

    return {
        entry.attributes["name"]: pack_layout(int(body.attributes["byte_size"], 0), fields(body, 0)).decode()
        for entry in entries.values()
        if "name" in entry.attributes
        and (body := strip(entry)).tag in ("structure_type", "union_type")
        and "byte_size" in body.attributes
    }


def _flags(install: Facts, identity: Identity, safe_path: Sequence[str]) -> list[str]:
    include = str(install.get("includedir", ""))
    if not os.path.isabs(include) or not os.path.isfile(os.path.join(include, "openmpi", HEADERS[1])):
        raise MissingTypes(
            "this Open MPI is stripped and its internal headers are not installed; install libopenmpi-dev "
            f"(Debian, Ubuntu) or openmpi-devel and its debuginfo (RPM), {ELSEWHERE}"
        )
    include = trust.require(include, "header folder", identity, safe_path)
    flags = [f"-I{include}", f"-I{include}/openmpi"]
    # The wrapper knows where a bundled hwloc's and libevent's headers are. It is only asked, since the
    # compiler that it would run may not be on this machine.
    for name in ("mpicc.openmpi", "mpicc"):
        wrapper = os.path.join(str(install.get("bindir", "")), name)
        if os.path.isabs(wrapper) and os.access(wrapper, os.X_OK):
            trust.require(os.path.dirname(wrapper), "compiler wrapper's folder", identity, safe_path)
            trust.require(wrapper, "compiler wrapper", identity, safe_path)
            return flags + [flag for flag in shlex.split(_run([wrapper, "--showme:compile"])) if flag.startswith("-I")]
    return flags


def build(install: Facts, identity: Identity, safe_path: Sequence[str]) -> dict[str, str]:
    flags = _flags(install, identity, safe_path)
    compiler = next(filter(None, map(shutil.which, ("gcc", "cc", "clang"))), None)
    readelf = shutil.which("readelf")
    if not compiler or not readelf:
        raise MissingTypes(
            "this Open MPI is stripped, and rebuilding its types takes a C compiler and readelf; "
            f"install gcc and binutils, {ELSEWHERE}"
        )
    with tempfile.TemporaryDirectory(prefix="mpiqueues-") as folder:
        output = os.path.join(folder, "types.o")
        # Debian leaves out a header that only this guard keeps from being included.
        flags += ["-D_PERUSE_INTERNAL_H_", "-gdwarf-4", "-fno-eliminate-unused-debug-types", "-w"]
        _run(
            [compiler, *flags, "-c", "-x", "c", "-", "-o", output],
            "".join(f'#include "{h}"\n' for h in HEADERS),
        )
        return parse(_run([readelf, "--debug-dump=info", output]))
