"""The diagnosis as a pure function, against brute force and against each rule of the proof."""

import random
import signal
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiqueues.codec import replace
from mpiqueues.diagnosis import diagnose
from mpiqueues.errors import Error
from mpiqueues.model import (
    Activity,
    Call,
    Change,
    Evidence,
    Frame,
    Operation,
    Process,
    Signals,
    SystemCall,
    Thread,
    Transit,
    Transport,
    calls,
    ranks,
)
from mpiqueues.proof import change, digests

import simulation
from simulation import State, World, receiving


@pytest.mark.parametrize("source", ["openmpi", "tracker"])
def test_the_verdict_agrees_with_brute_force(source):
    tally = Counter()
    for seed in range(1500):
        world, state = simulation.case(seed, source)
        truth = world.stuck(state)
        diagnosis = diagnose([world.process(state, rank, source) for rank in range(world.size)])
        assert set(diagnosis.stuck) <= truth, (seed, world.programs, state)
        assert (diagnosis.verdict == "deadlock") == bool(diagnosis.stuck)
        lingering = diagnose([world.process(state, rank, source, lingers=True) for rank in range(world.size)])
        assert set(lingering.stuck) <= truth, (seed, world.programs, state)
        if truth and not world.moves(state):
            tally["deadlocks"] += 1
            tally["proved"] += set(diagnosis.stuck) == truth
        tally["live"] += not truth
    assert tally["deadlocks"] > 250 and tally["live"] > 250
    # The tracker cannot see which of several requests has already completed, so it proves a little less.
    assert tally["proved"] >= tally["deadlocks"] * (1 if source == "openmpi" else 0.85), tally


def test_a_job_whose_ranks_have_all_ended_is_not_running():
    diagnosis = diagnose([Process(rank, world_size=2, condition="dead") for rank in range(2)])
    assert (diagnosis.verdict, diagnosis.summary) == ("unknown", "Unknown: every rank has ended.")


def kinds(diagnosis):
    return [finding.kind for finding in diagnosis.findings]


LIBC = Frame("start_thread", module="/lib/libc.so.6")
SLEEP = Frame("sleep", module=LIBC.module)
USERS = Thread(2, (SLEEP, Frame("helper", module="/home/app"), LIBC))
PMIX = Frame(module="/usr/lib/libpmix.so.2", role="runtime")
RUNTIME = Thread(3, (Frame("poll", module=LIBC.module), PMIX, LIBC, replace(LIBC, function="clone")))
POOL = replace(RUNTIME, frames=(SLEEP, Frame(module="/usr/lib/libgomp.so.1", role="other"), *RUNTIME.frames[2:]))
# Their names make these look idle. Only the kernel can tell.
NAMED_IDLE = [
    (Frame("pthread_join", module=LIBC.module), *USERS.frames[1:]),
    (Frame("GOMP_barrier", module="/usr/lib/libgomp.so.1"), *USERS.frames[1:]),
    (Frame("poll", module=LIBC.module), Frame(module="/usr/lib/libcuda.so.1"), LIBC),
    (Frame("pthread_cond_wait", module=LIBC.module), Frame(module="/usr/lib/libopenblas.so.0"), LIBC),
]


def with_threads(process, level, *threads):
    return replace(process, thread_level=level, threads=(*process.threads, *threads))


def with_receive(process, **changes):
    return with_world(process, receives=tuple(replace(op, **changes) for op in process.communicators[0].receives))


def unmarked(process):
    return with_receive(process, waited_on=None)


def with_world(process, **changes):
    return replace(process, communicators=(replace(process.communicators[0], **changes),))


