import asyncio
import json
import threading
from typing import Annotated

import mcp
import pytest
from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field

from tests.support.inprocess import audit
from tests.support.product import MCP_AUDIT, free_port, wait_for

MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def sdk_server():
    server = MCPServer("remote", log_level="CRITICAL")

    @server.tool()
    async def greet(
        name: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Name"})], ctx: Context
    ) -> str:
        await ctx.report_progress(1, 2)
        return f"hello {name}"

    return server


@pytest.mark.parametrize(
    ("transport", "mode", "version"),
    [("mcp", "auto", "2026-07-28"), ("mcp", "legacy", "2025-11-25"), ("sse", "auto", "2025-11-25")],
)
def test_the_sdks_client_reaches_the_sdks_server(serve, transport, mode, version):
    url = serve(
        lambda _: sdk_server().sse_app() if transport == "sse" else sdk_server().streamable_http_app()
    )
    progress = []

    async def note(done, *_):
        progress.append(done)

    async def call():
        command = mcp.StdioServerParameters(command=MCP_AUDIT, args=["connect", f"{url}/{transport}"])
        async with mcp.Client(command, mode=mode) as client:
            assert client.protocol_version == version
            await client.list_tools()
            return await client.call_tool("greet", {"name": "Zoë"}, progress_callback=note)

    assert asyncio.run(call()).content[0].text == "hello Zoë"
    assert progress == [1]


def test_a_call_from_a_cached_list_gets_the_headers_that_its_schema_asks_for(serve, connect):
    peer = connect(serve(lambda _: sdk_server().streamable_http_app()) + "/mcp")
    reply = peer.ask("tools/call", 7, name="greet", arguments={"name": "x"}, _meta=MODERN)
    assert (reply["id"], reply["result"]["content"][0]["text"]) == (7, "hello x")


ODD = b'"_meta":{"x":1},"invented":9007199254740993123,"d":0.10000000000000000001,"s":"\\ud800 \xff"'


def test_messages_pass_byte_for_byte_and_headers_come_from_the_environment(scripted, connect, monkeypatch):
    monkeypatch.setenv("KEY", "k-1\n")
    monkeypatch.setenv("TOKEN", "t-1")
    request = b'{"id":1, "jsonrpc":"2.0","method":"x","params":{%s}}' % ODD
    big = b'{"jsonrpc":"2.0","method":"n","params":{"n":[%s0]}}' % (b"0," * 2_100_000)
    reply = b'{"jsonrpc":"2.0","id":1,\n"result":{%s}}' % ODD
    events = b"data: %s\n\n: keep-alive\n\ndata: %s\n\n" % (big, reply.replace(b"\n", b"\ndata: "))
    server = scripted(lambda exchange: exchange.stream(events))
    peer = connect(server.url, "--header", "X-Key=KEY", "--header-if-set", "X-No=UNSET", "--bearer", "TOKEN")
    peer.write(request)
    assert peer.line() == big + b"\n"
    assert peer.line() == reply.replace(b"\n", b" ") + b"\n"
    (seen,) = server.seen
    assert seen.body == request
    assert [seen.headers[name] for name in ("x-key", "authorization", "x-no")] == ["k-1", "Bearer t-1", None]


def with_sessions(live, on_get=lambda exchange: exchange.answer(405)):
    def script(exchange):
        if exchange.rpc.get("method") == "initialize":
            live.append(f"s{len(exchange.server.seen)}")
            exchange.result({"protocolVersion": "2025-06-18"}, mcp_session_id=live[-1])
        elif exchange.headers["mcp-session-id"] not in live:
            exchange.answer(404)
        elif exchange.command == "GET":
            on_get(exchange)
        elif "id" in exchange.rpc and "method" in exchange.rpc:
            exchange.result({"version": exchange.headers["mcp-protocol-version"]})
        else:
            exchange.answer(202)

    return script


def posted(server):
    return [
        exchange.rpc.get("method", exchange.command) for exchange in server.seen if exchange.command != "GET"
    ]


def test_a_pipelined_session_keeps_its_order_and_is_ended(scripted, connect):
    server = scripted(with_sessions([]))
    peer = connect(server.url)
    peer.send("initialize", 0)
    peer.send("notifications/initialized")
    peer.send("ping", "0")
    assert peer.finish() == ""
    assert [json.loads(peer.line())["result"] for _ in range(2)][1] == {"version": "2025-06-18"}
    assert posted(server) == ["initialize", "notifications/initialized", "ping", "DELETE"]


def test_a_session_that_the_server_forgot_is_begun_again_unseen(scripted, connect):
    server = scripted(with_sessions(live := []))
    peer = connect(server.url)
    peer.ask("initialize", clientInfo={"name": "c"})
    live.clear()
    assert peer.ask("ping", 2) == {"jsonrpc": "2.0", "id": 2, "result": {"version": "2025-06-18"}}
    assert posted(server) == ["initialize", "ping", "initialize", "notifications/initialized", "ping"]
    assert server.seen[2].rpc["params"] == {"clientInfo": {"name": "c"}}


def test_the_server_can_speak_first_and_its_stream_is_reopened_where_it_ended(scripted, connect):
    def on_get(exchange):
        if exchange.headers["last-event-id"] is None:
            exchange.stream(b"id: a\nretry: 10\ndata:\n\n")
        elif exchange.headers["last-event-id"] == "a":
            exchange.stream(b'id: b\ndata: {"jsonrpc":"2.0","id":1,"method":"roots/list"}\n\n')
        else:
            exchange.answer(405)

    server = scripted(with_sessions([], on_get))
    peer = connect(server.url)
    peer.ask("initialize")
    peer.send("notifications/initialized")
    assert json.loads(peer.line())["method"] == "roots/list"
    peer.write(answer := b'{"jsonrpc":"2.0","id":1,"result":{"roots":[]}}')
    wait_for(lambda: answer in [exchange.body for exchange in server.seen])


