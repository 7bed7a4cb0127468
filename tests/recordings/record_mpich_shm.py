"""record_mpich_shm.py PREFIX: record messages on their way through the shared memory of an MPICH 5, into mpich/."""

import os
import shlex
import signal
import sys
import tempfile
from pathlib import Path

from record import jobs, save

from mpiqueues.base import paths

# Rank 2 takes nothing in. Rank 0 sends it one message, and rank 1 six more than it has cells.
BACKLOG = f"""* dup 1 0; * ready; 2 compute; * stop; 0 send 1 2 1 4; {"1 isend 1 2 1 4;" * 70}
    0 recv 0 1 2 4; 1 recv 0 0 2 4"""
# Rank 1 is held after it has taken the message from its inbox, and before it has matched it.
IN_HAND = "* ready; 0 stop; 0 send 0 1 1 4; 0 recv 0 1 2 4; 1 recv 0 0 1 4"
PROBED = "0 send 0 1 1 4; 1 mprobe 0 0 1; * ready; 0 recv 0 1 2 4; 1 recv 0 0 2 4"
UNUSUAL = {"MPIR_CVAR_CH4_NUM_VCIS": "2", "MPIR_CVAR_CH4_SHM_POSIX_TOPO_ENABLE": "1", "THREAD_MULTIPLE": "1"}


def recorder(folder, rank):
    (folder / str(rank)).mkdir(exist_ok=True)
    return f"mpi-record --source mpich {folder}/{rank}/raw"


def wait_until_stopped(pids):
    jobs.eventually(lambda: all(jobs.state(pid) == "T" for pid in pids))


def at_rest(job, folder, stopping=()):
    wait_until_stopped([job.pids[rank] for rank in stopping])
    for rank in stopping:
        os.kill(job.pids[rank], signal.SIGCONT)
    for rank, pid in job.settle().pids.items():
        assert jobs.gdb(pid, recorder(folder, rank)).returncode == 0


def in_hand(job, folder):
    sender, receiver = job.pids[0], job.pids[1]
    wait_until_stopped([sender])
    at_sender = shlex.join([*jobs.BATCH, "-p", str(sender), "-x", str(paths.GDBINIT), "-ex", recorder(folder, 0)])
    commands = ["break MPIDIG_send_target_msg_cb", f"shell kill -CONT {sender}", "continue"]
    assert jobs.gdb(receiver, *commands, f"shell sleep 1; {at_sender}", recorder(folder, 1)).returncode == 0


if __name__ == "__main__":
    install = sys.argv[1]
    with tempfile.TemporaryDirectory() as scratch:
        folder, stripped = Path(scratch), f"{scratch}/libmpi.so.12"
        jobs.run("strip", "-o", stripped, f"{install}/lib/libmpi.so.12", check=True)
        without_symbols = {"LD_PRELOAD": stripped, "LD_LIBRARY_PATH": f"{install}/lib"}
        for name, size, script, env, take in (
            ("backlog", 3, BACKLOG, {}, lambda job: at_rest(job, folder, (0, 1))),
            ("backlog-vcis", 3, BACKLOG, UNUSUAL | without_symbols, lambda job: at_rest(job, folder, (0, 1))),
            ("in-hand", 2, IN_HAND, {}, lambda job: in_hand(job, folder)),
            ("probed", 2, PROBED, {"MPIR_CVAR_CH4_NETMOD": "ofi"}, lambda job: at_rest(job, folder)),
        ):
            with jobs.scripted(jobs.Mpi(install), size, script, env=env) as job:
                take(job)
            for rank in range(size):
                save(f"mpich/5.0.2-{name}.{rank}", folder / str(rank), install, scratch)
