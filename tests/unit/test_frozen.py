"""The model's classes behave as the frozen dataclasses that the manual says they are."""

import copy
import dataclasses
import pickle
import pprint

import pytest

from mpiqueues.model import Call, Communicator, Finding, Frame, Operation


def test_the_functions_of_dataclasses_work():
    call = Call("MPI_Recv", line=7, user=Frame("main"))
    assert dataclasses.is_dataclass(call)
    assert [field.name for field in dataclasses.fields(Finding)] == ["kind", "ranks", "message", "symptom"]
    assert dataclasses.replace(call, line=8) == Call("MPI_Recv", None, 8, user=Frame("main"))
    assert dataclasses.asdict(call)["user"]["function"] == "main"
    assert dataclasses.asdict(Communicator())["unknown"] == {}
    assert pprint.pformat(call, width=20).startswith("Call(function='MPI_Recv',")


def test_a_default_that_is_given_makes_no_difference():
    given, left_out = Operation(tag=1, internal=False), Operation(tag=1)
    assert given == left_out
    assert hash(given) == hash(left_out)
    assert repr(given) == repr(left_out)
    assert given != Operation(tag=2)
    assert Frame() != Call()


def test_copies_are_equal():
    call = Call("MPI_Recv", user=Frame("main"))
    assert pickle.loads(pickle.dumps(call)) == copy.deepcopy(call) == call


@pytest.mark.parametrize(
    ("values", "named"),
    [
        (("cycle", ()), {}),
        (("cycle", (), "text"), {"colour": 1}),
        (("cycle", (), "text"), {"kind": "cycle"}),
        (("cycle", (), "text", False, 0), {}),
    ],
)
def test_missing_unknown_repeated_and_extra_fields_are_refused(values, named):
    with pytest.raises(TypeError, match="kind, ranks, message, symptom"):
        Finding(*values, **named)


def test_fields_cannot_be_changed():
    frame = Frame("main")
    with pytest.raises(dataclasses.FrozenInstanceError):
        frame.function = "other"
    with pytest.raises(dataclasses.FrozenInstanceError):
        del frame.function


def test_the_protocol_of_copy_replace_is_kept():
    assert Call("MPI_Recv", line=7).__replace__(line=8) == Call("MPI_Recv", line=8)
    with pytest.raises(TypeError):
        Call("MPI_Recv").__replace__(colour=1)
