"""Run a command once on each node of a Flux job, as a child of the job's own shell there."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from ...base import procfs
from ...errors import Error
from . import engine, hosts
from .engine import Route
from .ssh import Ssh

JOB = re.compile(r"\w[\w.-]*")  # Flux has several ways to write an id.
# Inside a job, these would make the collectors pass for its tasks, or for another node.
NOT_PASSED_ON = ("FLUX_JOB_", "FLUX_TASK_", "FLUX_KVS_NAMESPACE", "PMI", "PALS_", "SLURMD_")


def attached_job(pid: int) -> str | None:
    """The job of a `flux job attach`, which is what `flux run` becomes."""
    program, *words = procfs.command(pid)
    if os.path.basename(program) != "flux-job" or words[:1] != ["attach"]:
        return None
    return next((word for word in reversed(words[1:]) if not word.startswith("-")), None)


class Flux:
    def __init__(self, name: str, uri: str | None = None) -> None:
        """`uri` names the instance of Flux that has the job, if that is not the one that we are in."""
        if not JOB.fullmatch(name):
            raise Error(f"{name!r} is not a Flux job; write its id, as `flux jobs` shows it")
        self._environment = {key: value for key, value in os.environ.items() if not key.startswith(NOT_PASSED_ON)}
        if uri:
            self._environment["FLUX_URI"] = uri
        state = self._ask("jobs", "--no-header", "--format={state}", name).strip()
        if state != "RUN":
            raise Error(f"Flux job {name} is not running (its state is {state or 'unknown'}); look at it while it runs")
        # Its ranks know the id in the form that starts with an f, hooked or plain.
        self.job = name if name[0] in "f\u0192" else self._ask("job", "id", "--to=f58", name).strip()
        # `flux exec` takes a node's place in this list.
        self._places: dict[str, int] = {}
        for place, node in enumerate(self._ask("hostlist", "--expand", name).split()):
            self._places.setdefault(node, place)
        self.nodes = hosts.checked(self._places)

    def _ask(self, *words: str) -> str:
        return engine.ask(["flux", *words], "Flux", "`flux jobs`", self._environment)

    def _id_set(self, nodes: Sequence[str]) -> str:
        """In ranges, since a long list outgrows an argument."""
        ranges: list[list[int]] = []
        for place in sorted(self._places[node] for node in nodes):
            if ranges and ranges[-1][1] == place - 1:
                ranges[-1][1] = place
            else:
                ranges.append([place, place])
        return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges)

    def _exec(self, nodes: Sequence[str]) -> list[str]:
        return ["flux", "exec", f"--jobid={self.job}", f"--rank={self._id_set(nodes)}"]

    def routes(self, nodes: Sequence[str], command: Sequence[str], attempt: int) -> list[Route]:
        """`flux exec` passes no input on until it has started everywhere, so the second attempt is a node at a time.

        The third is by ssh: before Flux 0.84, `flux exec --jobid` serves only the owner of the instance.
        """
        if attempt >= 2:
            remark = "It was asked through ssh, since `flux exec` failed"
            return [Ssh([node]).directly(node, command, remark) for node in nodes] if attempt == 2 else []
        tail = ["--dir=/", *engine.announcing_its_end(command)]
        groups = [[node] for node in nodes] if attempt else [list(nodes)]
        return [Route(group, [*self._exec(group), *tail], self._environment, needs_terminal=True) for group in groups]

    def interactive(self, node: str, command: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """Flux passes our input on, but gives no terminal."""
        return [*self._exec([node]), *command], self._environment
