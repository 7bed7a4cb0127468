"""Recordings of each release of UCX, stripped. The truth is the script in recordings/ucx/record.py, and for
what no MPI call tells, the offsets that the same build's debug information gives."""

import json
import random
import struct

import pytest

from mpiqueues import codec
from mpiqueues.collect.look import look
from mpiqueues.readers.host import Hosting
from mpiqueues.readers.options import Options
from mpiqueues.report.style import PLAIN
from mpiqueues.report.views import transports
from mpiqueues.targets import recording

import jobs
from jobs import communicator, rows

FOLDER = jobs.ROOT / "tests" / "recordings" / "ucx"
RECORDINGS = sorted(path.stem for path in FOLDER.glob("*.mqrec"))
each_release = pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.offsets")))
OPTIONS = Options("ucx", hosting=Hosting(isolate_ours=False))
PML_WORKER = 192  # In Open MPI 4.1's ompi_pml_ucx.


def load(name):
    return recording.load(str(FOLDER / f"{name}.mqrec"))


class Patient:
    """A recording to be read and changed at the places that the debug information gives."""

    def __init__(self, name):
        self.saved = load(name)
        self.offsets = json.loads((FOLDER / f"{name}.offsets").read_text())
        self.before = self.look()
        self.worker = self.word(self.saved.symbol("ompi_pml_ucx") + PML_WORKER)

    def look(self):
        return look(self.saved, OPTIONS)

    def word(self, address, form="Q"):
        return struct.unpack(f"<{form}", self.saved.read(address, struct.calcsize(form)))[0]

    def write(self, address, form, *values):
        for at, byte in enumerate(struct.pack(f"<{form}", *values), address):
            start = at - at % self.saved.block
            block = bytearray(self.saved.blocks[start])
            block[at - start] = byte
            self.saved.blocks[start] = bytes(block)

    def in_worker(self, member):
        return self.worker + self.offsets[f"ucp_worker_t.{member}"]

    def in_request(self, operation, member):
        return operation.request - self.offsets["ucp_request_t"] + self.offsets[f"ucp_request_t.{member}"]

    def interfaces(self):
        """Each one's address, and that of its transport's name."""
        table = self.word(self.word(self.in_worker("context")) + self.offsets["ucp_context_t.tl_rscs"])
        for i in range(self.word(self.in_worker("num_ifaces"), "I")):
            record = self.word(self.word(self.in_worker("ifaces")) + 8 * i)
            index = self.word(record + self.offsets["ucp_worker_iface_t.rsc_index"], "B")
            yield self.word(record), table + index * self.offsets["ucp_tl_resource_desc_t"]

    def rings(self):
        """For each ring of shared memory, the address of its head and of the index up to which it is read."""
        for interface, name in self.interfaces():
            if self.saved.read(name, 4) in (b"sysv", b"posi"):
                head = self.word(interface + self.offsets["uct_mm_iface_t.recv_fifo_ctl"])
                yield head, interface + self.offsets["uct_mm_iface_t.read_index"]


def gaps(process, queue):
    return [comm.unknown.get(queue) or comm.incomplete.get(queue) for comm in process.communicators]


def test_every_release_that_conda_forge_has_is_recorded():
    assert {name[:4] for name in RECORDINGS} == {f"1.{minor}" for minor in (*range(12, 21), 22)}


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_gives_the_true_queues(name):
    process = look(load(name), OPTIONS)
    assert (process.source, process.call.function, process.incomplete) == ("ucx", "MPI_Send", {})
    assert not any(comm.unknown or comm.incomplete for comm in process.communicators)
    world, halo = communicator(process), communicator(process, "halo")
    fields = ("peer", "world_peer", "tag", "bytes", "state")
    assert rows(halo.receives, *fields) == [
        ("any", "any", 4, 24, "pending"),
        (2, 2, "any", 5, "pending"),
        (1, 1, 5, 96, "pending"),
    ]
    assert rows(world.receives, *fields, "persistent", "actual_bytes") == [
        (1, 1, 6, 4, "pending", True, None),
        (1, 1, 1, 8, "complete", False, 3),
    ]
    fields = ("peer", "tag", "bytes", "protocol", "mode")
    assert rows(halo.unexpected, *fields) == [(1, 2, 16, "eager", None), (1, 3, 13, "eager", "synchronous")]
    assert rows(world.unexpected, *fields) == [(1, 7, 1000000, "rendezvous", None)]
    assert sorted(rows(halo.sends, *fields)) == [
        (1, 3, 9, "eager", "synchronous"),
        (1, 8, 2000000, "rendezvous", "standard"),
    ]
    assert sorted(rows([op for op in world.sends if op.peer == 1], *fields)) == [
        (1, 9, 500000, "rendezvous", "buffered"),
        (1, 10, 3000000, "rendezvous", "standard"),
    ]
    assert [op.tag for _, _, op in process.operations() if op.waited_on] == [10]
    internal = [(comm.name, op.peer, op.bytes, op.collective) for comm, _, op in process.operations() if op.internal]
    assert internal == [("halo", 2, 4, "UCC collective" if "ucc" in name else "MPI_Bcast")]