@pytest.mark.parametrize(
    ("spoil", "limit"),
    [
        (lambda p: replace(p, change=None), "only once"),
        (lambda p: replace(p, change=Change(1, False, ran=False)), "was not seen to run"),
        (lambda p: with_threads(p, "multiple", USERS), "another thread"),
        (lambda p: with_threads(p, None, Thread(5)), "another thread"),
        *((lambda p, f=frames: with_threads(p, "multiple", Thread(6, f)), "another thread") for frames in NAMED_IDLE),
        (lambda p: with_threads(p, "multiple", Thread(7, call=Call("MPI_Barrier"))), "no queue shows"),
        (lambda p: replace(unmarked(p), call=Call("MPI_Comm_spawn")), "no queue shows"),
        (lambda p: replace(p, call=Call("MPI_Testall")), "polling"),
        (lambda p: with_world(p, incomplete={"receives": "torn"}), "only in part: torn"),
        (lambda p: with_world(p, traffic=None), "cannot be counted"),
        (lambda p: with_world(p, context="another"), "cannot be counted"),
        (lambda p: replace(p, call=Call("MPI_Waitany")), "no queue shows"),
        (lambda p: replace(unmarked(p), call=Call("MPI_Wait")), "no queue shows"),
        (lambda p: with_receive(p, inferred=True), "no queue shows"),
        (lambda p: replace(p, change=Change(1, False, ran=True)), "may still be working"),
        (lambda p: replace(p, flushed=False), "cannot be counted"),
        (lambda p: with_threads(p, "single", USERS), "another thread"),
        (lambda p: replace(p, signals=Signals(caught=(signal.SIGALRM,))), "timer"),
        (lambda p: replace(p, signals=Signals(has_timer=True)), "timer"),
        (lambda p: replace(p, hooks=True), "code of its own"),
        (lambda p: replace(p, evidence=Evidence(shows_matching=True)), "cannot be counted"),
    ],
)
def test_each_missing_part_of_the_proof_is_named(spoil, limit):
    first, second = receiving(1, 0)
    diagnosis = diagnose([first, spoil(second)])
    assert (diagnosis.verdict, diagnosis.stuck) == ("waiting", ())
    assert limit in " ".join(diagnosis.limits)


@pytest.mark.parametrize("mark", [True, False, None])
def test_a_polling_rank_is_in_its_cycle_wherever_its_queues_were_read(mark):
    """A request is marked only while MPI_Test runs, and the queues may be read between two of those."""
    first, second = receiving(1, 0)
    diagnosis = diagnose([first, replace(with_receive(second, waited_on=mark), call=Call("MPI_Test"))])
    assert (diagnosis.verdict, kinds(diagnosis)) == ("waiting", ["cycle"])


@pytest.mark.parametrize(("level", "thread"), [("multiple", RUNTIME), ("serialized", POOL)])
def test_threads_that_cannot_call_mpi_do_not_count(level, thread):
    assert diagnose([with_threads(process, level, thread) for process in receiving(1, 0)]).stuck == (0, 1)


IDLE = tuple(Frame(name, module="/usr/lib/libmpi.so", role="mpi") for name in ("opal_progress", "PMPI_Waitall"))


def spinning(run_time):
    threads = ((p, replace(p.threads[0], run_time=run_time, frames=IDLE)) for p in receiving(1, 0))
    return [replace(process, change=None, threads=(thread,)) for process, thread in threads]


ON_A_LOCK = replace(USERS, run_time=10**6, turns=7, sleep=SystemCall("futex", private_lock=0x1000))


@pytest.mark.parametrize(
    ("later", "verdict"),
    [
        (ON_A_LOCK, "deadlock"),
        (replace(ON_A_LOCK, turns=8), "waiting"),
        (replace(ON_A_LOCK, run_time=10**7), "waiting"),
        (replace(ON_A_LOCK, turns=None), "waiting"),
        (replace(ON_A_LOCK, sleep=SystemCall("futex", private_lock=0x2000)), "waiting"),
        (replace(ON_A_LOCK, sleep=SystemCall("futex", timed=True)), "waiting"),
        (replace(ON_A_LOCK, sleep=SystemCall("read", "pipe:[1]")), "waiting"),
        (replace(ON_A_LOCK, id=9), "waiting"),
    ],
)
def test_a_thread_is_dormant_only_if_the_kernel_shows_it(later, verdict):
    def look(thread, run_time):
        busy = spinning(run_time)
        return [with_threads(process, "multiple", thread) for process in busy]

    assert diagnose(change.compare(look(ON_A_LOCK, 0), look(later, 10**9), 1)).verdict == verdict


