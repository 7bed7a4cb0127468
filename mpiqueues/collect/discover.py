"""Find the MPI jobs on this machine, from the variables that every launcher gives its ranks."""

from __future__ import annotations

import functools
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from ..base import blocking, launchers, procfs
from ..base.launchers import Launcher, rank_and_size
from ..errors import NoProcess
from ..targets.target import Rank
from .has_mpi import has_mpi

# The variables that processes had in the latest table, by pid and start, for when they can no longer be read.
_last_environments: dict[tuple[int, int], dict[str, str]] = {}


class LocalJob(NamedTuple):
    key: str  # The same on every node of the job.
    ranks: tuple[Rank, ...]
    launcher: int
    slurm_step: str | None = None
    all_local: bool = False  # Then a rank that has no process here has ended.
    kind: Launcher = launchers.OTHER
    stuck: frozenset[int] = frozenset()  # The pids of ranks whose memory cannot be read without blocking.

    @property
    def size(self) -> int:
        return max((rank.world_size or len(self.ranks) for rank in self.ranks), default=0)

    @property
    def is_whole(self) -> bool:
        """Whether it is known that no rank of it runs on another node."""
        return self.all_local or (self.states_size and len(self.ranks) >= self.size)

    @property
    def states_size(self) -> bool:
        return any(rank.world_size for rank in self.ranks)

    def is_whole_by(self, world_size: int | None) -> bool:
        """Likewise, once the ranks are read: where the launcher gives no size, their MPI may."""
        return self.is_whole or 0 < (world_size or 0) <= len(self.ranks)

    def only(self, world_ranks: Collection[int | None]) -> LocalJob:
        """The part of it that has these ranks."""
        return self._replace(ranks=tuple(r for r in self.ranks if r.world_rank in world_ranks), all_local=False)

    def describe(self, pid: int | None = None) -> str:
        size = f"{self.size} rank{'s' * (self.size != 1)}{'' if self.states_size else ' or more'}"
        first = self.ranks[0].pid
        command = blocking.each(procfs.command, [first]).get(first, ["?"])
        return f"{pid or self.launcher:>8}  {size} of {' '.join(command)[:80]}"


def environment(pid: int) -> dict[str, str]:
    """Empty if it cannot be read without blocking."""
    return blocking.each(procfs.environment, [pid]).get(pid, {})


def why_stuck(pid: int) -> str:
    place = procfs.read(f"{pid}/wchan").decode(errors="replace").strip("0")
    waits = f", and it waits in {place}" if place else ""
    return f"the kernel holds its memory locked{waits}; check the file systems and devices that it uses"


class Table:
    """The processes at one moment."""

    def __init__(self) -> None:
        self.stats = {pid: stat for pid in procfs.pids() if (stat := procfs.stat(pid))}
        self._worlds: dict[int, dict[int, int]] = {}

    @functools.cached_property
    def _environments(self) -> dict[int, dict[str, str]]:
        """They are in a process's memory, so reading them blocks while it has a page fault on a stuck file system."""
        return blocking.each(procfs.environment, self.stats)

    @functools.cached_property
    def stuck(self) -> frozenset[int]:
        return frozenset(self.stats.keys() - self._environments.keys())

    def environment(self, pid: int) -> dict[str, str]:
        if pid in self.stuck:
            return _last_environments.get((pid, self.stats[pid].started), {})
        return self._environments.get(pid, {})

    def remember_environments(self, pids: Collection[int]) -> None:
        kept = {(pid, self.stats[pid].started): self.environment(pid) for pid in pids}
        _last_environments.clear()
        _last_environments.update(kept)

    def nearest_launcher(self, pid: int) -> int | None:
        return next(filter(self.is_launcher, self.lineage(self.stats[pid].parent)), None)

    def problems(self) -> list[str]:
        """Why a job may not have been found."""
        hidden = sorted(pid for pid in self.stuck if self.nearest_launcher(pid))
        count = f"{len(hidden)} processes that may be ranks are stuck" if hidden[1:] else "a process is stuck"
        return [f"{count}, such as {pid} ({self.stats[pid].name}): {why_stuck(pid)}" for pid in hidden[:1]]

    def lineage(self, pid: int) -> Iterator[int]:
        """The process, then its ancestors."""
        for _ in range(len(self.stats)):
            if pid not in self.stats:
                return
            yield pid
            pid = self.stats[pid].parent

    def children(self, pid: int) -> list[int]:
        return [child for child, stat in self.stats.items() if stat.parent == pid]

    def spawned_worlds(self, proxy: int) -> dict[int, int]:
        """For each spawned child of a proxy, its world's first process. Hydra starts a world's ranks in order."""
        if proxy not in self._worlds:
            worlds = self._worlds[proxy] = {}
            first = previous = -1
            for pid in sorted(self.children(proxy), key=lambda pid: (self.stats[pid].started, pid)):
                rank = rank_and_size(self.environment(pid), launchers.HYDRA)[0]
                if rank is not None and "PMI_SPAWNED" in self.environment(pid):
                    if not worlds or rank <= previous:
                        first = pid
                    worlds[pid], previous = first, rank
        return self._worlds[proxy]

    def is_launcher(self, pid: int) -> bool:
        return launchers.is_launcher(self.stats[pid].name)


