"""Whether the evidence points at the program or at the system, and in the second case at which nodes."""

from __future__ import annotations

from ...explain import standstills
from ...explain.analysis import Analysis
from ...explain.findings import Diverged
from ...explain.network import NetworkFault
from ...model import Blame, Diagnosis, Occasion, Process
from ...proof import folding
from .standstills import hosts_of

LASTING_SECONDS = 10  # A healthy system may keep a rank waiting for less.
# Other machines serve these, or a daemon does.
SERVED = ("nfs", "lustre", "gpfs", "beegfs", "ceph", "panfs", "cifs", "smb", "fuse", "daos", "wekafs", "dvs", "9p")
# The findings that name an error of the program's, whether or not a deadlock is proved.
PROGRAM_ERRORS = ("thread-locks", "unsafe-send", "peer-finalized")
UNKNOWN = "nothing that was seen singles out either"


def _has_lasted(process: Process) -> bool:
    return process.change is not None and process.change.seconds >= LASTING_SECONDS


def _waits_for_storage(process: Process) -> bool:
    """A lock or a named pipe is another process's to give."""
    sleep = standstills.system_call(process)
    if sleep is None or sleep.name in ("flock", "fcntl") or not (process.change and process.change.slept):
        return False
    is_served = (sleep.file_system or "").startswith(SERVED)
    return _has_lasted(process) and (process.condition == "uninterruptible" or is_served)


def _of_network(analysis: Analysis, fault: NetworkFault) -> Blame:
    job = analysis.job
    nodes = (fault.focus.host,) if fault.focus and fault.focus.host else tuple(hosts_of(job, fault.ranks))
    peers = {link.receiver for link in fault.links if link.has_failed}
    seen = peers - {None, *analysis.unseen} if analysis.unseen else peers
    if seen or any(sign.kind == "port-down" for _, sign in fault.signs):
        return Blame("system", "a connection or a port of the network has failed", nodes)
    if peers:
        return Blame("unknown", "the rank at the other end of the connection was not seen, and may have ended")
    if all(_has_lasted(job.samples[rank]) for rank in fault.ranks):
        return Blame("system", "a message that was sent does not arrive", nodes)
    return Blame("unknown", f"a healthy network may hold a message up, for less than {LASTING_SECONDS} s")


def of(analysis: Analysis, diagnosis: Diagnosis, occasion: Occasion | None) -> Blame | None:
    """None for a job that nothing is known to be wrong with."""
    job, first = analysis.job, next(iter(diagnosis.findings), None)
    kind = first.kind if first else None
    if diagnosis.blame:
        return diagnosis.blame
    if kind in PROGRAM_ERRORS or (diagnosis.verdict == "deadlock" and not analysis.has_ended_rank):
        return Blame("program", "its own calls wait for each other")
    if analysis.findings and isinstance(analysis.findings[0], Diverged):
        return Blame("program", "its ranks have called different collectives")
    if stuck := job.ranks_where(_waits_for_storage):
        hosts = hosts_of(job, stuck)
        # Where the whole job is on that node, nothing tells the node from the file system.
        if len(hosts) == 1 and len(set(folding.hosts(job.source))) > 1:
            return Blame("system", "every rank that is stuck in the kernel is on that node", tuple(hosts))
        return Blame("system", "a file system or a device does not answer")
    if analysis.findings and isinstance(fault := analysis.findings[0], NetworkFault) and fault.is_sure:
        return _of_network(analysis, fault)
    is_starting = kind == "start-up" and not diagnosis.culprits
    if first and is_starting and all(_has_lasted(job.samples[rank]) for rank in first.ranks):
        return Blame("system", "MPI does not get started")
    return None if diagnosis.verdict == "running" and not occasion else Blame("unknown", UNKNOWN)


def sentence(blame: Blame) -> str:
    if blame.side == "unknown":
        return f"The evidence cannot tell the program from the system: {blame.reason}."
    nodes = f", on {' and '.join(blame.nodes)}" if blame.nodes else ""
    return f"The evidence points at the {blame.side}{nodes}: {blame.reason}."