@pytest.mark.parametrize(
    ("spoil", "verdict"),
    [
        (lambda p: replace(p, signals=Signals(caught=(signal.SIGINT, signal.SIGSEGV))), "deadlock"),
        (lambda p: replace(p, signals=Signals(caught=(signal.SIGUSR2,))), "waiting"),
        (lambda p: replace(p, signals=None), "waiting"),
        (lambda p: with_world(p, sends=(Operation(internal=True, collective=calls.NON_BLOCKING),)), "waiting"),
    ],
)
def test_a_handler_or_a_reduction_may_wake_a_dormant_thread(spoil, verdict):
    first, second = ([spoil(with_threads(p, "multiple", ON_A_LOCK)) for p in spinning(time)] for time in (0, 10**9))
    assert diagnose(change.compare(first, second, 1)).verdict == verdict


def test_a_second_thread_in_a_call_that_the_tracker_does_not_follow():
    world = World([[("irecv", 1 - rank, 7), ("waitall",)] for rank in (0, 1)])
    first, second = (world.process(State((1, 1)), rank, "tracker") for rank in (0, 1))
    second = replace(second, activities=(Activity("MPI_Waitall", second.pid),))
    assert diagnose([first, second]).verdict == "deadlock"
    flushing = with_threads(second, "multiple", Thread(9, call=Call("MPI_Buffer_flush")))
    assert diagnose([first, flushing]).verdict == "waiting"


def test_no_thread_is_dormant_once_another_has_ended():
    """The one that ended may be the very one that it waited for."""
    before = with_threads(receiving(1, 0)[0], "multiple", ON_A_LOCK, replace(USERS, id=8))
    after = with_threads(receiving(1, 0)[0], "multiple", ON_A_LOCK)
    assert change.compare([after], [after], 1)[0].change.dormant == (2,)
    assert change.compare([before], [after], 1)[0].change.dormant == ()


@pytest.mark.parametrize(("helpers", "verdict"), [((), "deadlock"), ((USERS,), "waiting")])
def test_a_thread_that_ended_between_the_looks_may_have_sent(helpers, verdict):
    def look(run_time, *threads):
        busy = spinning(run_time)
        return [with_threads(process, "multiple", *threads) for process in busy]

    assert diagnose(change.compare(look(0, *helpers), look(10**9), 1)).verdict == verdict


def test_ranks_that_different_readers_read_are_joined():
    world = World([[("irecv", 1 - rank, 7), ("waitall",)] for rank in (0, 1)])
    tracked, both = (world.process(State((1, 1)), rank, "tracker") for rank in (0, 1))
    both = replace(with_world(both, context="other", aliases=("0",)), source="ucx", evidence=tracked.meaning)
    assert diagnose([tracked, both]).stuck == (0, 1)
    counted_otherwise = replace(both, evidence=receiving(1, 0)[0].meaning)
    assert [doubt.kind for doubt in diagnose([tracked, counted_otherwise]).doubts] == ["uncounted"]


@pytest.mark.parametrize(
    ("transits", "verdict"),
    [
        ((Transit(0, 0, 5), Transit(0, 0, 9)), "deadlock"),
        ((Transit(1, 0, 5), Transit(0, 0, 9)), "waiting"),
        ((Transit(0, 1, 5), Transit(0, 0, 9)), "waiting"),
        ((Transit(0, 0, 5), None), "waiting"),
    ],
)
def test_without_counters_the_transports_must_be_empty(transits, verdict):
    uncounted = [replace(with_world(p, traffic=None), evidence=Evidence(shows_matching=True)) for p in receiving(1, 0)]
    assert diagnose([replace(p, transit=transit) for p, transit in zip(uncounted, transits)]).verdict == verdict


