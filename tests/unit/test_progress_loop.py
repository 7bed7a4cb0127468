"""Which stacks show a call that is waiting for requests."""

import pytest

from mpiqueues.model import Call, Frame, SystemCall, Thread
from mpiqueues.proof import progress_loop

MODULES = {"c": ("/lib/libc.so.6", None), "mpi": ("/lib/libmpi.so", "mpi"), "pmix": ("/lib/libpmix.so", "runtime")}
MODULES["own"] = ("/lib/libsum.so", "called")


@pytest.mark.parametrize(
    ("stack", "sleep", "is_idle"),
    [
        ("mpi:opal_progress mpi:ompi_request_default_wait", None, True),
        ("c:sched_yield mpi:mca_pml_ob1_recv", None, True),
        ("c:poll mpi: mpi:opal_progress mpi:mca_pml_ob1_recv", "poll", True),
        ("c:pthread_cond_wait mpi:ompi_sync_wait_mt mpi:mca_pml_ob1_recv", "futex", True),
        ("mpi: mpi:ucp_worker_progress mpi: mpi:", None, True),
        ("c:pthread_cond_wait pmix:PMIx_Get mpi:mca_pml_ob1_send", "futex", False),
        ("c:poll mpi:ompi_coll_base_reduce_generic", "poll", False),
        ("mpi:ucp_worker_progress mpi:mca_pml_ucx_add_proc mpi:mca_pml_ucx_send", None, False),
        ("c:memcpy mpi: mpi:opal_progress mpi:mca_pml_ob1_recv", None, False),
        ("mpi: mpi:opal_progress mpi:mca_pml_ob1_recv", "page fault", False),
        ("c:poll mpi:NBC_Progress mpi:opal_progress mpi:mca_pml_ob1_recv", "poll", False),
        ("own:add mpi:opal_progress mpi:mca_pml_ob1_recv", None, False),
        ("mpi: mpi:", None, False),
    ],
)
def test_only_the_mpis_own_wait_is_idle(stack, sleep, is_idle):
    rows = (word.split(":") for word in f"{stack} mpi:PMPI_Barrier".split())
    frames = tuple(Frame(name or None, module=MODULES[owner][0], role=MODULES[owner][1]) for owner, name in rows)
    thread = Thread(1, frames, Call("MPI_Barrier"), sleep=sleep and SystemCall(sleep))
    assert progress_loop.is_idle(thread) == is_idle
