"""The readers' partial results are joined by the keys and the precedence that merge.py states."""

from mpiqueues.model import QUEUES, Communicator, Operation, Process, Transport
from mpiqueues.readers import merge
from mpiqueues.readers.partial import Partial
from mpiqueues.report.style import PLAIN
from mpiqueues.report.views import queues
from mpiqueues.targets.target import Identity

EMPTY = dict.fromkeys(QUEUES, ())
REVERSED = Communicator("reversed", 0, 4, id=3, handle=0x30, context_id=3, group=((3, 0, -1),), **EMPTY)
QUIET = Communicator("quiet", 0, 1, id=4, context_id=4, group=((3, 3, 1),), **EMPTY)
DESCRIBED = Partial(Process(job="1", communicators=(REVERSED, QUIET)), "the queues are in the transport")
FOUND = Communicator(sends=(Operation(world_peer=1),), receives=(Operation(peer=3), Operation("any")), unexpected=())
TCP = (Transport(1, "tcp"),)


def transport(by_context):
    return Partial(Process(transports=TCP), "it knows no communicators", by_context)


def merged(source="auto", **partials):
    process = merge.queues(partials, source)
    return process and merge.with_tracker(merge.with_facts(process, partials, Identity(pid=9)), partials)


def test_a_transport_s_operations_join_their_communicator_and_gain_both_peers():
    process = merged(openmpi=DESCRIBED, ucx=transport({3: FOUND, None: Communicator(**EMPTY)}))
    busy, quiet = process.communicators
    assert [(op.peer, op.world_peer) for op in busy.sends + busy.receives] == [(2, 1), (3, 0), ("any", "any")]
    assert quiet == QUIET and not process.incomplete
    assert (process.source, process.readers, process.transports, process.pid) == ("ucx", ("ucx", "openmpi"), TCP, 9)


def test_what_the_transport_does_not_vouch_for_is_never_empty():
    torn = Communicator(sends=FOUND.sends, incomplete={"sends": "torn"}, unknown={"receives": "lost"}, unexpected=())
    process = merged(openmpi=DESCRIBED, ucx=transport({3: torn, 8: FOUND}))
    busy, quiet = process.communicators
    assert (busy.incomplete, busy.unknown, busy.receives) == ({"sends": "torn"}, {"receives": "lost"}, None)
    assert quiet.receives is None and set(quiet.unknown) == set(QUEUES)
    assert "freed" in process.incomplete["communicators"]
    assert merged(openmpi=DESCRIBED) is None
    assert merged("openmpi", openmpi=DESCRIBED, ucx=transport({3: FOUND})) is None


def test_a_tracked_job_keeps_the_tracker_s_queues_and_gains_transports():
    tracked = Partial(Process(tracked=True, communicators=(Communicator("seen", **EMPTY),)))
    process = merged(openmpi=DESCRIBED, tracker=tracked, ucx=transport({3: FOUND}))
    assert ([comm.name for comm in process.communicators], process.transports) == (["seen"], TCP)
    assert process.evidence.counts_calls
    assert list(queues.render(process, PLAIN))[-1].endswith("Source: tracker, openmpi and ucx.")


def test_windows_are_known_by_their_kind_and_contexts_become_aliases():
    seen = (
        Communicator("reversed", handle=0x30, context="abc", **EMPTY),
        Communicator("window 1", handle=0x40, **EMPTY),
        Communicator("halo", handle=0x50, kind="window", **EMPTY),
    )
    process = merged(openmpi=Partial(DESCRIBED.process), tracker=Partial(Process(tracked=True, communicators=seen)))
    assert [(c.name, c.aliases) for c in process.communicators] == [("reversed", ("abc",)), ("quiet", ()), ("halo", ())]
    assert process.readers == ("openmpi", "tracker")


def test_the_standard_interface_s_constant_for_the_world_joins_open_mpi_s_object():
    world = Communicator("MPI_COMM_WORLD", id=0, handle=0x7000, **EMPTY)
    tracked = Process(tracked=True, communicators=(Communicator(handle=0x101, collective_count=5, **EMPTY),))
    process = merged(openmpi=Partial(Process(communicators=(world, QUIET))), tracker=Partial(tracked))
    assert [comm.collective_count for comm in process.communicators] == [5, None]