@pytest.mark.parametrize(("behind", "kind"), [(2, "cycle"), (1, "transfer-stalled"), (None, "transfer-stalled")])
def test_a_backlog_for_another_rank_is_no_stalled_transfer(behind, kind):
    first, second = (
        replace(with_world(p, traffic=None), evidence=Evidence(shows_matching=True), transit=Transit(0, 0, 5))
        for p in receiving(1, 0)
    )
    first = replace(first, transit=Transit(1, 0, 5), transports=(Transport(behind, "tcp", state="connecting"),))
    diagnosis = diagnose([first, second])
    assert (diagnosis.verdict, kinds(diagnosis)) == ("waiting", [kind])


def test_an_impossible_size_is_refused():
    with pytest.raises(Error, match="claims 16,777,215 ranks"):
        diagnose([replace(process, world_size=16777215) for process in receiving(1, 0)])


def test_a_message_that_never_arrives_is_the_transports_fault():
    world = World([[("isend", 1, 7, False), ("irecv", 1, 7), ("waitall",)], [("irecv", 0, 7), ("waitall",)]])
    state = State((2, 1), flying=((0, 0),))
    processes = [replace(world.process(state, rank, "openmpi"), host=f"node{rank}") for rank in (0, 1)]
    diagnosis = diagnose(processes)
    assert (diagnosis.verdict, kinds(diagnosis)) == ("waiting", ["transfer-stalled"])
    assert "the network holds up a message from rank 0 on node0 to rank 1 on node1" in diagnosis.summary


def test_a_message_from_or_to_the_wrong_rank():
    wait = [("irecv", 1, 7), ("waitall",)]
    for programs, places, sent in (
        ([wait, [], [("isend", 0, 7, False)]], (1, 0, 1), (2, 0)),
        ([wait, [("isend", 2, 7, False)], []], (1, 1, 0), (1, 0)),
    ):
        world, state = World(programs), State(places, arrived=(sent,))
        diagnosis = diagnose([world.process(state, rank, "openmpi") for rank in range(3)])
        assert [finding.kind for finding in diagnosis.findings if not finding.symptom] == ["source-mismatch"]


def test_no_time_proves_that_a_send_will_not_be_buffered():
    world = World([[("isend", 1 - rank, 0, False), ("waitall",)] for rank in (0, 1)])
    state, long_ago = State((1, 1), arrived=((0, 0), (1, 0))), Change(1e6, False, True)
    diagnosis = diagnose([replace(world.process(state, rank, "tracker", True), change=long_ago) for rank in (0, 1)])
    assert (diagnosis.verdict, kinds(diagnosis)) == ("waiting", ["unsafe-send", "cycle"])
    assert "--synchronous" in diagnosis.limits[0]


@pytest.mark.parametrize(
    ("request_", "mode", "verdict"), [(None, None, "deadlock"), (8, None, "waiting"), (None, "buffered", "waiting")]
)
def test_only_a_blocking_calls_own_send_shows_that_it_has_no_more_to_post(request_, mode, verdict):
    world = World([[("isend", 1 - rank, 0, True), ("waitall",)] for rank in (0, 1)])
    state, call = State((1, 1), arrived=((0, 0), (1, 0))), Call("MPI_Send")
    never_idle = Change(1, False, ran=True, same_call=True)
    processes = []
    for rank in (0, 1):
        process = world.process(state, rank, "openmpi")
        (send,) = process.communicators[0].sends
        process = with_world(process, sends=(replace(send, request=request_, mode=mode),))
        processes.append(replace(process, call=call, threads=(Thread(1, call=call),), change=never_idle))
    assert diagnose(processes).verdict == verdict


def test_ranks_that_are_unseen_dead_or_stopped():
    waiter, second, _ = receiving(1, 2, 0)
    unseen = diagnose([waiter, second])
    assert (unseen.verdict, unseen.unseen) == ("unknown", (2,))
    dead = diagnose([waiter, second, Process(2, condition="dead")])
    assert (dead.verdict, kinds(dead)) == ("waiting", ["peer-dead"])
    assert diagnose([*receiving(1, 0, 0)[:2]]).stuck == (0, 1)