def test_a_reply_is_fetched_after_a_cut_and_the_call_is_not_repeated(scripted, connect):
    def script(exchange):
        late = b'data: {"jsonrpc":"2.0","id":1,"result":{}}\n\n'
        exchange.stream(late if exchange.headers["last-event-id"] == "7" else b"id: 7\nretry: 10\ndata:\n\n")

    server = scripted(script)
    assert connect(server.url).ask("tools/call")["result"] == {}
    assert [exchange.command for exchange in server.seen] == ["POST", "GET"]


def test_each_failure_becomes_an_error_reply_and_the_bridge_goes_on(scripted, connect, monkeypatch):
    elsewhere = scripted(lambda exchange: exchange.answer(500))
    own_error = b'{"jsonrpc":"2.0","id":null,"error":{"code":-32022,"message":"old","data":{"supported":[]}}}'
    cases = {
        "HTTP 500": lambda exchange: exchange.answer(500, b"<html>", "text/html"),
        "without a reply": lambda exchange: exchange.answer(200, b"<html>", "text/html"),
        "not repeated": lambda exchange: exchange.stream(b'data: {"jsonrpc":'),
        "connection to": lambda exchange: None,
        "check the credentials": lambda exchange: exchange.answer(401),
        "redirects to": lambda exchange: exchange.answer(307, location=elsewhere.url + "?key=s3cr3t"),
        "old": lambda exchange: exchange.answer(400, own_error),
    }
    server = scripted(lambda exchange: cases[exchange.rpc["id"]](exchange))
    monkeypatch.setenv("URL", server.url + "?key=s3cr3t")
    peer = connect("env:URL", "--bearer", "URL")
    replies = [peer.ask("tools/call", cause) for cause in cases]
    for cause, reply in zip(cases, replies, strict=True):
        assert reply["id"] == cause
        assert cause in reply["error"]["message"]
    assert replies[-1]["error"] == json.loads(own_error)["error"]
    assert (len(server.seen), elsewhere.seen) == (len(cases), [])
    assert "s3cr3t" not in json.dumps(replies) + peer.finish()


def test_a_server_that_is_down(connect):
    assert "failed" in connect(f"http://127.0.0.1:{free_port()}/").ask("initialize")["error"]["message"]


def test_a_redirect_within_the_server_is_followed(scripted, connect):
    server = scripted(lambda e: e.result({}) if e.path == "/mcp/" else e.answer(307, location="/mcp/"))
    assert connect(server.url).ask("ping")["result"] == {}


def test_without_a_handshake_cancelling_closes_the_request_while_others_flow(scripted, connect):
    closed = threading.Event()

    def script(exchange):
        if exchange.rpc["id"] == "slow":
            exchange.rfile.read()
            closed.set()
        else:
            exchange.result({})

    server = scripted(script)
    peer = connect(server.url)
    peer.send("tools/call", "slow", name="t", _meta=MODERN)
    wait_for(lambda: server.seen)
    assert peer.ask("tools/list", _meta=MODERN)["result"] == {}
    peer.send("notifications/cancelled", requestId="slow")
    assert closed.wait(30)
    peer.finish()
    assert posted(server) == ["tools/call", "tools/list"]


def test_an_sse_endpoint_on_another_server_gets_nothing(scripted, connect):
    elsewhere = scripted(lambda exchange: exchange.answer(202))
    server = scripted(
        lambda exchange: exchange.stream(b"event: endpoint\ndata: %s\n\n" % elsewhere.url.encode())
    )
    assert "another server" in connect(server.url, "--transport", "sse").ask("initialize")["error"]["message"]
    assert elsewhere.seen == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["example.test/mcp"], "must look like https://"),
        (["http://h:port/"], "must look like https://"),
        (["env:NOWHERE"], "$NOWHERE is not set"),
        (["https://h", "--header", "Authorization: Bearer s3cr3t"], "NAME=VARIABLE"),
        (["https://h", "--header", "X-Key=s3cr3t"], "that variable is not set"),
        (["https://h", "--header", "X-Key=BROKEN"], "line break"),
        (["https://h", "--client-id", "x"], "go together"),
    ],
)
def test_bad_usage_names_the_cause_and_no_secret(words, cause, monkeypatch):
    monkeypatch.setenv("BROKEN", "s3cr3t\r\nHost: other")
    code, output = audit("connect", *words)
    assert code == 2
    assert cause in output and "s3cr3t" not in output


def test_a_tool_with_an_invalid_header_is_left_out_under_the_revision_that_says_so(scripted, connect):
    def tool(name, header):
        return {
            "name": name,
            "inputSchema": {"properties": {"region": {"type": "string", "x-mcp-header": header}}},
        }

    tools = [tool("good", "Region"), tool("bad", "My Region")]
    peer = connect(scripted(lambda exchange: exchange.result({"tools": tools})).url)
    modern = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
    assert peer.ask("tools/list", _meta=modern)["result"] == {"tools": tools[:1]}
    assert peer.ask("tools/list", 2)["result"] == {"tools": tools}
    assert 'tool "bad" is left out' in peer.finish()
