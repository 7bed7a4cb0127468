"""The records that cross from C agree with the model."""

import dataclasses
from typing import Literal, Union, get_args, get_origin

import pytest

from mpiqueues import model
from mpiqueues.readers import host, records

ANSWERS = ("handle", "install", "tcp", "python")
TYPES = {
    **dict.fromkeys(("number", "unsigned", "wide", "small"), int),
    **dict.fromkeys(("flag", "maybe", "truth"), bool),
    **dict.fromkeys(("text", "name"), str),
    **dict.fromkeys(("site", "caller"), model.Frame),
    "ranks": model.Ranges,
}


def model_class(record):
    return getattr(model, record.capitalize(), None)


@pytest.mark.parametrize("record", [name for name in records.definition() if name not in ANSWERS])
def test_each_field_is_one_of_the_model_s_and_of_its_type(record):
    annotations = {field.name: field.type for field in dataclasses.fields(model_class(record))}
    for name, field in records.definition()[record].items():
        annotation = annotations[name]
        members = get_args(annotation) if get_origin(annotation) is Union else (annotation,)
        if field.kind == "choice":
            assert get_origin(members[0]) is Literal and get_args(members[0]) == field.choices, name
        elif field.kind == "list":
            assert get_origin(members[0]) is tuple, name
        elif field.kind == "object":
            assert members[0] is model_class(name), name
        else:
            assert members[0] == TYPES[field.kind], name
        if record == "operation":
            assert (type(None) in members) == (field.kind != "truth"), name


def test_what_a_target_puts_in_the_columns_is_not_taken_for_an_event():
    forged = b'["found",{"world":"text"}]\n["refused",{"code":101}]\n["done",{}]\n'
    report = host.Report(b'["found",{}]\n\0' + forged, 0, 0, host.Hosting())
    assert (report.found(), report.code(), report.says_the_same(report)) == ({}, None, False)
    report = report._replace(data=forged)
    assert (report.found(), report.code(), report.says_the_same(report)) == ({"world": "text"}, 101, True)
