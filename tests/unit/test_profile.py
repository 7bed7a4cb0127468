"""What `top` concludes from samples, and how it shows that."""

import json
import pickle
import random

import pytest

from mpiqueues.collect.profile import observe, sites
from mpiqueues.collect.profile.probe import BUDGET, stride_for
from mpiqueues.collect.profile.timeline import RUNS, SLEEPS, WAITS, NamedStack, Timeline
from mpiqueues.explain.profile import warnings
from mpiqueues.explain.profile.batch import Batch, Length, Look, Path, RankBatch, Samples, Site
from mpiqueues.explain.profile.summary import describe, describe_chain, summarise
from mpiqueues.explain.profile.totals import History, Totals
from mpiqueues.model import Call, Communicator, Frame, Process, Thread, stacks
from mpiqueues.report.profile import as_json, page, speedscope, text
from mpiqueues.report.style import PLAIN

WAIT, WORK = Site("MPI_Recv", "main", "a.c", 9), Site(None, "solve", "a.c", 3)


@pytest.fixture(autouse=True)
def fixed_chance():
    random.seed(1)


def batch_of(rank, states, peer=None, host="node", work=WORK, **fields):
    """`states` has a "w" for each tick at which it waits, and a "c" for each at which it computes."""
    counts = [(WAIT, "MPI_Recv", states.count("w")), (work, work.function, states.count("c"))]
    found = tuple(Samples(site, count) for site, _, count in counts if count)
    paths = tuple(Path(f"main\0{name}", count) for _, name, count in counts if count)
    looks = () if peer is None else (Look(0, (), WAIT, (((peer, peer, 1),),)),) * 3
    return RankBatch(rank, host, 100 + rank, found, paths, 10**11, states, looks, moved=True, **fields)


def rank_batch(rank, share, samples=200, **details):
    return batch_of(rank, "".join("w" if random.random() < share else "c" for _ in range(samples)), **details)


def summary_of(*batches):
    totals = Totals(1.0)
    totals.add(Batch(len(batches), 10.0, batches), 10.0)
    return summarise(totals)


