"""Load the tracker into every rank that a launcher starts."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence

from .. import tracking

OPEN_MPI_LIST = "OMPI_MCA_mca_base_env_list"


def _is_open_mpi(launcher: str) -> bool:
    folder, name = os.path.split(os.path.realpath(shutil.which(launcher) or launcher))
    return name == "orterun" or (name == "mpirun" and os.path.exists(os.path.join(folder, "ompi_info")))


def prepare(command: Sequence[str], inherited: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The command and the environment to run. Hydra and srun pass variables on; Open MPI must be told."""
    variables = tracking.environment(None)
    environment = {**inherited, **variables}
    if not _is_open_mpi(command[0]):
        return list(command), environment
    if OPEN_MPI_LIST in environment:  # It refuses -x beside this list.
        environment[OPEN_MPI_LIST] += "".join(f";{name}" for name in variables)
        return list(command), environment
    exports = [word for name in variables for word in ("-x", name)]
    words = [command[0], *exports]
    for word in command[1:]:
        words += [word, *exports] if word == ":" else [word]
    return words, environment
