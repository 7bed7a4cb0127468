"""Count a rank's outstanding operations by peer:

gdb -batch -p PID -x "$(mpiqueues gdbinit)" -x count_by_peer.py
"""

from collections import Counter

from mpiqueues.gdbext import processes

for process in processes():
    if process.communicators is None:
        print("unknown:", process.unknown["communicators"])
    counts = Counter((comm.label, queue, op.world_peer) for comm, queue, op in process.operations() if op.outstanding)
    for (communicator, queue, peer), count in counts.most_common():
        print(f"{communicator}: {count} {queue} with peer {peer}")
