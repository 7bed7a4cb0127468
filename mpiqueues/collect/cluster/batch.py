"""The nodes of a PBS or LSF job. Neither can start a command in a job from outside it, so ssh reaches them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from ...errors import Error
from . import engine, hosts

PBS_JOB = re.compile(r"\d+(\[\d+\])?(\.[\w.-]+)?(@[\w.:-]+)?", re.ASCII)
LSF_JOB = re.compile(r"\d+(\[\d+\])?", re.ASCII)


class Allocation(NamedTuple):
    nodes: list[str]
    variables: Mapping[str, str]  # By which its processes can be told from those of another job on the same nodes.


def of_pbs(name: str) -> Allocation:
    if not PBS_JOB.fullmatch(name):
        raise Error(f"{name!r} is not a PBS job; write it as qstat shows it, such as 4321 or 4321[7].server")
    text = engine.ask(["qstat", "-f", name], "PBS", "qstat").replace("\n\t", "")  # It folds long values.
    fields = dict(re.findall(r"^ +(\S+) = (.*)$", text, re.MULTILINE))
    full_name = re.search(r"^Job Id: *(\S+)", text, re.MULTILINE)
    state = fields.get("job_state", "unknown")
    if state != "R" or not full_name or "exec_host" not in fields:
        raise Error(f"PBS job {name} is not running (its state is {state}); look at it while it runs")
    nodes = [chunk.partition("/")[0] for chunk in fields["exec_host"].strip().split("+")]  # node01/0*64+node02/0*64
    return Allocation(hosts.checked(nodes), {"PBS_JOBID": full_name[1]})


def of_lsf(name: str) -> Allocation:
    if not LSF_JOB.fullmatch(name):
        raise Error(f"{name!r} is not an LSF job; write it as bjobs shows it, such as 4321 or 4321[7]")
    text = engine.ask(["bjobs", "-X", "-noheader", "-o", "jobid jobindex stat exec_host", name], "LSF", "bjobs")
    rows = [row for row in map(str.split, text.splitlines()) if len(row) == 4 and row[0].isdigit()]
    if not rows:
        raise Error(f"LSF has no job {name}; check it with bjobs")
    if len(rows) > 1:
        raise Error(f"LSF job {name} has several parts; name one, as in {rows[0][0]}[{rows[0][1]}]")
    job, index, state, slots = rows[0]
    if state != "RUN":
        raise Error(f"LSF job {name} is not running (its state is {state}); look at it while it runs")
    nodes = [chunk.rpartition("*")[2] for chunk in slots.split(":")]  # 64*node01:64*node02
    return Allocation(hosts.checked(nodes), {"LSB_JOBID": job, "LSB_JOBINDEX": index if index.isdigit() else "0"})


def around(environment: Mapping[str, str]) -> Allocation | None:
    """The job that a process with these variables runs in."""
    if name := environment.get("PBS_JOBID"):
        return of_pbs(name)
    if name := environment.get("LSB_JOBID"):
        index = environment.get("LSB_JOBINDEX", "0")
        return of_lsf(name if index == "0" else f"{name}[{index}]")
    return None
