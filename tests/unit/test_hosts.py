"""Host files as Open MPI, Hydra, PBS and people write them."""

import pytest

from mpiqueues.collect.cluster import hosts, nodesets
from mpiqueues.errors import Error

BOTH = ["node01", "node02"]


def read(tmp_path, data):
    path = tmp_path / "hosts"
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return hosts.from_file(str(path))


@pytest.mark.parametrize(
    "text",
    [
        "node01 slots=4 max_slots=8\nnode02 slots = 4\n",
        "# rack 1\n\n  node01\t# fast\nnode02 // slow",
        "node01\nnode02\nnode03\n^node03\n",
        "node01:4\nnode02:4 binding=user:0,1\n",
        "node01:4:ib0\nnode02 : 4\n",
        "node01:2 ifhn=node01-ib\nnode02:*\n",
        "node01\nnode01\nnode02\nnode01\n",
        "node01/0*4\nnode02/1\n",
        "node01 4\nnode02 4\n",
        "node01, node02\n",
        '"node01"\n"node02"\n',
        "node01\nNODE01\nnode02\n",
    ],
)
def test_forms(tmp_path, text):
    assert read(tmp_path, text) == BOTH


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_as_other_systems_save_them(tmp_path, encoding, newline):
    text = "node01 slots=4 # café\nnode02\u00a0\n" if encoding != "cp1252" else "node01 slots=4 # café\nnode02\n"
    assert read(tmp_path, text.replace("\n", newline).encode(encoding)) == BOTH


@pytest.mark.parametrize("name", ["node01.example.org", "10.0.0.3", "fd00::3", "fd00:0:0:0:0:0:0:3", "me@node01", "7"])
def test_names_are_kept_whole(tmp_path, name):
    assert read(tmp_path, f"{name} slots=2\n") == [name]


@pytest.mark.parametrize(
    "line",
    ["node02;true", "$(true)", "`true`", "-oProxyCommand=x", "node02 node03", "node[1-2]", "n\0de", "nöde"],
)
def test_anything_else_is_refused_with_its_line(tmp_path, line):
    with pytest.raises(Error, match="line 2"):
        read(tmp_path, f"node01\n{line}\n")


@pytest.mark.parametrize("text", ["", "# nothing\n", "node01\n^node01\n"])
def test_no_hosts(tmp_path, text):
    with pytest.raises(Error, match="names no hosts"):
        read(tmp_path, text)


def test_a_file_that_is_not_there(tmp_path):
    with pytest.raises(Error, match="cannot read"):
        hosts.from_file(str(tmp_path / "absent"))


def test_node_sets():
    assert sorted(nodesets.expand("node[01-03,09],login!node02")) == ["login", "node01", "node03", "node09"]
    with pytest.raises(Error, match="too many hosts"):
        nodesets.expand("rack[1-9999]node[1-9999]")
