"""What `top` concludes from samples, and when it takes them."""

import math
import pickle
import random

import pytest
from mpiqueues.collect.profile.pace import Pace
from mpiqueues.collect.profile.room import Room

from mpiqueues.explain.profile import warnings
from mpiqueues.explain.profile.batch import Batch, Length, Look, RankBatch, Samples, Site
from mpiqueues.explain.profile.summary import summarise
from mpiqueues.explain.profile.totals import History, Totals
from mpiqueues.report.profile import page, text
from mpiqueues.report.style import PLAIN

WAIT, WORK = Site("MPI_Recv", "main", "a.c", 9), Site(None, "solve", "a.c", 3)


@pytest.fixture(autouse=True)
def fixed_chance():
    random.seed(1)


def rank_batch(rank, share, samples=200, peer=None, host="node", work=WORK):
    hits = sum(random.random() < share for _ in range(samples))
    found = [Samples(WAIT, ("main", "MPI_Recv"), hits), Samples(work, ("main", work.function), samples - hits)]
    looks = () if peer is None else (Look(0, (), WAIT, (((peer, peer, 1),),)),) * 3
    return RankBatch(rank, host, 100 + rank, tuple(each for each in found if each.count), looks, moved=True)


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
        ([900] * 10, "steady"),
        (range(500, 0, -50), "shrinking"),
    ],
)
def test_trends(lengths, trend):
    history = History()
    for second, length in enumerate(lengths):
        history.add(second, Length("unexpected", length))
    assert warnings.trend(history) == trend


def test_memory_stays_bounded_and_no_sample_is_lost():
    totals, sizes = Totals(1.0), []
    for minute in range(1, 6001):
        site = Site(None, f"f{minute}", "a.c", minute)
        look = Look(0, (Length("sends", minute),), Site("MPI_Wait", line=minute), (((minute, minute, 1),),))
        batch = RankBatch(0, "node", 1, (Samples(site, (site.function,), 1),), (look,))
        totals.add(Batch(1, 60.0, (batch,)), 60.0 * minute)
        if minute % 3000 == 0:
            sizes.append(len(pickle.dumps(totals)))
    assert sizes[1] < 1.02 * sizes[0]
    rank = totals.ranks[0]
    assert sum(rank.sites.values()) == sum(rank.paths.values()) == sum(rank.column_samples) == 6000


def test_turns_keep_to_the_budget_and_do_not_lock_on_to_a_step():
    cost, budget, count = 1e-4, 0.01, 4
    step = count * cost / budget  # Just the time between two turns of one rank.
    pace, phases = Pace(count, budget, math.inf, 0.0), []
    while pace.due < 100:
        if pace.next_rank() == 0:
            phases.append(pace.due % step / step)
        pace.finish_turn(cost, pace.due + cost)
    assert pace.turns * cost / 100 == pytest.approx(budget, rel=0.02)
    for start in (0, 0.1, 0.35, 0.8):
        assert sum(start <= phase < start + 0.1 for phase in phases) / len(phases) == pytest.approx(0.1, abs=0.025)


@pytest.mark.parametrize("has_long_waits", [True, False])
def test_only_long_waits_count_as_slack(has_long_waits, monkeypatch):
    monkeypatch.setattr("os.sched_setaffinity", lambda pid, cpus: None)
    room = Room()
    for _ in range(100):
        is_waiting = random.random() < 0.75
        room.count(1, False)
        room.count(2, is_waiting)
        room.count_pair(2, is_waiting, is_waiting if has_long_waits else random.random() < 0.75)
    room.review()
    assert room.with_slack == ({2} if has_long_waits else set())


def test_a_target_s_text_stays_text():
    hostile = Site(None, "<script>\x1b[2J", "<b>.c", 1)
    summary = summary_of(rank_batch(0, 0, work=hostile, host='"><i>'), rank_batch(1, 0.9))
    assert "\x1b" not in "".join(text.render(summary, PLAIN))
    markup = "".join(page.page(summary))
    assert "&lt;script&gt;" in markup and not any(raw in markup for raw in ("<script", "<b>", "<i>", "\x1b"))