@pytest.mark.parametrize("name", [name for name in RECORDINGS if "tcp" not in name])
def test_sends_that_found_no_room_are_counted_for_their_peer(name):
    process = look(load(name), OPTIONS)
    stuck = [op for op in communicator(process).sends if op.peer == 2]
    assert 40 - 16 <= len(stuck) < 40
    assert set(rows(stuck, "tag", "bytes", "state", "protocol", "transfer")) == {(2, 8, "pending", "eager", None)}
    by_peer = {(each.world_peer, each.state, each.queued) for each in process.transports}
    assert by_peer == {(0, "connected", 0), (1, "connected", 0), (2, "connected", len(stuck))}
    assert process.transit.unsent and not process.transit.unread


def test_a_recording_says_nothing_of_what_is_in_tcp():
    process = look(load("1.13-debian-tcp"), OPTIONS)
    assert process.transit is None
    (peer,) = [each for each in process.transports if each.world_peer == 2]
    assert (peer.name, peer.device, peer.unsent_bytes, peer.unread_bytes) == ("tcp", "lo", None, None)
    assert "is unknown: the kernel's TCP queues" in transports.render(process, PLAIN)[-1]


@each_release
def test_numbers_agree_with_the_debug_information(name):
    patient = Patient(name)
    halo = communicator(patient.before, "halo")
    for receive in halo.receives:
        assert receive.sequence == patient.word(patient.in_request(receive, "recv.tag.sn"))
    for send in halo.sends:
        assert send.transfer == patient.word(patient.in_request(send, "id")) != 0
    assert patient.before.transit.arrivals == sum(patient.word(head) & ~(1 << 63) for head, _ in patient.rings())


@each_release
def test_a_message_in_a_ring_is_unread_until_the_rank_takes_it(name):
    patient = Patient(name)
    for head, read_index in patient.rings():
        before = patient.look()
        patient.write(head, "Q", patient.word(head) + 1)
        arrived = patient.look()
        assert (arrived.transit.unread, arrived.transit.arrivals) == (1, before.transit.arrivals + 1)
        assert arrived.progress == before.progress
        patient.write(read_index, "Q", patient.word(read_index) + 1)
        taken = patient.look()
        assert (taken.transit.unread, taken.transit.arrivals) == (0, arrived.transit.arrivals)
        assert taken.progress != before.progress


@each_release
def test_a_failed_endpoint_is_shown(name):
    patient = Patient(name)
    endpoint = patient.word(patient.in_request(communicator(patient.before, "halo").sends[0], "send.ep"))
    flags = endpoint + patient.offsets["ucp_ep_t.flags"]
    patient.write(flags, "B", patient.word(flags, "B") | 0x8)
    assert [each.world_peer for each in patient.look().transports if each.state == "failed"] == [1]


@each_release
@pytest.mark.parametrize("sign", ["receive", "interface"])
def test_tag_offload_makes_the_receives_incomplete(name, sign):
    patient = Patient(name)
    if sign == "receive":
        flags = patient.in_request(communicator(patient.before, "halo").receives[0], "flags")
        patient.write(flags, "I", patient.word(flags, "I") | 0x400)
    else:
        patient.write(patient.in_worker("tm.offload.iface"), "Q", 0x10000)
    assert all("network card" in gap for gap in gaps(patient.look(), "receives"))


@pytest.mark.parametrize("transport", ["rc_mlx5", "cuda_copy", "cuda_ipc", "gdr_copy"])
def test_a_transport_that_carries_no_envelopes_hides_no_message(transport):
    patient = Patient("1.18")
    (cma,) = [name for _, name in patient.interfaces() if patient.saved.read(name, 4) == b"cma\0"]
    patient.write(cma, "10s", transport.encode())
    process = patient.look()
    assert process.transit == codec.replace(patient.before.transit, partial=transport == "rc_mlx5")
    assert process.communicators == patient.before.communicators
    assert not any(way.hidden for way in process.transports)


@pytest.mark.parametrize("name", ["1.13", "1.22"])
@pytest.mark.parametrize("member", ["recv.worker", "recv.tag.tag", "recv.tag.sn"])
def test_a_receive_that_does_not_check_out_is_never_pending(name, member):
    patient = Patient(name)
    receive = communicator(patient.before, "halo").receives[2]
    place = patient.in_request(receive, member)
    patient.write(place, "Q", patient.word(place) + (1 << 41))
    process = patient.look()
    assert all("middle of an update" in gap for gap in gaps(process, "receives"))
    assert not [op for _, _, op in process.operations() if op.request == receive.request and op.state == "pending"]


