"""The launchers, in one table: how each marks its ranks and its jobs, and how its other nodes are reached."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from .patterns import lazy

Environment = Mapping[str, str]


class Launcher(NamedTuple):
    name: str
    # Patterns for the names of processes, of which the kernel keeps 15 bytes.
    commands: str  # What the user starts.
    parents: str  # What starts the ranks on a node.
    rank_variables: tuple[str, ...]
    size_variables: tuple[str, ...]
    # The job's key, which is the same on every node, from a rank's variables and its parent's command line.
    key: Callable[[Environment, Sequence[str]], str | None]
    # The key from the pid of the command, and the command line of an ssh or srun that it has started.
    key_from_afar: Callable[[int, str], str | None] = lambda pid, line: None
    local_size_variable: str = ""  # How many ranks this node has.
    node_count_variable: str = ""
    reached_by: Literal["ssh", "srun", "flux"] = "ssh"  # Inside a Slurm job, srun takes the place of ssh.
    runs_other_programs: bool = False  # Then a task counts as a rank only if it shows an MPI.


def _pmix_key(namespace: str, launcher_address: str) -> str:
    """Open MPI 4 numbers its jobs with 16 bits, so two can share a number; its launcher's port tells them apart."""
    port = re.search(r"tcp6?://[^;\s]*:(\d+)", launcher_address)
    return f"pmix-{namespace}-{port[1]}" if port else f"pmix-{namespace}"


def _open_mpi_key(environment: Environment, parent: Sequence[str]) -> str | None:
    namespace = environment.get("PMIX_NAMESPACE") or environment.get("OMPI_MCA_ess_base_jobid")
    return _pmix_key(namespace, environment.get("OMPI_MCA_orte_hnp_uri", "")) if namespace else None


def _open_mpi_key_from_afar(pid: int, line: str) -> str | None:
    if found := re.search(r"ess_base_jobid \"?(\d+)", line):  # The ranks' job follows the daemons'.
        return _pmix_key(str(int(found[1]) + 1), line.partition("orte_hnp_uri")[2])
    if found := re.search(r"ess_base_nspace \"?([^\s\"]+)@0", line):
        return f"pmix-{found[1]}@1"
    return None


def _hydra_key_from_afar(pid: int, line: str) -> str | None:
    found = re.search(r"--(?:control|upstream)-port (\S+)", line)
    return f"hydra-{found[1]}" if found else None


def _hydra_key(environment: Environment, parent: Sequence[str]) -> str | None:
    return _hydra_key_from_afar(0, " ".join(parent))


def _intel_key(environment: Environment, parent: Sequence[str]) -> str | None:
    """Its proxies form a tree, so no port is common to all of them. A spawned world has the next group number."""
    run = environment.get("I_MPI_HYDRA_UUID")
    return f"intel-{run}-{environment.get('HYDRA_BSTRAP_PGID', 0)}" if run else None


def _intel_key_from_afar(pid: int, line: str) -> str | None:
    """Only the start of the key can be told: I_MPI_HYDRA_UUID begins with the bytes of mpiexec's pid."""
    return f"intel-{pid.to_bytes(4, 'little').hex()}-*" if "hydra_bstrap_proxy" in line else None


def slurm_step(environment: Environment) -> str | None:
    """A batch script and an interactive shell have steps too, with numbers at the top of the range."""
    job, step = environment.get("SLURM_JOB_ID"), environment.get("SLURM_STEP_ID", "")
    return f"{job}.{step}" if job and step.isdigit() and int(step) < 1 << 31 else None


def _slurm_key(environment: Environment, parent: Sequence[str]) -> str | None:
    step = slurm_step(environment)
    return f"slurm-{step}" if step else None


def _flux_key(environment: Environment, parent: Sequence[str]) -> str | None:
    """An id is unique only within its instance of Flux, and each batch job is an instance."""
    if "FLUX_JOB_ID" not in environment:
        return None
    path = environment.get("FLUX_JOB_ID_PATH")  # Since Flux 0.76.
    path = path or f"{environment.get('FLUX_ENCLOSING_ID', '')}/{environment['FLUX_JOB_ID']}"
    return "flux-" + plain_flux_id(path.lstrip("/"))


def plain_flux_id(text: str) -> str:
    """Flux takes a plain f for its hooked one."""
    return re.sub(r"[^ -~]+", "f", text)


def _pals_key(environment: Environment, parent: Sequence[str]) -> str | None:
    application = environment.get("PALS_APID")
    return f"pals-{application}" if application else None


