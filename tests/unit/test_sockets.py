"""What the kernel holds for a process's TCP connections."""

import os
import select
import socket
import struct

import pytest

from mpiqueues.readers import sockets


@pytest.mark.parametrize("with_totals", [True, False])
def test_bytes_are_counted_at_both_ends(with_totals):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as sender:
        receiver, _ = server.accept()
        with receiver:
            descriptors = (sender.fileno(), receiver.fileno(), server.fileno())
            before = sockets.queues(os.getpid(), descriptors, with_totals)
            sender.sendall(b"x" * 100)
            select.select([receiver], [], [])
            receiver.recv(30)
            after = sockets.queues(os.getpid(), descriptors, with_totals)
    sent, received, listening = (
        sockets.Queues(*(new - old for new, old in zip(after[each], before[each]))) for each in descriptors
    )
    assert (received.unread, received.arrived, sent.written) == ((70, 100, 100) if with_totals else (70, 0, 0))
    assert not any(listening)


def test_a_connection_that_is_reset_after_it_was_listed_is_not_given_as_empty():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as sender:
        receiver, _ = server.accept()
        assert sockets.queues(os.getpid(), [sender.fileno()], False) == {sender.fileno(): (0, 0, 0, 0)}
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        receiver.close()
        select.select([sender], [], [])
        with pytest.raises(OSError, match="reset or closed"):
            sockets.queues(os.getpid(), [sender.fileno()], False)
