"""The manual's generated pages. Run this file to write them again, after a change to a command or to the model."""

import argparse
import json
import re

from mpiqueues import codec, model
from mpiqueues.base import paths
from mpiqueues.cli import main

import jobs
import schema

DOCS = jobs.ROOT / "docs"
NOTICE = "<!-- tests/reference.py writes this page. Edit {}. -->"
GDB_TOPICS = ("info mpi", "mpi", "set mpi-queues ", "help function mpi")

COMMANDS = """# Commands

`mpiqueues COMMAND --help` prints the same. Options that several commands share are listed [once](#jobs-on-many-nodes).
"""
GDB = """# In gdb

These work on live processes, cores and gdbserver, in a frame of any language. `help COMMAND` prints the same. A
command that fails raises an error, so `gdb -batch` exits non-zero.

From gdb 12, `-mpi-queues` is `info mpi-queues` for GDB/MI. Its fields are those of [the JSON](json.md), with `-` for
`_` and with nulls left out.
"""
JSON = """# JSON

`mpiqueues show --json`, `mpiqueues watch` and `info mpi-queues --json` write one form, a [snapshot](#snapshot).
[schema.json](../schema.json) says the same for programs. Later releases may add fields and kinds of finding, and keep
those below. [`print`](values.md#print) and [`top`](top.md#json) have forms of their own.

`null` means unknown, never empty. Fields in **bold** are always present. Others are left out when they are null, false
or empty. Messages and reasons are for people, and their wording may change.

## Ranges

A list of `[first, last, stride]`, in world ranks, with `last` included. `[-1, -1, 1]` is a process of another job.
"""


def table(header, rows):
    cells = [[cell.replace("|", "\\|") for cell in row] for row in (header, ["---"] * len(header), *rows)]
    return "".join(f"| {' | '.join(row)} |\n" for row in cells)


def option_rows(actions):
    for action in actions:
        if action.help not in (None, argparse.SUPPRESS) and not isinstance(action, argparse._HelpAction):
            value = "|".join(action.choices) if action.choices else action.metavar or ""
            spelling = " ".join([*action.option_strings, value if action.nargs != 0 else ""]).strip()
            yield f"`{spelling}`", action.help % vars(action)


def command_page():
    subparsers = main.build_parser(list(main.COMMANDS))._subparsers._group_actions[0].choices
    sections, shared = [COMMANDS], {}
    for name, parser in subparsers.items():
        prose, *examples = re.split(r"\nexamples?:\n", parser.description)
        positional, own, *groups = (group._group_actions for group in parser._action_groups)
        many = dict(row for group in groups for row in option_rows(group))
        shared.update(many)
        sections += [f"## {name}\n", prose.replace("exit status:", "Exit status:").strip() + "\n"]
        sections += [f"```sh\n{re.sub(r'(?m)^  ', '', each)}```\n" for each in examples]
        if rows := list(option_rows(positional + own)):
            sections.append(table(("argument", "meaning"), rows))
        if many:
            sections.append("It also takes " + ", ".join(f"{each.split()[0]}`" for each in many) + ".\n")
    return "\n".join([*sections, "## Jobs on many nodes\n", table(("argument", "meaning"), shared.items())])


def in_gdb(*commands):
    steps = [word for command in commands for word in ("-ex", command)]
    return jobs.run(*jobs.BATCH, "-x", paths.GDBINIT, *steps, check=True).stdout


def gdb_page():
    topics = [
        each.removeprefix("help ") for each in in_gdb(*(f"complete {start}" for start in GDB_TOPICS)).splitlines()
    ]
    texts = in_gdb(*(step for topic in topics for step in (r"echo @@", f"help {topic}"))).split("@@")[1:]
    return "\n".join([GDB, *(f"## {topic}\n\n```\n{text.strip()}\n```\n" for topic, text in zip(topics, texts))])


def type_name(kind):
    if "$ref" in kind:
        name = kind["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "enum" in kind:
        return ", ".join(f"`{value}`" for value in kind["enum"])
    if "anyOf" in kind:
        return " or ".join(filter(None, map(type_name, kind["anyOf"])))
    if kind["type"] == "array":
        return f"list of {type_name(kind['items'])}"
    names = [kind["type"]] if isinstance(kind["type"], str) else kind["type"]
    return " or ".join(name for name in names if name != "null")


def json_page():
    sections = [JSON]
    for name, record in reversed(schema.schema()["$defs"].items()):
        if name != "Ranges":
            always = {*record["required"], *codec.ALWAYS.get(getattr(model, name), ())}
            rows = [
                (f"**`{field}`**" if field in always else f"`{field}`", type_name(kind), kind["description"])
                for field, kind in record["properties"].items()
            ]
            sections += [f"## {name}\n", record["description"] + "\n", table(("field", "type", "meaning"), rows)]
    return "\n".join(sections)


def pages():
    sources = {
        "commands": (command_page, "the commands' help in mpiqueues/cli"),
        "gdb": (gdb_page, "the commands' docstrings in mpiqueues/gdbext"),
        "json": (json_page, "the comments in mpiqueues/model/__init__.py"),
    }
    texts = {f"reference/{name}.md": f"{page()}\n{NOTICE.format(source)}\n" for name, (page, source) in sources.items()}
    return {**texts, "schema.json": json.dumps(schema.schema(), indent=1) + "\n"}


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text)
