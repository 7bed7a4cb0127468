"""Follow a tutorial as a reader would: type its commands, make its edits, and compare what is printed.

In the output that a page shows, "..." stands for any lines, or for the rest of one. Host names, pids, addresses and
measured figures may differ. Everything else must be the same, ranks and line numbers included.
"""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys

import jobs
from jobs import OPENMPI

BLOCK = re.compile(r"^```(console|diff)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# What a page shows, and what may stand in its place.
VARYING = {
    r"node07": r"[\w.-]+",
    r"0x[0-9a-f]+": r"0x[0-9a-f]+",
    r" *\d+%(?: ±\d+)? *": r" *\d+%(?: ±\d+)? *",
    r"\d+\.\d+ s": r"[\d.]+ s",
    r"(?<=\S)  +": r" +",
    r" *\b\d{4,}\b": r" *\d+",
    r"\.\.\.$": r".*",
}


def pattern_of(line):
    if line == "...":
        return r"(?:.*\n)*?"
    pieces = re.split(f"({'|'.join(VARYING)})", line)
    for index, piece in enumerate(pieces):
        stand_ins = (stand_in for shown, stand_in in VARYING.items() if index % 2 and re.fullmatch(shown, piece))
        pieces[index] = next(stand_ins, re.escape(piece))
    return "".join(pieces) + r"\n"


def matches(shown, printed):
    return bool(re.fullmatch("".join(map(pattern_of, shown)), printed))


class Reader(contextlib.ExitStack):
    """Works in a copy of the examples."""

    def __init__(self, folder):
        super().__init__()
        self.folder = shutil.copytree(jobs.ROOT / "examples", folder / "examples")
        self.env = {**OPENMPI.env, "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
        self.job, self.status = None, 0

    def start(self, words):
        launcher, _, size, *program = words
        announce = f"LD_PRELOAD={jobs.build(OPENMPI, 'announce.c', '-shared', '-fPIC')}"
        self.job = jobs.Job([launcher, "-n", size, "-wdir", self.folder, "env", announce, *program], self.env)
        self.callback(self.job.end)
        self.job.wait_until_ready(int(size))
        self.job.settle()

    def type(self, command):
        """Returns what it prints."""
        command = re.sub(r"\bmpi(cc|run)\b", lambda tool: OPENMPI.tool(tool[0]), command)
        if command.endswith(" &"):
            return self.start(shlex.split(command)[:-1]) or ""
        if command == "kill $!":
            return self.job.end() or ""
        command = command.replace("$!", str(self.job and self.job.launcher.pid)).replace("$?", str(self.status))
        result = subprocess.run(
            ["bash", "-c", command], cwd=self.folder, env=self.env, text=True, timeout=120,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **jobs.OWN_SHARE,
        )  # fmt: skip
        self.status = result.returncode
        return result.stdout

    def edit(self, diff):
        header, *lines = diff.splitlines(keepends=True)
        path = self.folder / header.removeprefix("--- ").strip()
        old, new = ("".join(line[1:] for line in lines if line[0] in marks) for marks in (" -", " +"))
        assert path.read_text().count(old) == 1, diff
        path.write_text(path.read_text().replace(old, new))


def follow(name, folder):
    blocks = BLOCK.findall((jobs.ROOT / "docs" / "tutorials" / name).read_text())
    assert {kind for kind, _ in blocks} == {"console", "diff"}
    with Reader(folder) as reader:
        for kind, text in blocks:
            if kind == "diff":
                reader.edit(text)
                continue
            for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                command, *shown = step.splitlines()
                printed = reader.type(command)
                assert matches(shown, printed), f"{name} shows\n$ {step}but it printed\n{printed}"
