"""The extension's arithmetic, against plain statements of what it must give."""

import itertools
import random

import pytest

from mpiqueues.model import ranks
from mpiqueues.proof import _integers, graph
from mpiqueues.proof.graph import Gate

EDGES = (0, 1, 2, 31, 32, 1 << 32, (1 << 63) - 1, 1 << 63, (1 << 64) - 1)


def test_rows_come_back_whole():
    generator = random.Random(0)
    numbers = [*EDGES, *(generator.getrandbits(bits) for bits in range(1, 65))]
    rows = [generator.choices(numbers, k=generator.randrange(12)) for _ in range(2000)]
    text = b"".join(_integers.encode(rows))
    assert list(map(list, _integers.decode(text, list(map(len, rows))))) == rows
    assert set(text) <= set(range(ord("0"), ord("o") + 1))


@pytest.mark.parametrize(
    ("text", "lengths"),
    [(b"00", [1]), (b"0", [2]), (b"0o", [2]), (b"o" * 20 + b"0", [1]), (b"", [-1]), (b"", [1 << 60])],
)
def test_text_that_is_not_of_the_stated_rows_is_refused(text, lengths):
    with pytest.raises(ValueError, match="do not fit"):
        _integers.decode(text, lengths)


def random_needs(generator):
    """Rank 500 is too far from the others to be found by its number, and -1 is a process of another job."""
    nodes = [*range(generator.randint(1, 7)), 500]
    waiters = generator.sample(nodes, len(nodes) - generator.randrange(2))
    nodes += [-1] * generator.randrange(2)
    for _ in range(generator.randrange(4)):
        nodes.append(Gate(generator.random() < 0.6, generator.choices(nodes, k=generator.randrange(4))))
    return {rank: generator.choices(nodes, k=generator.choice([0, 1, 1, 1, 1, 2])) for rank in waiters}


def ranks_in(nodes):
    return {rank for node in nodes for rank in (ranks_in(node.inputs) if isinstance(node, Gate) else [node])}


def awaited_by(needs, starts):
    found = set()
    while more := ranks_in(node for rank in {*starts, *found} for node in needs.get(rank, ())) - found:
        found |= more
    return found


def test_held_ranks_are_those_that_no_round_of_releases_frees():
    sizes = set()
    for seed in range(1000):
        generator = random.Random(seed)
        needs = random_needs(generator)
        others = ranks_in(itertools.chain(*needs.values())) - needs.keys()
        silent, released = ({rank for rank in each if generator.random() < 0.2} for each in (others, needs))
        free = (others - silent) | released

        def is_open(node, free=free):
            return (any if node.any else all)(map(is_open, node.inputs)) if isinstance(node, Gate) else node in free

        for _ in needs:
            free.update([rank for rank in needs if all(map(is_open, needs[rank]))])
        assert graph.held(needs, silent, released) == needs.keys() - free
        assert graph.reachable(needs, released) == awaited_by(needs, released)
        sizes.add(len(needs.keys() - free))
    assert sizes >= set(range(8))


def test_cycles_are_the_sets_of_ranks_that_each_wait_for_all_the_others():
    lengths = set()
    for seed in range(1000):
        needs = random_needs(random.Random(seed))
        awaited = {rank: awaited_by(needs, [rank]) & needs.keys() for rank in needs}
        expected = {tuple(sorted(other for other in awaited[rank] if rank in awaited[other])) for rank in needs} - {()}
        found = graph.cycles(needs, {0})
        assert sorted(tuple(members) for members, _ in found) == sorted(expected)
        for members, path in found:
            assert path[0] == min(members, key=lambda rank: rank == 0) and len(set(path)) == len(path)
            assert all(later in ranks_in(needs[rank]) for rank, later in zip(path, path[1:] + path[:1]))
            lengths.add(len(path))
    assert lengths >= {1, 2, 3, 4}


def test_the_way_round_is_the_shortest_that_passes_another_rank():
    assert graph.cycles({0: [1, 3], 1: [2], 2: [0], 3: [0]}, ()) == [([0, 1, 2, 3], [0, 3])]
    anyone = Gate(True, [0, 1, 2])
    assert graph.cycles(dict.fromkeys(range(3), (anyone,)), ()) == [([0, 1, 2], [0, 1])]


def test_a_ring_may_be_longer_than_any_stack():
    needs = {rank: ((rank + 1) % 200_000,) for rank in range(200_000)}
    assert graph.cycles(needs, ()) == [(list(needs), list(needs))]
    assert not graph.held(needs, released=[7])


def test_strides_are_used_beside_a_few_long_runs():
    assert ranks.as_set([*range(5), *range(10, 100, 2)]) == ((0, 4, 1), (10, 98, 2))
