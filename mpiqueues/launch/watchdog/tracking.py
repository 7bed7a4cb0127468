"""Load the tracker into every rank that a launcher starts."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence

from ...base import commands
from .. import tracking

LIST, DELIMITER = "mca_base_env_list", "mca_base_env_list_delimiter"
MCA_OPTIONS = ("-mca", "--mca", "-gmca", "--gmca")
VARIABLE_OPTIONS = ("-x", "--x", "-env", "-genv", "env")
PRELOAD = "LD_PRELOAD"
WATCH = "MPIQUEUES_WATCH"  # See csrc/tracker/hold.c.


def _open_mpi_folder(launcher: str) -> str | None:
    folder, name = os.path.split(os.path.realpath(commands.which(launcher) or launcher))
    found = name == "orterun" or (name == "mpirun" and os.path.exists(os.path.join(folder, "ompi_info")))
    return folder if found else None


def _configured(folder: str, environment: Mapping[str, str]) -> dict[str, str]:
    """The list and its delimiter, from the environment or from Open MPI's files of settings."""
    found = {name: environment.get(f"OMPI_MCA_{name}", "") for name in (LIST, DELIMITER)}
    question = [os.path.join(folder, "ompi_info"), "--param", "mca", "base", "--level", "9", "--parsable"]
    with contextlib.suppress(OSError):
        answer = os.fsdecode(commands.run(question, env=environment)[1])
        for name, value in re.findall(rf':({LIST}|{DELIMITER}):value:"?(.*?)"?$', answer, re.M):
            found[name] = found[name] or value
    return found


def _with_tracker(setting: str, library: str) -> str:
    """A user's own "LD_PRELOAD=..." would replace ours."""
    return setting.replace("=", f"={library}:", 1) if setting.startswith(f"{PRELOAD}=") else setting


def _extended(listed: str, delimiter: str, names: Iterable[str], library: str) -> str:
    entries = [_with_tracker(entry, library) for entry in listed.split(delimiter) if entry]
    present = {entry.partition("=")[0] for entry in entries}
    return delimiter.join([*entries, *(name for name in names if name not in present)])


def prepare(
    command: Sequence[str],
    inherited: Mapping[str, str],
    mpicc: str | None,
    synchronous: bool = False,
    check: str | None = None,
    hold_seconds: float = 0,
) -> tuple[list[str], dict[str, str]]:
    """The command and the environment to run. Hydra and srun pass variables on; Open MPI must be told."""
    variables = tracking.environment(command if commands.which(command[0]) else None, synchronous, mpicc, check=check)
    variables[WATCH] = f"{hold_seconds:.0f},{os.getpid()},{os.uname().nodename}"
    environment, words, library = {**inherited, **variables}, list(command), variables[PRELOAD].partition(":")[0]
    for at in range(1, len(words)):
        if words[at - 1] in VARIABLE_OPTIONS:
            words[at] = _with_tracker(words[at], library)
        elif at > 1 and words[at - 2] in ("-env", "-genv") and words[at - 1] == PRELOAD:
            words[at] = f"{library}:{words[at]}"
    folder = _open_mpi_folder(words[0])
    if folder is None:
        return words, environment

    settings = _configured(folder, inherited)
    typed = {words[at - 1]: at for at in range(3, len(words)) if words[at - 2] in MCA_OPTIONS}
    settings.update((name, words[typed[name]]) for name in settings.keys() & typed.keys())
    if settings[LIST]:  # Open MPI refuses -x beside this list.
        listed = _extended(settings[LIST], settings[DELIMITER] or ";", variables, library)
        if LIST in typed:
            words[typed[LIST]] = listed
        else:
            environment[f"OMPI_MCA_{LIST}"] = listed
        return words, environment
    exports = [word for name in variables for word in ("-x", name)]
    result = [words[0], *exports]
    for word in words[1:]:
        result += [word, *exports] if word == ":" else [word]
    return result, environment