def test_a_circle_in_a_queue_ends():
    patient = Patient("1.18")
    link = patient.in_request(communicator(patient.before, "halo").receives[0], "recv.queue")
    patient.write(link, "Q", link)
    assert all(gaps(patient.look(), "receives"))


def test_a_broken_list_of_messages_is_not_empty():
    patient = Patient("1.18")
    patient.write(patient.in_worker("tm.unexpected.all") + 8, "Q", 0)
    assert all(comm.unexpected is None for comm in patient.look().communicators)


@pytest.mark.parametrize("name", ["1.13", "1.22"])
def test_a_finished_send_that_is_left_on_the_stack_is_not_listed(name):
    patient = Patient(name)
    (send,) = [op for op in communicator(patient.before).sends if op.waited_on]
    patient.write(patient.in_request(send, "id"), "Q", 0)
    flags = patient.in_request(send, "flags")
    patient.write(flags, "I", patient.word(flags, "I") | 0x1)
    assert 10 not in [op.tag for op in communicator(patient.look()).sends]


def test_sends_are_incomplete_without_the_stacks():
    saved = load("1.18")
    saved.symbols = {name: address for name, address in saved.symbols.items() if "mpiqueues_stack" not in name}
    assert all("thread's stack" in gap for gap in gaps(look(saved, OPTIONS), "sends"))


def test_a_send_of_a_protocol_that_is_not_known_is_listed_with_no_state():
    saved = load("1.22")
    saved.blocks = {start: block.replace(b"egrsnc/", b"future/") for start, block in saved.blocks.items()}
    sends = communicator(look(saved, OPTIONS), "halo").sends
    assert sorted(rows(sends, "tag", "state", "protocol")) == [(3, None, None), (8, "pending", "rendezvous")]


def test_a_request_of_an_unknown_size_is_refused():
    patient = Patient("1.22")
    size = patient.word(patient.in_worker("req_mp.data"))
    patient.write(size, "Q", patient.word(size) + 24)
    assert "size of UCX's requests" in patient.look().unknown["communicators"]


def test_an_older_ucx_is_refused():
    saved = load("1.12")
    del saved.symbols["ucp_worker_address_query"]
    reason = look(saved, OPTIONS).unknown["communicators"]
    assert "older than 1.12" in reason and "mpiqueues track" in reason


@pytest.mark.parametrize("name", ["1.13-debian-tcp", "1.22-openmpi5-ucc"])
def test_mutated_memory_gives_a_possible_answer_or_a_reason(name, monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    generator, saved = random.Random(name), load(name)
    blocks = dict(saved.blocks)
    used = [(start, at) for start, block in blocks.items() for at in range(0, len(block), 8) if any(block[at : at + 8])]
    for _ in range(15):
        saved.blocks = dict(blocks)
        for start, at in generator.sample(used, generator.choice([5, 40])):
            other, place = generator.choice(used)
            word = generator.choice([blocks[other][place : place + 8], bytes(8), generator.randbytes(8)])
            saved.blocks[start] = saved.blocks[start][:at] + word + saved.blocks[start][at + 8 :]
        process = look(saved, Options("ucx"))
        assert "MQS library" not in str((process.unknown, process.incomplete))
        assert process.communicators is not None or process.unknown["communicators"]
        assert {op.world_peer for _, _, op in process.operations()} <= {0, 1, 2, "any", None}
        assert transports.render(process, PLAIN)


def test_a_send_is_listed_on_its_own_communicator_though_its_tag_has_the_receivers_id():
    """Rank 0 of two, on Open MPI 6. It alone had made a communicator before these lines of tests/programs/script.c,
    so each of its ids is one higher than rank 1's. A stand-in for PMIx told the ranks each other's ids.

    * from_group 3; * name 3 second; * from_group 4; * name 4 third; 0 issend 3 1 5 4; 0 issend 4 1 6 4; 0 wait 0
    """
    process = look(load("openmpi6/from-group"), OPTIONS)
    sends = {comm.name: rows(comm.sends, "peer", "tag") for comm in process.communicators if comm.sends}
    assert sends == {"second": [(1, 5)], "third": [(1, 6)]}
    assert not any(comm.incomplete for comm in process.communicators)


def test_an_unknown_open_mpi_over_ucx_is_refused_for_its_version():
    """Changing to ob1 would not help."""
    saved = load("openmpi6/from-group")
    saved.blocks = {start: block.replace(b"6.0.0a1", b"6.1.0a1") for start, block in saved.blocks.items()}
    reason = look(saved, Options("openmpi", hosting=OPTIONS.hosting)).unknown["communicators"]
    assert "Open MPI 6.1.0a1 is not a version" in reason and "mpiqueues track" in reason and "ob1" not in reason
