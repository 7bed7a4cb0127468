"""Collectives from many kinds of Python frame. Each rank prints where Python says that it made them."""

import json
import os
import sys
import threading

from mpi4py import MPI
from mpi4py.util import pkl5

world = MPI.COMM_WORLD
places = []


def here():
    frame = sys._getframe(1)
    places.append([frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno])
    return world


def generator():
    yield here().Barrier()


class Größe:
    def __init__(self):
        here().Barrier()

    def 大小(self):
        here().Barrier()


def often():
    """Python rewrites the instructions of code that runs often."""
    for _ in range(1000):
        MPI.COMM_SELF.Barrier()
    for _ in range(12):
        here().Barrier()


here().Barrier()
list(generator())
Größe().大小()
often()
thread = threading.Thread(target=often)
thread.start()
thread.join()
# These code objects take turns at the same few addresses, with their calls at the same instruction.
for gap, name in [(0, "a"), (1, "a"), (2, "a"), (2, "b"), (2, "c"), (300, "c"), (5000, "c"), (0, "\U0001f40d")] * 2:
    exec(compile("x = 1\n" + "\n" * gap + "here().Barrier()", f"/{name}.py", "exec"))
pkl5.Intracomm(here()).bcast(None)  # mpi4py makes this one from Python code of its own.
os.write(1, f"places {json.dumps(places)}\nready {world.rank} {os.getpid()}\n".encode())
world.recv()  # the wait
