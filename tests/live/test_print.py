"""`mpiqueues print` on real jobs and their cores. The expected values stand in the programs."""

import json

import pytest

import jobs
from jobs import MPIQUEUES, OPENMPI

SAME_ON_ALL = {
    "printed.cc": {
        "steps": "-12", "this->cells[0].volume": "0.25", "cells[0]": "{volume = 0.25, is_wall = 1, colour = -3}",
        "scheme": '"upwind, with a name too long to lie within the object"', "ghost->colour": "2",
        "(*ghost).volume * 2": "3", "table": "{{1, 2, 3}, {4, 5, 6}}", "table[1][lambda - 5]": None,
        "solver.table[1][lambda - 5]": "6", "label": '"inner"', "settings::levels": "5", "nothing": "NULL",
        "-lambda / 2": "-3", "!nothing && lambda % 4 == 3": "true", "cells[3]": None, "*nothing": None,
        "getpid()": None, "limit": "2", "origin": "9", "names.size()": "2", "names": None, "bytes.size()": "3",
    },
    "printed.f90": {
        "OCEAN%cells": "64", "ocean%depth(2, 0)": "4", "size(ocean%depth)": "6", "row": "{2, 4, 6}",
        "scheme": '"upwind"', "side == 'north' .and. row(1) > 1d0": "true", "counts(0)": "7", "ocean%unused": None,
        "ocean%depth(3, 0)": None, "len(scheme) + len_trim(scheme)": "18",
    },
    "printed.py": {
        "is_done": "False", "self.residual": "nan", "self.name": '"größe"', "self.sizes": "[4, -5, None]",
        "self.sizes[-2] // 2": "-3", "self.origin.x": "1.5", "self.order": "2", "LIMITS['steps']": str(2**40),
        "LIMITS[len(self.sizes)]": '"three"', "self.computed": None, "self.kind": '"mixin"',
    },
}  # fmt: skip


def printed(expression, *target):
    result = jobs.run(*MPIQUEUES, "print", "--json", "--", expression, *target)
    answer = json.loads(result.stdout)
    assert answer["schema"] == 1
    assert all(group["value"] is not None or group["reason"] for group in answer["groups"])
    assert result.returncode == all(group["value"] is None for group in answer["groups"])
    return [(group["ranks"], group["value"]) for group in answer["groups"]]


def running(name, size):
    command = ["/usr/bin/python3", str(jobs.PROGRAMS / name)] if name.endswith(".py") else [jobs.build(OPENMPI, name)]
    return jobs.running(OPENMPI, size, command)


@pytest.mark.parametrize("name", SAME_ON_ALL)
def test_each_kind_of_value(name, tmp_path):
    first, value = next(iter(SAME_ON_ALL[name].items()))
    with running(name, 1) as job:
        found = {expression: printed(expression, job.settle().launcher.pid) for expression in SAME_ON_ALL[name]}
        jobs.take_core(job.pids[0], tmp_path)
    assert found == {expression: [([0], value)] for expression, value in SAME_ON_ALL[name].items()}
    assert printed(first, tmp_path) == [([0], value)]


def test_values_that_differ():
    with running("printed.cc", 4) as job:
        pid = job.settle().launcher.pid
        assert printed("step", pid) == [([0, 1, 3], "64"), ([2], "17")]
        assert printed("cells[1].volume", pid) == [([0, 1, 3], "0.25"), ([2], None)]
        text = jobs.run(*MPIQUEUES, "print", "residual", pid).stdout
        unknown = jobs.run(*MPIQUEUES, "print", "nowhere", pid)
        garbled = jobs.run(*MPIQUEUES, "print", "step +", pid)
    assert text.endswith("least 0.5 on rank 0; greatest 3.5 on rank 3\nodd one out: rank 2\n")
    assert (unknown.returncode, unknown.stdout) == (1, "") and "none of your frames can see" in unknown.stderr
    assert garbled.returncode == 2 and "is not an expression" in garbled.stderr
