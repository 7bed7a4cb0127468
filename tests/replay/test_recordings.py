"""Committed recordings and snapshots, replayed through the real host: whole, damaged and mutated."""

import gzip
import json
import random
import struct
import tarfile
import zlib

import jsonschema
import pytest

from mpiqueues import codec
from mpiqueues.base import files
from mpiqueues.collect.look import look
from mpiqueues.diagnosis import report_on
from mpiqueues.errors import BadFile, Error
from mpiqueues.model import Snapshot, ranks
from mpiqueues.readers.host import Hosting
from mpiqueues.readers.options import Options
from mpiqueues.report import handles
from mpiqueues.report.style import PLAIN
from mpiqueues.report.views import html, report, waitgraph
from mpiqueues.targets import dump, recording
from mpiqueues.targets.target import Library

import jobs
import schema
from jobs import communicator, rows

FOLDER = jobs.ROOT / "tests" / "recordings"
RECORDINGS = sorted(path.stem for path in FOLDER.glob("*.mqrec"))
SNAPSHOTS = sorted(path.stem for path in FOLDER.glob("*.json"))


def load(name):
    return recording.load(str(FOLDER / f"{name}.mqrec"))


def replay(saved, name):
    return look(saved, Options(name.partition("-")[0]))


def assert_true_queues(process):
    """Those of the script in recordings/record.py."""
    assert (process.world_rank, process.call.function, process.incomplete) == (0, "MPI_Waitall", {})
    world, halo = communicator(process), communicator(process, "halo")
    fields = ("peer", "tag", "bytes", "state", "waited_on")
    assert rows(halo.receives, *fields) == [("any", 4, 24, "pending", True), (0, 5, 96, "pending", True)]
    assert rows([op for op in halo.sends if op.tag == 3], "mode", *fields) == [
        ("synchronous", 0, 3, 100000, "pending", False)
    ]
    assert rows([op for op in world.receives if op.persistent], "tag", "state") == [(6, "inactive")]
    assert not world.incomplete and not halo.incomplete
    if process.source == "openmpi":
        assert rows(halo.unexpected, "peer", "tag", "bytes") == [(0, 2, 16), (0, 3, 100000)]
        assert rows(world.receives[:1], "state", "actual_tag", "actual_bytes") == [("complete", 1, 3)]
        assert rows(halo.receives, "count", "datatype") == [(24, "MPI_BYTE"), (2, "derived")]
        assert communicator(process, "grid").topology.periods == (1, 0)


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_gives_the_true_queues_with_and_without_types(name):
    saved = load(name)
    with_types = replay(saved, name)
    assert_true_queues(with_types)
    saved.layouts.clear()
    assert replay(saved, name) == with_types


def test_every_supported_version_and_kind_of_machine_is_recorded():
    seen = {(name.partition("-")[0], load(name).abi.pointer, load(name).abi.big_endian) for name in RECORDINGS}
    assert seen == {(source, *abi) for source in ("openmpi", "tracker") for abi in ((8, False), (4, False), (8, True))}
    versions = {replay(load(name), name).mpi[:12] for name in RECORDINGS if name.startswith("openmpi")}
    assert versions == {f"Open MPI {version}" for version in ("3.1", "4.0", "4.1", "5.0", "6.0")}


def test_the_standard_interfaces_predefined_handles_are_not_called_invalid():
    saved = load("openmpi-6.0")
    halo = communicator(replay(saved, "openmpi"), "halo")
    saved.symbols["PMPI_Abi_get_version"] = 1
    saved.identity = saved.identity._replace(mpi_library=Library("/lib/libmpi_abi.so.1", None))
    answers = handles.resolve(saved, "openmpi", "MPI_Comm", [0x100, 0x101, halo.handle], False)
    described = [handles.describe("MPI_Comm", answer) for answer in answers]
    assert described == ["MPI_COMM_NULL", "MPI_COMM_WORLD", "halo (rank 0 of 1)"]
    assert handles.resolve(saved, "openmpi", "MPI_Datatype", [0x209], False) == [{}]


