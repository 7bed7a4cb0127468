"""`set mpi-queues ...` and `show mpi-queues ...`."""

from __future__ import annotations

from typing import Any

import gdb

from ..errors import Error
from ..readers.host import Hosting
from ..readers.options import SOURCES, Options

# Name: (kind, default, what it is, more help).
SETTINGS: dict[str, tuple[int, Any, str, str]] = {
    "dll": (
        gdb.PARAM_OPTIONAL_FILENAME, "", "the MQS library to load",
        "When empty, it is the one that the target names.",
    ),
    "safe-path": (
        gdb.PARAM_STRING_NOESCAPE, "", "the folders from which a target's MQS library and headers may be used",
        "A list separated by colons. System, module, conda and Spack installs need no entry.",
    ),
    "timeout": (gdb.PARAM_UINTEGER, 10, "the seconds that an MQS library may take", "It may be \"unlimited\"."),
    "cache": (gdb.PARAM_BOOLEAN, True, "whether target memory is read a page at a time", "Pages last for one command."),
    "debug": (gdb.PARAM_BOOLEAN, False, "whether to show tracebacks and MQS libraries' prints", "For bug reports."),
}  # fmt: skip
_parameters: dict[str, gdb.Parameter] = {}


class Setting(gdb.Parameter):
    def __init__(self, name: str, kind: int, default: Any, what: str, more: str) -> None:
        self.set_doc, self.show_doc, self.__doc__ = f"Set {what}.", f"Show {what}.", more
        self._name = name
        super().__init__(f"mpi-queues {name}", gdb.COMMAND_DATA, kind)
        self.value = default

    def get_set_string(self) -> str:
        return ""

    def get_show_string(self, svalue: str) -> str:
        return f'mpi-queues {self._name} is "{svalue}".'


class Prefix(gdb.Command):
    """Settings for reading MPI message queues."""

    def __init__(self, verb: str) -> None:
        self._verb = verb
        super().__init__(f"{verb} mpi-queues", gdb.COMMAND_DATA, gdb.COMPLETE_NONE, True)

    def invoke(self, argument: str, from_tty: bool) -> None:
        if argument or self._verb == "set":
            raise gdb.GdbError(f"Name one of the settings: {', '.join(SETTINGS)}.")
        for name in SETTINGS:
            gdb.execute(f"show mpi-queues {name}")


def value(name: str) -> Any:
    return _parameters[name].value if name in _parameters else SETTINGS[name][1]


def options(source: str = "auto", dll: str | None = None) -> Options:
    if source not in SOURCES:
        raise Error(f"there is no source {source!r}; choose from {', '.join(SOURCES)}")
    if dll and source not in ("auto", "vendor"):
        raise Error(f"--dll names a vendor library, so it cannot go with --source {source}; drop one of them")
    hosting = Hosting(value("timeout") or 1e9, value("debug"), 4096 if value("cache") else 0)
    dll = dll or (value("dll") if source in ("auto", "vendor") else None)
    return Options(source, dll or None, tuple(value("safe-path").split(":")), hosting=hosting)


def register() -> None:
    Prefix("set")
    Prefix("show")
    _parameters.update({name: Setting(name, *details) for name, details in SETTINGS.items()})
