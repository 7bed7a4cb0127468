"""Host names from host files and from a launcher's command line."""

from __future__ import annotations

import contextlib
import getopt
import os
import re
import shutil
from collections.abc import Iterable

from ...base import files, procfs
from ...errors import BadFile, Error
from ..discover import Table

MOST_HOSTS = 100_000
# Nothing that a shell, ssh's options or a node set would give a meaning to.
NAME = re.compile(r"([A-Za-z0-9_][\w.-]*@)?([A-Za-z0-9_][\w.-]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)", re.ASCII)
# Hydra's host:4 and host:4:interface, and PBS's host/0*4.
SLOTS = re.compile(r"(?<=[^:])(:(\d+|\*)(:[\w.-]+)?|/\d+(\*\d+)?)$")
SETTING = re.compile(r"[\w-]+=\S*|\d+")
LIST_OPTIONS = ("-H", "-host", "--host", "-hosts", "--hosts", "-hostlist")
FILE_OPTIONS = ("-f", "-hostfile", "--hostfile", "-machinefile", "--machinefile", "--default-hostfile")
FILE_VARIABLES = ("PBS_NODEFILE", "HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE", "LSB_DJOB_HOSTFILE")
SSH_OPTIONS = "46AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"


def checked(names: Iterable[str]) -> list[str]:
    result = list(dict.fromkeys(names))
    for name in result:
        if not NAME.fullmatch(name) or len(name) > 255:
            raise Error(
                f"{name[:80]!r} is not a host name; use letters, digits, dots, hyphens and underscores, "
                "with commas between hosts"
            )
    if len(result) > MOST_HOSTS:
        raise Error(f"there are more hosts than the limit of {MOST_HOSTS:,}; name only the job's")
    return result


def _without_slots(word: str) -> str:
    return word if word.count(":") > 2 or "::" in word else SLOTS.sub("", word)


def parse(text: str, origin: str) -> list[str]:
    names, excluded = [], set()
    for number, line in enumerate(text.splitlines(), 1):
        line = re.sub(r"\s*(=|:(?=\s+\d+(?:\s|$))|:(?=\d+(?:\s|$)))\s*", r"\1", re.split(r"#|//", line)[0])
        words = [word.strip("\"'") for word in re.split(r"[\s,]+", line) if word]
        for index, word in enumerate(words):
            if index and SETTING.fullmatch(word):
                continue
            name = _without_slots(word.removeprefix("^"))
            if not NAME.fullmatch(name) or (index and "," not in line):
                raise BadFile(
                    f"{origin}, line {number}: cannot make sense of {word[:60]!r}; "
                    "write one host a line, as in `node01 slots=4`, or give a range such as node[01-64] to --hosts"
                )
            if word.startswith("^"):  # Open MPI's way to leave a host out.
                excluded.add(name.lower())
            else:
                names.append(name)
    unique = {name.lower(): name for name in reversed(names)}
    if not unique.keys() - excluded:
        raise BadFile(f"{origin} names no hosts; write one a line")
    return checked(unique[name.lower()] for name in names if name.lower() not in excluded)


def from_file(path: str) -> list[str]:
    data = files.read(path, 64 << 20)
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return parse(data.decode(encoding, errors="replace").rstrip("\x1a\0"), path)


def _connected_to(launcher: int) -> list[str]:
    """Where its ssh processes lead. That is not everywhere if its daemons start one another."""
    names: list[str] = []
    table = Table()
    starters = [launcher, *filter(table.is_launcher, table.children(launcher))]  # Intel's mpirun is a script.
    for child in (child for starter in starters for child in table.children(starter)):
        program, *words = procfs.command(child)
        with contextlib.suppress(getopt.GetoptError):
            if os.path.basename(program) in ("ssh", "rsh"):
                names += filter(NAME.fullmatch, getopt.getopt(words, SSH_OPTIONS)[1][:1])
    return names


def _is_hydra(pid: int) -> bool:
    """Intel's is called mpiexec, and lies beside its proxy."""
    program = procfs.link(f"{pid}/exe") or ""
    return "hydra" in program or os.path.exists(os.path.join(os.path.dirname(program), "hydra_bstrap_proxy"))


def _cut_list(pid: int, words: list[str]) -> list[str]:
    """Hydra cuts up its list of hosts in place, so that they show as words, up to an option or the program."""
    start = next((at + 1 for at, word in enumerate(words) if word in ("-hosts", "--hosts")), len(words))
    path = os.pathsep.join([f"/proc/{pid}/cwd", procfs.environment(pid).get("PATH", "")])
    names: list[str] = []
    for word in words[start:]:
        if word.startswith("-") or "/" in word or shutil.which(word, path=path):
            return names
        if not word.isdigit():  # The count of host:4 is cut off too.
            names.append(_without_slots(word))
    return []  # With no end in sight, the program may be among them.


def of_launcher(pid: int) -> list[str]:
    """The hosts that a launcher uses, as far as its command line, environment and children show."""
    words, environment = procfs.command(pid), procfs.environment(pid)
    pairs = [tuple(word.split("=", 1)) for word in words if word.startswith("--") and "=" in word]
    paths = [environment.get(name, "") for name in FILE_VARIABLES]
    names: list[str] = []
    for option, value in [*zip(words, words[1:]), *pairs]:
        with contextlib.suppress(Error):  # It may be the program's own option of the same name.
            if option in LIST_OPTIONS:
                names += parse(value, option)
            elif option in FILE_OPTIONS and (option != "-f" or _is_hydra(pid)):
                names += from_file(os.path.join(f"/proc/{pid}/cwd", value))
    if _is_hydra(pid):
        names += filter(NAME.fullmatch, _cut_list(pid, words))
    for path in filter(None, paths) if not names else ():
        with contextlib.suppress(Error):
            names += from_file(path)
    return checked([*names, *_connected_to(pid)])
