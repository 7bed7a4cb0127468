"""A long queue, kept by columns, behaves as the tuple of its operations does."""

import pickle
import random
from array import array

import pytest

from mpiqueues import codec
from mpiqueues.model import Communicator, Frame, Operation, Process, columns
from mpiqueues.report.style import PLAIN
from mpiqueues.report.views import queues
from mpiqueues.report.views.select import Selection

CHOICES = {
    "peer": (0, 1, "any", None),
    "world_peer": (0, 5, "any"),
    "tag": (0, 7, -16, "any"),
    "state": ("pending", "matched", None),
    "waited_on": (True, False, None),
    "persistent": (True, False),
    "datatype": (None, "MPI_INT", '100%d "\x7f\x1b\xe9'),
    "site": (None, Frame("main", "a.c", 3)),
}


@pytest.fixture(params=range(30))
def pair(request):
    """The same operations by columns and as a tuple. Values come in runs, so that tables fold them."""
    chance = random.Random(request.param)
    length = chance.randrange(columns.SHORTEST, 200)
    common, varying = {}, {}
    for field, choices in CHOICES.items():
        if chance.random() < 0.6:
            common[field] = chance.choice(choices)
        else:
            runs = ([chance.choice(choices)] * chance.randrange(1, 30) for _ in range(length))
            varying[field] = [value for run in runs for value in run][:length]
    if chance.random() < 0.7:
        varying["request"] = array("Q", range(1 << 63, (1 << 63) + length))
    plain = tuple(Operation(**common, **{name: column[i] for name, column in varying.items()}) for i in range(length))
    return columns.build(length, common, varying), plain


def holding(queue):
    return Process(communicators=(Communicator("world", 0, 2, (), queue, ()),))


def test_it_is_a_sequence_like_the_tuple(pair):
    packed, plain = pair
    assert isinstance(packed, columns.Queue) and len(packed) == len(plain)
    assert (packed[0], packed[-1], packed[3:9], packed[::-1]) == (plain[0], plain[-1], plain[3:9], plain[::-1])
    assert packed == plain and plain == packed and packed != plain[1:] and hash(packed) == hash(plain)
    assert packed + plain[:2] == plain + plain[:2] and plain[:2] + packed == plain[:2] + plain
    assert pickle.loads(pickle.dumps(packed)) == packed
    assert columns.updated(packed, [5], tag=99) != packed
    with pytest.raises(IndexError):
        packed[len(plain)]


def test_questions_have_the_tuple_s_answers(pair):
    packed, plain = pair
    keys = [(op.peer, op.state) for op in plain]
    for queue in pair:
        wanted = [i for i, op in enumerate(plain) if op.state == "pending" and op.waited_on is None]
        assert list(columns.where(queue, state="pending", waited_on=None)) == wanted
        assert list(columns.distinct(queue, "peer", "state").items()) == [
            (k, keys.index(k)) for k in dict.fromkeys(keys)
        ]
        groups = {key: list(indices) for key, indices in columns.grouped(queue, "peer", "state").items()}
        assert groups == {key: [i for i, other in enumerate(keys) if other == key] for key in keys}
        marked = columns.updated(queue, [1, 4], inferred=True)
        assert [i for i, op in enumerate(marked) if op.inferred] == [1, 4]
        assert columns.same(marked, packed, ignore=["inferred"]) and not columns.same(marked, packed)
        assert [op.payload for op in columns.mapped(queue, "payload", str, "tag")] == [str(op.tag) for op in plain]
        with pytest.raises(AttributeError):
            columns.updated(queue, None, wated_on=True)


def test_its_json_and_its_table_are_the_tuple_s(pair):
    packed, plain = map(holding, pair)
    assert codec.dumps(packed) == codec.dumps(plain)
    assert codec.dumps(packed, indent=1) == codec.dumps(plain, indent=1)
    assert list(queues.render(packed, PLAIN)) == list(queues.render(plain, PLAIN))
    selected = Selection(tag=7).apply(packed).communicators[0].receives
    assert selected == tuple(op for op in pair[1] if op.tag in (7, "any"))