@pytest.mark.parametrize(("size", "samples"), [(2, 25), (4, 200), (1000, 20)])
def test_chance_makes_no_culprit(size, samples):
    for _ in range(max(400 // size, 2)):
        summary = summary_of(*(rank_batch(rank, 0.5, samples) for rank in range(size)))
        assert (summary.state, summary.culprits, len(summary.groups)) == ("balanced", [], 1)


def test_one_slow_rank_stands_out_among_many():
    summary = summary_of(*(rank_batch(rank, 0.02 if rank == 617 else 0.75, 30) for rank in range(1000)))
    assert summary.culprits == [617]


def test_a_chain_is_followed_and_a_busy_rank_that_nobody_waits_for_is_not_blamed():
    summary = summary_of(rank_batch(0, 0), rank_batch(1, 0.8, peer=0), rank_batch(2, 0.8, peer=1), rank_batch(3, 0))
    assert summary.culprits == [0]
    assert summary.headline.startswith("ranks 1-2 spend ")
    assert text.findings(summary)[2:] == ["rank 2 waits for rank 1, which waits for rank 0"]


def test_a_long_chain_is_told_by_its_ends():
    summary = summary_of(rank_batch(0, 0), *(rank_batch(rank, 0.8, peer=rank - 1) for rank in range(1, 50)))
    assert summary.chains == [list(range(49, -1, -1))]
    assert describe_chain(summary.chains[0]).startswith("rank 49 waits, through 46 others, for rank 2, which waits")


def test_ranks_that_wait_for_the_culprit_itself_make_no_chain():
    assert summary_of(rank_batch(0, 0), rank_batch(1, 0.8, peer=0), rank_batch(2, 0.8, peer=0)).chains == []


def test_efficiencies_are_those_of_pop():
    """Of each 10 ticks, rank 2 computes for 8 and the others for 2. All communicate for the last 2."""
    summary = summary_of(*(batch_of(rank, ("c" * (8 if rank == 2 else 2)).ljust(10, "w") * 50) for rank in range(4)))
    assert as_json.document(summary)["efficiency"] == {
        "load_balance": 3.5 / 8,
        "communication": 0.8,
        "parallel": 0.35,
        "saved_by_balancing": 0.45,
        "slowest_changes": False,
        "saved_by_balancing_steps": None,
    }
    first = next(text.render(summary, PLAIN, 80))
    assert first == "balancing rank 2 would save up to 45% (load balance 44%, communication efficiency 80%)"


def test_chance_makes_no_imbalance_among_many_ranks():
    assert summary_of(*(rank_batch(rank, 0.5, 100) for rank in range(500))).efficiency.load_balance > 0.94


def taking_turns(size, step, stride=1):
    """In each step all work for a quarter of the time, and then one works on. `step` is in ticks."""
    times = [(tick + random.random()) / step for tick in range(0, 2048, stride)]
    for rank in range(size):
        states = ("c" if time % 1 < 0.25 or int(time) % size == rank else "w" for time in times)
        yield batch_of(rank, ("." * (stride - 1)).join(states))


@pytest.mark.parametrize(("size", "step", "stride"), [(2, 0.01, 1), (4, 0.3, 1), (4, 10, 1), (64, 8, 1), (32, 32, 4)])
def test_a_slowest_rank_that_changes_is_found(size, step, stride):
    summary = summary_of(*taking_turns(size, step, stride))
    assert (summary.state, summary.culprits) == ("imbalanced", [])
    assert summary.headline.startswith("the slowest rank changes from step to step: ")
    assert summary.gain.startswith("balancing each step would save up to ")
    assert summary.efficiency.by_balancing_steps == pytest.approx(0.75 * (size - 1) / size, abs=0.03)


def test_ranks_with_different_rates_are_compared_at_the_ticks_that_they_share():
    first, second = taking_turns(2, 37)
    summary = summary_of(first, batch_of(1, "...".join(second.states[::4])))
    assert summary.efficiency.by_balancing_steps == pytest.approx(0.375, abs=0.03)


def test_ranks_that_wait_at_once_are_communicating():
    summary = summary_of(*(batch_of(rank, "cwww" * 100) for rank in range(4)))
    assert (summary.state, summary.headline.rpartition(", ")[2]) == ("balanced", "so messages take that time")
    assert summary.gain == "less time in MPI would save up to 75% (load balance 100%, communication efficiency 25%)"


def test_the_workers_of_an_idle_master_are_no_culprits():
    summary = summary_of(rank_batch(0, 1), *(rank_batch(rank, 0.02) for rank in range(1, 8)))
    assert summary.culprits == []
    assert summary.headline.startswith(
        "rank 0 spends 100% of its time waiting for ranks 1-7, which are mostly in solve"
    )


@pytest.mark.parametrize(("slow", "kinds"), [((2, 3), ["slow-node"]), ((2,), []), ((1, 2), [])])
def test_a_node_is_slow_only_if_all_its_ranks_are(slow, kinds):
    summary = summary_of(*(rank_batch(rank, 0 if rank in slow else 0.5, host=f"n{rank // 2}") for rank in range(6)))
    assert (summary.culprits, [warning.kind for warning in summary.warnings]) == (list(slow), kinds)
    assert all(warning.message.startswith("n1 is a slow node") for warning in summary.warnings)


@pytest.mark.parametrize(
    ("lengths", "trend"),
    [
        ([0, 100, 200], None),
        (range(0, 10_000, 7), "growing"),
        ([0] * 500 + list(range(1000)), "growing"),
        ([step % 7 * 100 for step in range(1000)], "varying"),
        ([0, 0, 0, 500, 500, 500], "varying"),
        ([0, 1, 2, 500, 501, 502], "varying"),
        ([900] * 10, "steady"),
        (range(500, 0, -50), "shrinking"),
    ],
)
def test_trends(lengths, trend):
    history = History()
    for second, length in enumerate(lengths):
        history.add(second, length)
    assert warnings.trend(history) == trend


def test_memory_that_keeps_growing_is_warned_of():
    totals = Totals(1.0)
    for second in range(1, 12):
        sizes = [10**9 + second * 10**7, 10**9 + second * 10**5, 10**9 + second % 2 * 10**8]
        totals.add(Batch(3, 1.0, tuple(batch_of(rank, "cw", memory=size) for rank, size in enumerate(sizes))), second)
    report = as_json.document(summarise(totals))
    assert [rank["memory"]["trend"] for rank in report["ranks"]] == ["growing", "steady", "varying"]
    assert [(each["kind"], each["ranks"]) for each in report["warnings"]] == [("growing-memory", (0,))]
    assert "from 1.0 GB to 1.1 GB in 10 s, which is 36.0 GB an hour" in report["warnings"][0]["message"]


def test_memory_stays_bounded_and_no_sample_is_lost():
    totals, sizes = Totals(1.0), []
    for minute in range(1, 6001):
        site = Site(None, f"f{minute}", "a.c", minute)
        look = Look(0, (Length("sends", minute),), Site("MPI_Wait", line=minute), (((minute, minute, 1),),))
        batch = RankBatch(
            0, "node", 1, (Samples(site, 1),), (Path(site.function, 1),), 20 * minute, "c", (look,), memory=1
        )
        totals.add(Batch(1, 60.0, (batch,)), 60.0 * minute)
        if minute % 3000 == 0:
            sizes.append(len(pickle.dumps(totals)))
    assert sizes[1] < 1.02 * sizes[0]
    rank = totals.ranks[0]
    assert sum(rank.sites.values()) == sum(rank.paths.values()) == sum(rank.column_samples) == 6000


@pytest.mark.parametrize(("cost", "stride", "wanted"), [(0.9, 1, 1), (1.1, 1, 2), (5, 1, 8), (0.9, 4, 4), (0.2, 4, 1)])
def test_dear_samples_are_taken_less_often(cost, stride, wanted):
    assert stride_for(cost * BUDGET, stride) == wanted


SPOTS = {
    "mpi": NamedStack(WAIT, "mpi"),
    "spin": NamedStack(Site(None, "spin"), "spin", is_idle=True),
    **{name: NamedStack(Site(None, name), name) for name in ("a", "b")},
}


@pytest.mark.parametrize(
    ("threads", "expected"),
    [
        ([("spin", RUNS), ("b", RUNS), ("spin", RUNS)], {"b": 4}),
        ([("a", WAITS), ("b", RUNS)], {"b": 4}),
        ([("a", WAITS), ("b", SLEEPS)], {"b": 4}),
        ([("a", RUNS), ("b", RUNS)], {"a": 2, "b": 2}),
        ([("a", RUNS), ("b", SLEEPS), ("mpi", RUNS)], {"a": 4}),
        ([("a", WAITS), ("mpi", RUNS)], {"MPI_Recv": 4}),
        ([("mpi", RUNS), ("b", RUNS)], {"MPI_Recv": 4}),
        ([("a", WAITS), ("spin", RUNS)], {"a": 4}),
    ],
)
def test_a_rank_s_time_goes_to_the_threads_that_work(threads, expected):
    """The main thread is the first."""
    seen = [(SPOTS[name], activity) for name, activity in threads]
    timeline = Timeline(0, [(tick, thread, each) for tick in (7, 8, 10, 11) for thread, each in enumerate(seen)])
    assert {samples.site.call or samples.site.function: samples.count for samples in timeline.sites()} == expected
    assert (timeline.first_tick, timeline.states) == (7, "ww.ww" if "MPI_Recv" in expected else "cc.cc")


def own(function, line=None):
    return Frame(function, line and "a.c", line, "/home/a/app", role="program", offset=None if line else 0x1F)


def installed(function):
    return Frame(function, module="/usr/lib/libsolver.so", role="program")


@pytest.mark.parametrize(
    ("callers", "expected"),
    [
        ([own("send_halo", 5), own("main", 9)], "MPI_Send at a.c:5"),
        ([own("mp::mp_sum_rv", 5), own("scf", 7), own("main", 9)], "MPI_Send from scf at a.c:7"),
        ([installed("KSPSolve"), own("main", 9)], "MPI_Send from main at a.c:9"),
        ([own("my_send", 5)], "MPI_Send at a.c:5"),
        ([installed(None), installed("gmx_sumd(int, double*)"), installed("do_md"), own(None)], "MPI_Send from do_md"),
        (
            [installed("Foam::UOPstream::write(int)"), installed("void Foam::reduce<int>(int&)"),
             installed("Foam::PCG::solve(Foam::Field<double>&) const"), own("main")],
            "MPI_Send from Foam::PCG::solve",
        ),
        ([own(None), own(None), own("_start")], "MPI_Send from app+0x1f"),
    ],
)  # fmt: skip
def test_a_call_is_named_by_the_user_s_frame(callers, expected):
    frames = (Frame("PMPI_Send", module="/usr/lib/libmpi.so", role="mpi"), *callers)
    assert describe(sites.site_of(Thread(1, frames, stacks.call_of(frames)))) == expected


@pytest.mark.parametrize("width", [80, 100, 160])
def test_rows_fit(width):
    work = Site(None, "Space::" * 20 + "x" * 150, "long" * 40 + ".cpp", 1234)
    slow = set(random.sample(range(10_000, 10_200), 40))
    batches = [
        rank_batch(r, 0 if r in slow else 0.7, work=work, peer=r - 1, memory=10**11) for r in range(10_000, 10_200)
    ]
    rows = "\n".join(text.render(summary_of(*batches), PLAIN, width)).split("\n\n")[1].split("\n")
    assert max(map(len, rows)) <= width
    assert "waits for" in rows[0] and any(".cpp:1234" in row for row in rows)


def test_speedscope_gets_each_rank_s_seconds():
    summary = summary_of(batch_of(0, "cccc" * 50), batch_of(1, "cwww" * 50), batch_of(2, "cwww" * 25))
    document = json.loads(json.dumps(speedscope.document(summary)))
    names = [frame["name"] for frame in document["shared"]["frames"]]
    found = {
        profile["name"]: {" ".join(names[i] for i in s): w for s, w in zip(profile["samples"], profile["weights"])}
        for profile in document["profiles"]
    }
    waiting = {"main solve": 2.5, "main MPI_Recv": 7.5}
    assert found == {"rank 0": {"main solve": 10}, "ranks 1-2": waiting, "rank 1": waiting, "rank 2": waiting}


def test_a_target_s_text_stays_text():
    hostile = Site(None, "<script>\x1b[2J", "<b>.c", 1)
    summary = summary_of(rank_batch(0, 0, work=hostile, host='"><i>'), rank_batch(1, 0.9))
    assert "\x1b" not in "".join(text.render(summary, PLAIN, 80))
    markup = "".join(page.page(summary))
    assert "&lt;script&gt;" in markup and not any(raw in markup for raw in ("<script", "<b>", "<i>", "\x1b"))


def test_the_queues_of_a_rank_in_finalize_are_unknown_with_a_reason():
    process = Process(0, call=Call("MPI_Finalize"), communicators=(Communicator(sends=(), receives=()),))
    assert observe.lengths(process) == ()
    assert "MPI_Finalize" in observe.why_no_lengths(process)
