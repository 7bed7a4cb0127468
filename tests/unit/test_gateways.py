"""Real ClusterShell gateways, on this machine, behind a stand-in for ssh."""

import socket

import pytest
from ClusterShell.Task import Task

from mpiqueues.collect.cluster.links import Links
from mpiqueues.collect.cluster.protocol import Request
from mpiqueues.collect.cluster.ssh import Ssh

NODES = ["node1", "node2"]
ROUTES = f"[routes]\n{socket.gethostname().partition('.')[0]}: gateway\ngateway: node[1-2]\n".encode()
SSH = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
from=${{HERE:-login}} to=$1
{trouble}
echo "$from" >> "$(dirname "$0")/$to"
HERE=$to exec sh -c "$2"
"""


@pytest.mark.parametrize(
    ("topology", "trouble", "caller"),
    [
        pytest.param(ROUTES, "", "gateway", id="all is well"),
        pytest.param(
            ROUTES.replace(b"gateway", b"down,gateway"), "[ $to = down ] && exit 255", "gateway", id="one is down"
        ),
        pytest.param(ROUTES, "[ $from = gateway ] && exit 255", "login", id="the user has no keys there"),
        pytest.param(ROUTES, "[ $to = gateway ] && echo 'Welcome <all> & sundry'", "login", id="a noisy login"),
        pytest.param(b"# r\xe9seau\n" + ROUTES, "", "login", id="not UTF-8"),
    ],
)
def test_a_topology_never_costs_a_node_that_lets_us_in(tmp_path, monkeypatch, topology, trouble, caller):
    links = ask(tmp_path, monkeypatch, topology, trouble)
    assert (sorted(node for node, _ in links.replies), links.troubles) == (NODES, {})
    assert [(tmp_path / node).read_text().split() for node in NODES] == [[caller]] * 2


@pytest.mark.parametrize(
    ("topology", "cause"),
    [
        (ROUTES, "no gateway reached it"),
        (b"[routes]\nelsewhere: gateway\ngateway: node[1-2]\n", "topology.conf cannot be used on this host"),
        (ROUTES.replace(b"node[1-2]", b"node[1-2].site"), "topology.conf has no gateway for it under that name"),
    ],
)
def test_a_node_that_stays_unread_says_why_no_gateway_served(tmp_path, monkeypatch, topology, cause):
    trouble = ask(tmp_path, monkeypatch, topology, "exit 255").troubles["node1"]
    assert cause in trouble.partition("It was asked directly, since ")[2]


def ask(tmp_path, monkeypatch, topology, trouble):
    (tmp_path / "topology.conf").write_bytes(topology)
    (tmp_path / "ssh").write_text(SSH.format(trouble=trouble))
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setattr(Task, "TOPOLOGY_CONFIGS", [str(tmp_path / "topology.conf")])
    monkeypatch.setenv("MPIQUEUES_SSH", str(tmp_path / "ssh"))
    monkeypatch.setenv("CLUSTERSHELL_GW_LOG_DIR", str(tmp_path))
    links = Links(Ssh(NODES), ["sh", "-c", "read x; echo @mpiqueues node 1 .; read x"], 64)
    links.send(Request(seconds=30))
    while links.awaited:
        links.poll()
    links.close()
    return links
