"""Bytes in, an assertion out. `python -m tests.fuzz.targets NAME [libFuzzer flags]` fuzzes one with atheris."""

import asyncio
import json
import sys
from types import SimpleNamespace


def recorder(source, **hello):
    from mcp_audit.clients.tap_flags import TapOptions
    from mcp_audit.recorder.context import Context
    from mcp_audit.tap.options import prepare

    _, made = prepare(TapOptions(quiet=True), source, **hello)
    quiet = {"max_message_size": 1024, "rug_pulls": False}
    return Context(made._replace(settings=made.settings | quiet))


def pieces(data):
    """The first byte says how long the chunks are."""
    size = data[0] % 64 + 1 if data else 1
    return [data[start : start + size] for start in range(1, len(data), size)]


def check_log(context, forwarded):
    events = [json.loads(line.decode()) for line in context.backlog._lines]
    assert not any("unscanned" in event for event in events)
    assert context.backlog.accounted == forwarded


def lines(data):
    from mcp_audit.recorder.frames import DATA
    from mcp_audit.recorder.stdio import StdioTraffic
    from mcp_audit.tap.gate import reading
    from mcp_audit.wire import lenient

    context = recorder("stdio", command=["server"])
    traffic = StdioTraffic(context)
    for chunk in pieces(data):
        for direction in (0, 1):
            traffic.frame(DATA, direction, 0, len(chunk), 0, chunk)
    json.dumps(traffic.finish(0))
    check_log(context, [len(data[1:])] * 2)
    lenient.leading_members(data[1:])
    try:
        members, _ = reading.read(data[1:], arguments_matter=False)
    except reading.Unreadable:
        return
    assert all(isinstance(member, dict) for member in members)


def sse(data):
    from mcp_audit.tap.http.endpoint import EndpointRewriter
    from mcp_audit.wire.sse import SseReader

    reader, rewriter = SseReader(40), EndpointRewriter(lambda url: url)
    assert [event for chunk in pieces(data) for event in reader.feed(chunk)] == SseReader(40).feed(data[1:])
    assert b"".join(map(rewriter.feed, pieces(data))) + rewriter.flush() == data[1:]


class Transport:
    closed = False

    def close(self):
        self.closed = True

    def is_closing(self):
        return self.closed

    def __getattr__(self, _):
        return lambda *_: self


def http(data):
    """A client's bytes, a NUL, the server's bytes."""
    asyncio.run(_http(data))


async def _http(data):
    from mcp_audit.recorder.http_mcp import McpTraffic
    from mcp_audit.tap.http.client import ClientConnection
    from mcp_audit.tap.http.guard import Guard
    from mcp_audit.tap.http.server import Proxy
    from mcp_audit.tap.http.target import Target

    url, forwarded, upstreams = "http://127.0.0.1:1/mcp", [0, 0], []
    context = recorder("http", target=url)
    traffic = McpTraffic(context)

    def offer(batch):
        for kind, direction, exchange, size, payload in batch:
            forwarded[direction] += size
            traffic.frame(kind, direction, exchange, size, 0, payload)

    async def dial(protocol):
        upstreams.append(protocol())
        protocol().connection_made(Transport())

    client = ClientConnection(
        Proxy(Target(url), SimpleNamespace(dial=dial), Guard("127.0.0.1", None), SimpleNamespace(offer=offer))
    )
    client.connection_made(Transport())
    asked, _, answered = data[1:].partition(b"\0")
    for chunk in pieces(data[:1] + asked):
        client.data_received(chunk)
    for chunk in pieces(data[:1] + answered):
        await asyncio.sleep(0)
        if upstreams and not upstreams[-1].transport.is_closing():
            upstreams[-1].data_received(chunk)
    for side in [*upstreams, client]:
        side.connection_lost(None)
    assert not traffic.exchanges
    check_log(context, forwarded)


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["mcp_audit"], enable_loader_override=False):
        for target in (lines, sse, http):
            target(b"")
    atheris.Setup(sys.argv[1:], globals()[sys.argv[1]])
    atheris.Fuzz()