OPEN_MPI = Launcher(
    "Open MPI",
    commands="mpirun|mpiexec|orterun|prterun",
    parents="mpirun|mpiexec|orterun|prterun|orted|prted|prte",
    rank_variables=("OMPI_COMM_WORLD_RANK",),
    size_variables=("OMPI_COMM_WORLD_SIZE",),
    key=_open_mpi_key,
    key_from_afar=_open_mpi_key_from_afar,
    local_size_variable="OMPI_COMM_WORLD_LOCAL_SIZE",
)
HYDRA = Launcher(
    "Hydra",
    commands="mpirun|mpiexec",
    parents="hydra_(pmi|bstrap)_pr.*",
    rank_variables=("PMI_RANK", "PMI_ID"),  # With -pmi-port there is only the second, and no size.
    size_variables=("PMI_SIZE",),
    key=_hydra_key,
    key_from_afar=_hydra_key_from_afar,
    local_size_variable="MPI_LOCALNRANKS",
)
INTEL = HYDRA._replace(name="Intel MPI", key=_intel_key, key_from_afar=_intel_key_from_afar)
FLUX = Launcher(
    "Flux",
    commands="flux-job|flux-broker",  # `flux run` becomes `flux-job attach`. A batch job's tasks are brokers.
    parents="flux-shell",
    rank_variables=("FLUX_TASK_RANK",),
    size_variables=("FLUX_JOB_SIZE",),
    key=_flux_key,
    node_count_variable="FLUX_JOB_NNODES",
    reached_by="flux",
    runs_other_programs=True,
)
SLURM = Launcher(
    "Slurm",
    commands="srun",
    parents="slurmstepd",
    rank_variables=("SLURM_PROCID",),
    size_variables=("SLURM_STEP_NUM_TASKS",),
    key=_slurm_key,
    node_count_variable="SLURM_STEP_NUM_NODES",
    reached_by="srun",
    runs_other_programs=True,
)
PALS = Launcher(
    "Cray PALS",
    commands="mpiexec|aprun",
    parents="palsd",
    rank_variables=("PALS_RANKID",),
    size_variables=("PMI_SIZE",),  # Only with some of its PMIs; else only the MPI knows.
    key=_pals_key,
    runs_other_programs=True,
)
# Any other that speaks PMI. Nothing names its job across nodes.
OTHER = Launcher(
    "another launcher",
    commands="mpirun_rsh",
    parents="mpispawn",
    rank_variables=("PMIX_RANK", "MV2_COMM_WORLD_RANK"),
    size_variables=("MV2_COMM_WORLD_SIZE",),
    key=lambda environment, parent: None,
)
# A rank inherits the variables of whatever its launcher runs inside, so the inner ones come first.
# Slurm and Flux also set PALS's variables, for Cray's MPI.
LAUNCHERS = (OPEN_MPI, INTEL, HYDRA, OTHER, FLUX, SLURM, PALS)

_RANK_VARIABLES = tuple(dict.fromkeys(name for launcher in LAUNCHERS for name in launcher.rank_variables))
_SIZE_VARIABLES = tuple(dict.fromkeys(name for launcher in LAUNCHERS for name in launcher.size_variables))
_SUFFIX = "([.-].*)?"  # As in mpirun.openmpi and flux-broker-0.
_PROCESS_NAME = lazy(f"({'|'.join(f'{each.commands}|{each.parents}' for each in LAUNCHERS)}){_SUFFIX}")


def is_launcher(process_name: str) -> bool:
    return bool(_PROCESS_NAME.fullmatch(process_name))


def with_parent(process_name: str) -> list[Launcher]:
    """Those whose ranks have a parent of this name."""
    return [each for each in LAUNCHERS if re.fullmatch(f"({each.parents}){_SUFFIX}", process_name)]


def _first_number(environment: Environment, names: Iterable[str]) -> int | None:
    values = (environment.get(name, "") for name in names)
    return next((int(v) for v in values if v.isascii() and v.isdigit() and len(v) < 8), None)


def rank_and_size(environment: Environment, parent: Launcher | None = None) -> tuple[int | None, int | None]:
    """`parent` is the launcher that started the process. Another's variables may be inherited from further out."""
    rank = _first_number(environment, parent.rank_variables) if parent else None
    if parent and rank is not None:
        return rank, _first_number(environment, parent.size_variables)
    return _first_number(environment, _RANK_VARIABLES), _first_number(environment, _SIZE_VARIABLES)


def is_on_one_node(launcher: Launcher, environment: Environment) -> bool:
    size = rank_and_size(environment, launcher)[1]
    has_every_rank = size is not None and environment.get(launcher.local_size_variable) == str(size)
    return has_every_rank or environment.get(launcher.node_count_variable) == "1"


def key_matches(wanted: str, key: str) -> bool:
    """A final * stands for the rest."""
    return key.startswith(wanted[:-1]) if wanted.endswith("*") else key == wanted