class Membership(NamedTuple):
    key: str
    launcher: int
    kind: Launcher
    is_guess: bool = False  # The kind was told by variables, since the parent has no launcher's name.


def _under_hydra(table: Table, pid: int, proxy: int) -> Membership:
    environment, above = table.environment(pid), table.stats[proxy].parent
    launcher = above if above in table.stats and table.is_launcher(above) else proxy
    if key := launchers.INTEL.key(environment, ()):
        return Membership(key, launcher, launchers.INTEL)
    key = launchers.HYDRA.key(environment, procfs.command(proxy)) or f"hydra-{above}"
    if "PMI_SPAWNED" in environment:  # Hydra 5 gives it the same port, and nothing that names it on all nodes.
        child = next((a for a in table.lineage(pid) if table.stats[a].parent == proxy), pid)
        key += f"-{os.uname().nodename}-{table.spawned_worlds(proxy).get(child, child)}"
    return Membership(key, launcher, launchers.HYDRA)


def _starter_of(table: Table, pid: int, rank: int) -> int:
    """The launcher's process above a rank. Wrapper scripts between the two have the rank's variables too."""
    above = [(each, rank_and_size(table.environment(each))[0]) for each in table.lineage(table.stats[pid].parent)]
    # A container's runtime, such as Apptainer's starter, stays between them with none of those variables.
    for ancestor, its_rank in above:
        kinds = launchers.with_parent(table.stats[ancestor].name)
        if any(name in table.environment(pid) for kind in kinds for name in kind.rank_variables):
            return ancestor
        if table.is_launcher(ancestor) or its_rank not in (rank, None):
            break
    starters = (ancestor for ancestor, its_rank in above if table.is_launcher(ancestor) or its_rank != rank)
    return next(starters, above[0][0] if above else pid)


def _identify(table: Table, pid: int) -> Membership | None:
    """The job that a process belongs to."""
    environment = table.environment(pid)
    rank = rank_and_size(environment)[0]
    if rank is None or table.is_launcher(pid):
        return None
    parent = _starter_of(table, pid, rank)
    # The parent says most, since variables may be inherited from a launcher further out.
    kinds = launchers.with_parent(table.stats[parent].name)
    if launchers.HYDRA in kinds:
        return _under_hydra(table, pid, parent)
    for kind in kinds or launchers.LAUNCHERS:
        if key := kind.key(environment, ()):
            return Membership(key, parent, kind, is_guess=not kinds)
    if "PMI_RANK" in environment or "PMIX_RANK" in environment:
        return Membership(f"local-{os.uname().nodename}-{parent}", parent, launchers.OTHER, is_guess=True)
    return None  # A batch script, to which Slurm gives a rank too.


def _choose(table: Table, pids: list[int], with_mpi: Mapping[int, bool]) -> int:
    """Among a rank's wrappers, itself and its children: the outermost that has MPI, else the innermost."""
    if len(pids) == 1:
        return pids[0]
    by_depth = sorted(pids, key=lambda pid: sum(1 for _ in table.lineage(pid)))
    # A stripped program that is linked statically shows no MPI, but it has the runtime's threads.
    threaded = max(reversed(by_depth), key=lambda pid: table.stats[pid].threads)
    return next(filter(with_mpi.get, by_depth), threaded)


def jobs(table: Table) -> list[LocalJob]:
    found: dict[str, dict[int, list[int]]] = {}
    memberships: dict[str, Membership] = {}
    places: dict[int, tuple[int | None, int | None]] = {}  # Each process's rank, and its job's size.
    ours = set(table.lineage(os.getpid()))  # A collector that srun starts is a "rank" too.
    for pid in table.stats:
        if pid not in ours and (member := _identify(table, pid)):
            places[pid] = rank_and_size(table.environment(pid), None if member.is_guess else member.kind)
            found.setdefault(member.key, {}).setdefault(places[pid][0] or 0, []).append(pid)
            memberships.setdefault(member.key, member)
    table.remember_environments(places)
    wrapped = [pid for by_rank in found.values() for pids in by_rank.values() if pids[1:] for pid in pids]
    with_mpi = blocking.each(has_mpi, wrapped)
    result = []
    for key, by_rank in found.items():
        launcher, kind = memberships[key].launcher, memberships[key].kind
        pids = [_choose(table, candidates, with_mpi) for _, candidates in sorted(by_rank.items())]
        if kind.runs_other_programs and all(table.stats[pid].threads == 1 for pid in pids):
            shown = blocking.each(has_mpi, pids)
            if not any(shown.get(pid, True) for pid in pids):
                continue
        ranks = [Rank(pid, table.stats[pid].started, *places[pid]) for pid in pids]
        # A process beside them whose variables cannot be read may be any of the ranks that seem to be missing.
        starter = table.nearest_launcher(pids[0])
        beside = [pid for pid in sorted(table.stuck - places.keys()) if table.nearest_launcher(pid) == starter]
        if starter and len(ranks) != ranks[0].world_size:
            ranks += [Rank(pid, table.stats[pid].started, None, ranks[0].world_size) for pid in beside]
        variables = table.environment(pids[0])
        step = launchers.slurm_step(variables) or variables.get("SLURM_JOB_ID")
        stuck = table.stuck.intersection(rank.pid for rank in ranks)
        result.append(
            LocalJob(key, tuple(ranks), launcher, step, launchers.is_on_one_node(kind, variables), kind, stuck)
        )
    return result


