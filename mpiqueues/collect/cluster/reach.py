"""Work out where a job's other nodes are, and which engine reaches them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...base import procfs
from .. import discover
from ..discover import LocalJob, Wanted
from . import batch, flux, hosts, slurm
from .engine import Engine
from .links import Links
from .protocol import short_name
from .ssh import Ssh

# Nothing that PALS's mpiexec shows names its job, so `watch` gives it a variable to pass on to its ranks.
MARK = "MPIQUEUES_WATCHED"


class Elsewhere(NamedTuple):
    engine: Engine
    wanted: Wanted  # What tells the job from others on those nodes.

    def connect(self, command: Sequence[str], fanout: int) -> Links:
        return Links(self.engine, command, fanout)


def through_slurm(name: str, key: str | None, known_id: bool = False) -> Elsewhere:
    engine = slurm.Slurm(name, known_id)
    return Elsewhere(engine, Wanted(key, step=engine.step))


def through_flux(name: str, key: str | None, uri: str | None = None) -> Elsewhere:
    engine = flux.Flux(name, uri)
    return Elsewhere(engine, Wanted(key, flux_job=engine.job))


def through_ssh(nodes: Sequence[str], key: str | None) -> Elsewhere:
    return Elsewhere(Ssh(nodes), Wanted(key))


def through_allocation(allocation: batch.Allocation, key: str | None) -> Elsewhere:
    return Elsewhere(Ssh(allocation.nodes), Wanted(key, not_against=allocation.variables))


def _own_environment(pid: int) -> dict[str, str]:
    """Another user's variables must not choose what root connects to."""
    return discover.environment(pid) if procfs.owner(pid) == os.geteuid() else {}


def _other_nodes(nodes: Sequence[str]) -> list[str]:
    """A node cannot always ssh to itself."""
    return [node for node in nodes if short_name(node) not in (short_name(os.uname().nodename), "localhost")]


def _for_job(launcher: int, job: LocalJob) -> Elsewhere | None:
    environment = _own_environment(job.ranks[0].pid)
    if job.kind.reached_by == "flux":
        name = environment.get("FLUX_JOB_ID")
        return through_flux(name, job.key, environment.get("FLUX_URI")) if name else None
    if job.slurm_step:  # The ranks that mpirun starts on its own node belong to no step.
        step = job.slurm_step if job.kind.reached_by == "srun" else job.slurm_step.partition(".")[0]
        return through_slurm(step, job.key, known_id=True)
    nodes = hosts.of_launcher(launcher)
    if not nodes and (allocation := batch.around(environment)):
        nodes = allocation.nodes
    return through_ssh(nodes, job.key) if _other_nodes(nodes) else None


def for_launcher(launcher: int, job: LocalJob | None) -> Elsewhere | None:
    """For the ranks that a launcher has on other nodes, if it shows where. `job` is its part here, if any."""
    if job:
        found = _for_job(launcher, job)
        if found:
            found.engine.nodes = _other_nodes(found.engine.nodes)
        return found if found and found.engine.nodes else None
    if procfs.command(launcher)[0].endswith("srun"):
        step = slurm.step_under(discover.Table(), launcher)  # None while it waits for its nodes.
        return through_slurm(step, None, step.partition(".")[0].isdigit()) if step else None
    environment = _own_environment(launcher)
    if name := flux.attached_job(launcher):
        return through_flux(name, None, environment.get("FLUX_URI"))
    key = discover.key_of_launcher(launcher)
    if key and (allocation := environment.get("SLURM_JOB_ID")):
        return through_slurm(allocation, key, known_id=True)
    if not key and MARK not in environment:  # Another job on those nodes could be taken for this one.
        return None
    nodes = hosts.of_launcher(launcher)
    if key:
        return through_ssh(_other_nodes(nodes), key) if _other_nodes(nodes) else None
    # PALS's ranks are its daemon's children, so some may be here all the same.
    return Elsewhere(Ssh(nodes), Wanted(having={MARK: environment[MARK]})) if nodes else None


def marked(environment: Mapping[str, str]) -> Mapping[str, str]:
    """The variables for a command that is to be watched. PALS runs under PBS; elsewhere nothing is added."""
    return {**environment, MARK: os.urandom(8).hex()} if "PBS_JOBID" in environment else environment