class Patient:
    """A recording of Debian's Open MPI 4.1 on x86-64, to be operated on. Offsets are those of its headers."""

    NEXT, PREVIOUS = 16, 24

    def __init__(self):
        self.saved = load("openmpi-4.1-debian")
        self.halo = communicator(self.look(), "halo")

    def look(self):
        return look(self.saved, Options("openmpi"))

    def word(self, address):
        return struct.unpack("<Q", self.saved.read(address, 8))[0]

    def write(self, address, form, *values):
        for at, byte in enumerate(struct.pack(f"<{form}", *values), address):
            block = bytearray(self.saved.blocks.get(at - at % 512, bytes(512)))
            block[at % 512] = byte
            self.saved.blocks[at - at % 512] = bytes(block)

    def peer_record(self):
        matching = self.word(self.halo.handle + 328)
        return self.word(self.word(matching + 216))


@pytest.mark.parametrize("link", ["itself", 0, 0xDEAD0000])
def test_a_broken_list_is_partial_and_says_so(link):
    patient = Patient()
    request = patient.halo.receives[1].request
    patient.write(request + patient.NEXT, "Q", request if link == "itself" else link)
    process = patient.look()
    assert "middle of an update" in communicator(process, "halo").incomplete["receives"]
    assert len(communicator(process, "halo").receives) == 2 and not communicator(process).incomplete


def test_a_receive_that_is_in_no_matching_list_is_not_called_pending():
    patient = Patient()
    request = patient.halo.receives[1].request  # The only one in its peer's list.
    sentinel = patient.word(request + patient.NEXT)
    patient.write(sentinel + patient.NEXT, "QQ", sentinel, sentinel)
    patient.write(sentinel + 40, "Q", 0)  # The list's length.
    halo = communicator(patient.look(), "halo")
    assert rows(halo.receives, "tag", "state") == [(4, "pending"), (5, None)]
    assert "middle of an update" in halo.incomplete["receives"]


def test_an_absurd_count_is_not_believed():
    patient = Patient()
    patient.write(patient.word(patient.halo.handle + 328) + 224, "Q", 1 << 60)
    halo = communicator(patient.look(), "halo")
    assert halo.unexpected is None and halo.traffic is None and halo.incomplete["receives"]


def test_messages_that_arrived_out_of_order():
    patient = Patient()
    record = patient.peer_record()
    sentinel = record + 40 + 64 + 16
    first = patient.word(sentinel + patient.NEXT)
    second = patient.word(first + patient.NEXT)
    # As ob1 would leave them had an earlier message not come: a ring of one, which heads a ring of one.
    patient.write(sentinel + patient.NEXT, "QQ8xQ", sentinel, sentinel, 0)
    for fragment in (first, second):
        patient.write(fragment + patient.NEXT, "QQ", fragment, fragment)
    patient.write(record + 32, "Q", first)
    patient.write(first + 56 + 56 + 8, "Q", second)
    patient.write(second + 56 + 56 + 8, "Q", 0)
    halo = communicator(patient.look(), "halo")
    assert (rows(halo.unexpected, "tag", "out_of_order"), halo.incomplete) == ([(2, True), (3, True)], {})