def own_jobs(table: Table) -> list[LocalJob]:
    return [job for job in jobs(table) if procfs.owner(job.ranks[0].pid) == os.geteuid()]


class Wanted(NamedTuple):
    """Which of the user's jobs on a node a collector is to serve."""

    key: str | None = None
    step: str | None = None  # A Slurm job, or one of its steps.
    flux_job: str | None = None  # That job, or one inside it.
    having: Mapping[str, str] = {}  # Its ranks have these variables.
    # They have no other value for these. Ranks that mpirun starts over ssh within an allocation do not know of it.
    not_against: Mapping[str, str] = {}

    def _is_in_flux_job(self, table: Table, job: LocalJob) -> bool:
        """A batch job's shell starts a broker, which starts the shells of the jobs inside it."""
        shell = next((pid for pid in table.lineage(os.getpid()) if table.stats[pid].name == "flux-shell"), None)
        if shell:
            return shell in table.lineage(job.ranks[0].pid)
        return launchers.plain_flux_id(self.flux_job or "") in re.split("[-/]", job.key)  # We have come by ssh.

    def _fits(self, table: Table, job: LocalJob) -> bool:
        variables = table.environment(job.ranks[0].pid)
        if self.key and not launchers.key_matches(self.key, job.key):
            return False
        if self.flux_job and not self._is_in_flux_job(table, job):
            return False
        if any(variables.get(name) != value for name, value in self.having.items()):
            return False
        if any(variables.get(name, value) != value for name, value in self.not_against.items()):
            return False
        if self.step and not (self.key and not job.slurm_step):
            return f"{job.slurm_step}.".startswith(f"{self.step}.")
        return True

    def among(self, table: Table) -> list[LocalJob]:
        return [job for job in own_jobs(table) if self._fits(table, job)]


def launchers_under(table: Table, pid: int) -> list[int]:
    """The launchers at or under a process, oldest first, without those that another of them started."""
    found = {
        p for p, stat in table.stats.items() if table.is_launcher(p) and stat.state != "Z" and pid in table.lineage(p)
    }
    tops = [p for p in found if found.isdisjoint(table.lineage(table.stats[p].parent))]
    return sorted(tops, key=lambda p: (table.stats[p].started, p))


def launcher_under(table: Table, pid: int) -> int | None:
    return next(iter(launchers_under(table, pid)), None)


def under(table: Table, pid: int) -> list[LocalJob]:
    """The jobs that a process is a rank of, or has started, or whose rank started it."""
    lineage = set(table.lineage(pid))
    found = [
        job for job in jobs(table) if any(rank.pid in lineage or pid in table.lineage(rank.pid) for rank in job.ranks)
    ]
    if not found and blocking.each(has_mpi, [pid] if pid in table.stats else []).get(pid):  # Started with no launcher.
        return [LocalJob(f"single-{pid}", (Rank(pid, table.stats[pid].started, 0, 1),), pid, None, True)]
    return found


def only(found: list[LocalJob]) -> LocalJob:
    if len(found) > 1:
        sharing = Counter(job.launcher for job in found)  # Spawned worlds share one, so a rank stands for each.
        listing = "\n".join(job.describe(job.ranks[0].pid if sharing[job.launcher] > 1 else None) for job in found)
        raise NoProcess(f"there are {len(found)} MPI jobs; choose one with `mpiqueues show PID`:\n{listing}")
    return found[0]


def why_none(table: Table, pid: int) -> NoProcess:
    if pid not in table.stats or table.stats[pid].state == "Z":
        return NoProcess(f"there is no process {pid}; run `mpiqueues show` alone to find your job")
    if pid in table.stuck:
        return NoProcess(f"process {pid} cannot be read: {why_stuck(pid)}")
    if not procfs.is_ours_to_read(pid):
        return NoProcess(procfs.why_forbidden(pid))
    return NoProcess(
        f"process {pid} ({table.stats[pid].name}) is not an MPI rank, and has none under it on this machine; "
        "give the pid of mpirun or of a rank, or use --hosts or --slurm"
    )


def key_of_launcher(pid: int) -> str | None:
    """For a launcher with no rank on its own node: the key that its job has on the others.

    It is on the command lines of the ssh processes that started the launcher's daemons. Intel's mpirun is a script
    around the real launcher, so those may be its grandchildren.
    """
    table = Table()
    for starter in (pid, *filter(table.is_launcher, table.children(pid))):
        for child in table.children(starter):
            line = " ".join(procfs.command(child))
            for kind in launchers.LAUNCHERS:
                if key := kind.key_from_afar(starter, line):
                    return key
    return None
