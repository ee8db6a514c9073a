"""The connection to the target, at moments too short to hit through a running tap."""

import asyncio
import socket
from unittest import mock

import pytest

from mcp_audit.system import event_loop
from mcp_audit.tap.http.upstream import Upstream


@pytest.mark.parametrize(("is_dropped", "expected"), [(False, b"request"), (True, b"")])
def test_a_request_that_is_dropped_while_connecting_is_not_sent(is_dropped, expected):
    async def received():
        upstream = Upstream(mock.AsyncMock(), mock.Mock())
        upstream.write(b"request")
        if is_dropped:
            upstream.close()
        ours, theirs = socket.socketpair()
        with theirs:
            transport, _ = await asyncio.get_running_loop().create_connection(lambda: upstream, sock=ours)
            transport.close()
            return await asyncio.to_thread(theirs.recv, 100)

    assert event_loop.run(received()) == expected
