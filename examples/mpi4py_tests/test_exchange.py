"""Tests for two ranks. One has the usual fault: a rank leaves early, and the other waits for it."""

import unittest

from mpi4py import MPI

WORLD = MPI.COMM_WORLD


class Passing(unittest.TestCase):
    def test_sum(self):
        self.assertEqual(WORLD.allreduce(1), WORLD.size)


class Hanging(unittest.TestCase):
    def tearDown(self):
        WORLD.Barrier()

    def test_answer(self):
        if WORLD.rank == 0:
            self.assertEqual(6 * 9, 42)  # It fails, so nothing is sent.
            WORLD.send(42, dest=1, tag=5)
        elif WORLD.rank == 1:
            self.assertEqual(WORLD.recv(source=0, tag=5), 42)