@pytest.mark.parametrize(
    ("flag", "form", "data", "members"),
    [
        (0x10, "iii", (7, -3, 1), ((7, 1, -3),)),
        (0x08, "Qi", (0x3000, 2), ((2, 3, 1), (6, 6, 1))),
        (0x20, "Qi", (0x3100, 2), ((1, 5, 4), (8, 8, 1))),
    ],
    ids=["strided", "sporadic", "bitmap"],
)
def test_sparse_groups_of_peers_that_are_not_connected(flag, form, data, members):
    """No packaged Open MPI is built with sparse groups, so these are made by hand."""
    patient = Patient()
    group_class, job = patient.saved.symbol("ompi_group_t_class"), int(patient.look().job, 16)
    placeholders = [rank << 32 | job & 0xFFFF0000 | (job & 0x7FFF) << 1 | 1 for rank in range(9)]
    world_group = patient.word(patient.saved.symbol("ompi_mpi_comm_world") + 248)
    patient.write(world_group + 16, "i", len(placeholders))
    patient.write(0x2000, "9Q", *placeholders)
    patient.write(0x1000, "Qq3i4xQi4xQ", group_class, 1, 9, 0, 0, 0x2000, 0x4, 0)
    patient.write(0x1200, f"Qq3i4xQi4xQ{form}", group_class, 1, 3, 0, 0, 0, flag, 0x1000, *data)
    patient.write(0x3000, "4i", 2, 2, 6, 1)
    patient.write(0x3100, "2B", 0b100010, 0b1)
    patient.write(patient.halo.handle + 248, "Q", 0x1200)
    assert communicator(patient.look(), "halo").group == members


@pytest.mark.parametrize(
    ("symbol", "offset", "content", "reason"),
    [
        ("ompi_version_string", 0, b"7.0.0\0", "Open MPI 7.0.0 is not a version"),
        ("mca_pml_base_selected_component", 84, b"cm\0", '"cm" PML'),
        ("mca_pml_ob1_comm_proc_t_class", 56, b"\x28", "matching engine"),
    ],
)
def test_what_is_not_known_is_refused(symbol, offset, content, reason, monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    patient = Patient()
    patient.write(patient.saved.symbol(symbol) + offset, f"{len(content)}s", content)
    assert reason in patient.look().unknown["communicators"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-100], "cut short"),
        (lambda data: data[:500] + b"x" + data[501:], "is damaged"),
        (lambda data: b"", "not an mpiqueues recording"),
        (lambda data: data.replace(b"recording 1", b"recording 2", 1), "later mpiqueues"),
        (lambda data: b"mpiqueues recording 1\n" + zlib.compress(b"[]"), "is damaged"),
    ],
)
def test_a_damaged_recording_is_refused(damage, message):
    with pytest.raises(BadFile, match=message):
        recording.unpack(damage((FOLDER / "openmpi-5.0.mqrec").read_bytes()), "file")


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(3 << 30)
    for loader in (recording.load, codec.load):
        with pytest.raises(BadFile, match="larger than the limit"):
            loader(str(tmp_path / "huge"))


