"""Rounds of requests, with shells in place of the collectors."""

import contextlib
import json

import pytest

from mpiqueues.collect.cluster import links, protocol
from mpiqueues.collect.cluster.engine import Route
from mpiqueues.readers.host import Hosting
from mpiqueues.readers.options import Options

# It notes its start, and answers each request with that request's number.
COLLECTOR = r"""
echo "$0" >> {log}
while read -r request; do
    n=${{request#*number\": }}; n=${{n%%,*}}
    {trouble}
    echo "@mpiqueues $0 $n $n"; echo "@mpiqueues $0 $n ."
done
"""


class Shells:
    def __init__(self):
        self.nodes = ["a", "b"]

    def routes(self, nodes, command, attempt):
        return [Route([node], [*command, node]) for node in nodes] if attempt == 0 else []


@pytest.fixture
def rounds(tmp_path):
    def run(trouble, *seconds):
        """The replies of each round, and the collectors that were started."""
        log, found = tmp_path / "log", []
        command = ["sh", "-c", COLLECTOR.format(log=log, trouble=trouble)]
        with contextlib.closing(links.Links(Shells(), command, 64)) as both:
            for each in seconds:
                both.send(protocol.Request(seconds=each))
                while both.awaited:
                    both.poll()
                found.append(sorted(both.replies))
        return found, sorted(log.read_text().split())

    return run


def test_a_late_reply_is_not_taken_for_the_next_rounds(rounds):
    """Node b holds its second reply back until the third request has come."""
    late = '[ $0$n = b2 ] && { read -r x; echo "@mpiqueues b 2 2"; echo "@mpiqueues b 2 ."; n=3; }'
    replies, started = rounds(late, 60, 2, 60)
    assert replies == [[("a", b"1"), ("b", b"1")], [("a", b"2")], [("a", b"3"), ("b", b"3")]]
    assert started == ["a", "b"]


def test_a_collector_that_dies_is_replaced_within_the_round(rounds):
    replies, started = rounds('[ "$0$served" = byes ] && exit; served=yes', 60, 60)
    assert replies[1] == [("a", b"2"), ("b", b"2")] and started == ["a", "b", "b"]


def test_connections_beyond_the_limit_are_made_anew(rounds, monkeypatch):
    monkeypatch.setattr(links, "MOST_KEPT", 1)
    replies, started = rounds("", 60, 60)
    assert replies[1] == [("a", b"2"), ("b", b"2")] and len(started) == 3


def test_a_request_arrives_whole():
    request = protocol.Request("look", {"afresh": True}, options=Options("ucx", None, ("/a",), hosting=Hosting(3)))
    message = json.loads(protocol.request_line(1, request))
    assert protocol.rebuilt(protocol.Request(), message["request"]) == request
