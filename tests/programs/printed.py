"""Values of many types. All ranks wait in `Solver.wait`."""

import os

from mpi4py import MPI

LIMITS = {"steps": 2**40, 3: "three"}


class Point:
    __slots__ = ("x",)


class Root:
    kind = "root"


class Plain(Root):
    pass


class Mixin(Root):
    kind = "mixin"


class Solver(Plain, Mixin):
    order = 2

    def __init__(self):
        self.residual, self.name, self.sizes, self.origin = float("nan"), "größe", [4, -5, None], Point()
        self.origin.x = 1.5
        self.__dict__["computed"] = "hidden"

    @property
    def computed(self):
        raise AssertionError("it was called")

    def wait(self, is_done):
        MPI.COMM_WORLD.recv()


os.write(1, f"ready {MPI.COMM_WORLD.rank} {os.getpid()}\n".encode())
Solver().wait(False)