@pytest.mark.parametrize("field", ["world_rank", "world_size"])
def test_a_rank_past_the_limit_is_refused(field):
    with pytest.raises(BadFile, match="past the limit of 16,777,216 ranks"):
        codec.loads(json.dumps({"schema": 1, "processes": [{field: 1 << 40}]}), "file")


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "report").write_text("old")
    monkeypatch.setattr("os.replace", refuse)
    with pytest.raises(Error, match="No space"):
        files.write(str(tmp_path / "report"), "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("report", "old")]


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_a_saved_snapshot_opens_whole(name):
    text = (FOLDER / f"{name}.json").read_text()
    snapshot = codec.loads(text, name)
    jsonschema.validate(json.loads(text), schema.schema())
    saved = json.loads(text)
    saved["diagnosis"]["culprits"] = []  # It is always written now.
    assert json.loads(codec.dumps(snapshot)) == saved
    again = report_on(snapshot).diagnosis
    assert again.findings[0].kind == snapshot.diagnosis.findings[0].kind
    rested_on_time = again.findings[0].kind == "unsafe-send"
    assert again.stuck == (() if rested_on_time else snapshot.diagnosis.stuck)


def test_the_published_schema_is_the_models():
    assert json.loads(schema.PATH.read_text()) == schema.schema()


def open_and_show(data):
    """Anything may be refused, but only with an `Error`."""
    try:
        if data.startswith(recording.MAGIC):
            saved = recording.unpack(data, "file")
            source = "tracker" if saved.symbol("mpiqueues_tracker") else "openmpi"
            snapshot = Snapshot(processes=(look(saved, Options(source, hosting=Hosting(isolate_ours=False))),))
        else:
            snapshot = codec.loads(data, "file")
        snapshot = report_on(snapshot)
    except Error:
        return False
    assert all(line.isprintable() for line in report.render(snapshot, PLAIN, everything=True))
    assert html.page(snapshot) and waitgraph.dot(snapshot)
    assert codec.loads(codec.dumps(snapshot), "again").processes == snapshot.processes
    return True


@pytest.mark.parametrize("name", RECORDINGS)
def test_mutated_memory_gives_a_marked_answer_or_a_reason(name, monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    generator, saved = random.Random(name), load(name)
    first, _, packed = (FOLDER / f"{name}.mqrec").read_bytes().partition(b"\n")
    body, word = zlib.decompress(packed), saved.abi.pointer
    start = body.index(b"\n") + 1
    used = [at for at in range(start, len(body), word) if any(body[at : at + word])]
    for _ in range(100):
        mutant = bytearray(body)
        for at in generator.sample(used, generator.choice([1, 5, 40])):
            other = generator.choice(used)
            mutant[at : at + word] = generator.choice(
                [body[other : other + word], b"\xff" * word, bytes(word), generator.randbytes(word)]
            )
        assert open_and_show(first + b"\n" + zlib.compress(mutant, 0))


def assert_possible(process):
    """The provider itself turned the damage down, and every rank that it gives is one that MPI allows."""
    assert "MQS library" not in str((process.unknown, process.incomplete))
    in_world = [process.world_rank, *(activity.target for activity in process.activities)]
    for comm in process.communicators or ():
        assert comm.rank is None or 0 <= comm.rank < comm.size
        in_world += [end for triple in comm.group or () for end in triple[:2] if end != -1]
    for comm, _, op in process.operations():
        in_world += [op.world_peer, op.actual_world_peer]
        peers = range(ranks.count(comm.group) if comm.group and not comm.inter else codec.MAX_RANKS)
        assert all(peer in peers for peer in {op.peer, op.actual_peer} - {None, "any"})
    assert all(0 <= rank < (process.world_size or codec.MAX_RANKS) for rank in set(in_world) - {None, "any"})


@pytest.mark.parametrize("name", ["openmpi-4.1-debian", "tracker-mpich"])
def test_no_damaged_number_gives_an_impossible_rank(name, monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    saved = load(name)
    options = Options(name.partition("-")[0], hosting=Hosting(isolate_ours=False, block_size=saved.block))
    for address, block in saved.blocks.items():
        for at in range(0, len(block), 4):
            saved.blocks[address] = block[:at] + b"\x7f\x7f\x7f\x7f" + block[at + 4 :]
            assert_possible(look(saved, options))
            if any(block[at : at + 4]):
                saved.blocks[address] = block[:at] + b"\x7f\0\0\0" + block[at + 4 :]
                assert_possible(look(saved, options))
        saved.blocks[address] = block


def test_a_receive_with_half_its_status_is_not_called_matched():
    patient = Patient()
    patient.write(patient.halo.receives[0].request + 68, "i", 4)  # The tag; the source is still "any".
    process = patient.look()
    halo = communicator(process, "halo")
    assert "middle of an update" in halo.incomplete["receives"] and not communicator(process).incomplete
    assert rows(halo.receives, "tag", "state") == [(4, None), (5, "pending")]


def test_a_damaged_dump_never_stops_the_provider():
    with tarfile.open(FOLDER / "wrong-tag-dumps.tar.gz") as archive:
        sample = archive.extractfile("dumps/node.8323.2.mqdump").read()
    generator, opened = random.Random(1), 0
    used = [place for place in range(sample.index(b"memory "), len(sample)) if sample[place]]
    # Most of a dump is the tables of names, which are slow to matter.
    numbers = [place for place in used if not sample[place - 1 : place + 2].replace(b"_", b"a").isalpha()]
    for _ in range(400):
        data = bytearray(sample)
        for place in generator.sample(numbers, 3):
            data[place + generator.randrange(4) * (place + 4 < len(data))] = generator.choice([0, 1, 0x7F, 0xFF])
        try:
            target = dump.unpack(bytes(data), "sample")
        except BadFile:
            continue
        opened += 1
        assert_possible(look(target, Options("tracker")))
    assert opened > 50


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_mutated_snapshots_are_shown_or_refused(name):
    generator, shown = random.Random(name), 0
    odd = [
        None,
        -1,
        0,
        1,
        5,
        2**70,
        "any",
        "",
        "\x1b[2J\ud800",
        [],
        {},
        True,
        1e308,
        [[0, 0, 1]],
        [[-1, -1, 1]],
        [[3, 0, -1]],
    ]

    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield value, key
            yield from places(value[key]) if key not in ("diagnosis", "frames") else ()

    for _ in range(500):
        data = json.loads((FOLDER / f"{name}.json").read_text())
        for holder, key in generator.sample(list(places(data)), generator.choice([1, 1, 2])):
            holder[key] = generator.choice([value for value in odd if type(value) is type(holder[key])] * 8 + odd)
        shown += open_and_show(json.dumps(data).encode())
    assert 100 < shown < 500


def test_saved_dumps_open_whole(tmp_path):
    """Two rounds, of examples/wrong_tag.c on MPICH."""
    jobs.run("tar", "-xf", FOLDER / "wrong-tag-dumps.tar.gz", "-C", tmp_path, check=True)
    snapshot = codec.loads(jobs.run(*jobs.MPIQUEUES, "show", "--json", tmp_path / "dumps").stdout, "show's output")
    assert (snapshot.diagnosis.stuck, snapshot.diagnosis.findings[0].kind) == ((0, 1), "tag-mismatch")
    assert rows(communicator(snapshot.processes[1]).receives, "peer", "tag", "bytes") == [(0, 2, 16)]


def test_a_report_that_had_variables_and_no_branch_keeps_its_values():
    """79c9b51 saved it, from examples/empty_rank.c on 5 ranks."""
    result = jobs.run(*jobs.MPIQUEUES, "show", FOLDER / "empty-rank.json.gz")
    assert result.returncode == 3 and "they differ in solve: rows is 0 on rank 4, and 4 on the others" in result.stdout
    processes = codec.load(str(FOLDER / "empty-rank.json.gz")).processes
    values = [each.value for process in processes for scope in process.scopes for each in scope.variables]
    assert values == ["4", "4", "4", "4", "0"]


def leaves(value, path=()):
    """Each plain value of some JSON that says anything, with the way to it."""
    if not isinstance(value, (dict, list)):
        return set() if value is None or value is False else {(path, value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return set().union(*(leaves(each, (*path, key)) for key, each in items))


@pytest.mark.parametrize(
    "name", ["wrong-tag.json", "send-first-tracked.json", "skipped-command.json.gz", "empty-rank.json.gz"]
)
def test_a_saved_report_loses_no_value_on_loading(name):
    with (gzip.open if name.endswith(".gz") else open)(FOLDER / name, "rb") as file:
        saved = leaves(json.load(file))
    assert saved and saved <= leaves(json.loads(codec.dumps(codec.load(str(FOLDER / name)))))


@pytest.mark.parametrize(("name", "status"), [("wrong-tag.json", 3), ("send-first-tracked.json", 0)])
def test_a_saved_deadlock_that_is_no_longer_proved_says_so(name, status):
    result = jobs.run(*jobs.MPIQUEUES, "show", FOLDER / name)
    assert (result.returncode, "was saved as a deadlock" in result.stdout) == (status, not status)


def test_an_archive_is_to_be_unpacked():
    with pytest.raises(BadFile, match="is a tar archive; unpack it"):
        codec.load(str(FOLDER / "wrong-tag-dumps.tar.gz"))
