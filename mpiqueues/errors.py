"""Failures that the user can act on. Each message names the cause, then the remedy."""

from __future__ import annotations

TRACK_REMEDY = "start the job as `mpirun ... mpiqueues track PROGRAM`"


class Error(Exception):
    """The base of every failure that mpiqueues expects."""


class NoProcess(Error):
    """There is nothing to look at."""


class NoQueues(Error):
    """One source cannot give this process's queues."""


class Untrusted(NoQueues):
    """The target names code in a place that nobody has vouched for."""


class MissingTypes(NoQueues):
    """The MPI is stripped, and its types cannot be rebuilt here."""


class BadFile(Error):
    """A recording, a snapshot or a host file is damaged, too large, or not what it should be."""