def test_ranks_of_two_jobs_are_refused():
    first, second = receiving(1, 0)
    for processes in ([first, first], [replace(first, job="a"), replace(second, job="b")]):
        with pytest.raises(Error):
            diagnose(processes)


def test_a_changed_counter_is_progress():
    before = receiving(1, 0)
    after = [with_world(process, posted=5) for process in before]
    assert diagnose(change.compare(before, after, 1)).verdict == "running"


def test_a_long_ring_reads_like_one_rank():
    (wait,) = diagnose(receiving(*((rank + 1) % 300 for rank in range(300)))).waits
    assert (wait.ranks, wait.in_cycle) == (((0, 299, 1),), True)
    assert "waits for tag 7 from rank+1 on MPI_COMM_WORLD" in wait.what


def test_stacks_alone():
    def rank(number, function):
        call = Call(function) if function else None
        return Process(number, call=call, threads=(Thread(1, (Frame("main"),), call),), change=simulation.SETTLED)

    receives = diagnose([rank(0, "MPI_Recv"), rank(1, "MPI_Recv")])
    assert (receives.verdict, kinds(receives)) == ("waiting", ["likely-deadlock"])
    assert "mpiqueues track" in receives.limits[0]
    together = diagnose([rank(0, "MPI_Allreduce"), rank(1, "MPI_Allreduce")])
    assert (together.verdict, kinds(together)) == ("waiting", []) and "stuck" not in together.summary
    skipped = diagnose([rank(0, "MPI_Barrier"), rank(1, "MPI_Recv"), rank(2, "MPI_Barrier")])
    assert (skipped.findings[0].kind, skipped.findings[0].ranks) == ("missing-collective", (1,))
    starting = diagnose([rank(0, "MPI_Init"), rank(1, "MPI_Init")])
    assert (starting.verdict, kinds(starting)) == ("waiting", ["start-up"])
    assert "track" not in " ".join(starting.limits)
    slow = diagnose([rank(0, "MPI_Barrier"), rank(1, None)])
    assert (slow.verdict, kinds(slow)) == ("waiting", ["straggler"])


@given(st.lists(st.integers(0, 2**31 - 1), min_size=1, max_size=60), st.integers(0, 2**32))
def test_unreceived_tags_are_found_or_left_unknown(tags, seed):
    lost = random.Random(seed).sample(tags, min(len(tags), 1 + seed % 3))
    found = digests.unreceived(len(lost), sum(map(digests.mix, lost)) & digests.MASK, tags[-32:], [])
    forgotten = sum(tag not in tags[-32:] for tag in lost)
    assert found == (Counter(lost) if forgotten <= 1 else None)


@given(st.lists(st.integers(-1, 40), max_size=30))
def test_ranges_keep_every_rank_in_order(members):
    compressed = ranks.compress(members)
    assert list(ranks.members(compressed)) == members
    assert [ranks.member(compressed, i) for i in range(len(members))] == [m if m >= 0 else None for m in members]
    plain = [member for member in members if member >= 0]
    assert list(ranks.members(ranks.as_set(plain))) == sorted(set(plain))


@pytest.mark.parametrize(
    "name",
    ["Buffer_flush", "Comm_detach_buffer_c", "Session_init", "Comm_disconnect", "File_write_at", "Fetch_and_op",
     "Allreduce_init", "Not_yet_invented"],
)  # fmt: skip
def test_ranks_that_stay_in_a_rarer_blocking_call_are_not_running(name):
    processes = [with_world(replace(p, call=Call(f"MPI_{name}")), receives=()) for p in receiving(1, 0)]
    diagnosis = diagnose(processes)
    assert diagnosis.verdict == "waiting" and not {"cycle", "likely-deadlock"}.intersection(kinds(diagnosis))


@pytest.mark.parametrize("name", ["Isend", "Iallreduce", "Type_commit", "Comm_rank", "Wtime", "Pack_c"])
def test_ranks_in_a_local_call_are_running(name):
    assert diagnose([replace(p, call=Call(f"MPI_{name}")) for p in receiving(1, 0)]).verdict == "running"
