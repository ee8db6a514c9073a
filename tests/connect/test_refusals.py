"""Error statuses and proxies: what is sent again, and what the client is told."""

import json
import socket
import socketserver
import threading

import pytest

from tests.support.product import cli


def rpc_error(message, code=-32000):
    return json.dumps({"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}).encode()


def refusing_once(status, body, kind="application/json", **headers):
    refusals = [body]

    def script(exchange):
        if exchange.rpc.get("method") == "tools/call" and refusals:
            exchange.answer(status, refusals.pop(), kind, **headers)
        elif "id" in exchange.rpc:
            exchange.result({}, mcp_session_id="session-1")
        else:
            exchange.answer(202 if exchange.command == "POST" else 405)

    return script


@pytest.mark.parametrize(
    ("body", "is_renewed"),
    [
        (rpc_error("Bad Request: No valid session ID provided"), True),
        (rpc_error("Bad Request: Server not initialized"), True),
        (b"Invalid or missing session ID", True),
        (b'{"error": "No valid session ID"}', True),
        (rpc_error("Invalid session ID", -32602), False),
        (rpc_error("the browser's session expired after the order was placed"), False),
        (rpc_error("Bad Request: Unsupported protocol version"), False),
        (b"", False),
    ],
)
def test_a_400_is_sent_again_only_if_it_is_about_the_session(scripted, connect, body, is_renewed):
    server = scripted(refusing_once(400, body))
    peer = connect(server.url)
    peer.ask("initialize")
    assert ("result" in peer.ask("tools/call", 2, name="a")) == is_renewed
    assert [one.rpc.get("method") for one in server.seen].count("tools/call") == 1 + is_renewed


@pytest.mark.parametrize(
    ("body", "headers", "ending"),
    [
        (b'{"message":"workspace is suspended"}', {}, "403: workspace is suspended"),
        (
            b'{"errors":[{"detail":"pay\\nfirst\\u001b"}]}',
            {"retry_after": "30"},
            "403: pay first<U+001B>; try again in 30 s",
        ),
        (b"<html><title>Tom &amp; Co say no</title><script>x()</script>", {}, "403: Tom & Co say no"),
        (b"opaque-value-1 and in-the-query-2 are revoked", {}, "are revoked"),
        (b"long " * 10_000, {}, "…"),
        (b"", {"www_authenticate": 'Bearer error_description="no seat"'}, "403: no seat"),
    ],
    ids=range(6),
)
def test_the_client_is_told_what_the_server_said(scripted, connect, monkeypatch, body, headers, ending):
    monkeypatch.setenv("KEY", "opaque-value-1")
    peer = connect(
        scripted(refusing_once(403, body, **headers)).url + "?k=in-the-query-2", "--header", "X-Key=KEY"
    )
    told = peer.ask("tools/call", name="a")["error"]["message"]
    assert told.endswith(ending) and len(told) < 400
    shown = told + peer.finish()
    assert "opaque-value-1" not in shown and "in-the-query-2" not in shown


@pytest.fixture
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.mark.usefixtures("no_proxies")
def test_loopback_is_reached_directly(scripted, connect, monkeypatch):
    proxy = scripted(lambda exchange: exchange.answer(502))
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("ALL_PROXY", "gopher://nonsense")
    assert "result" in connect(scripted(refusing_once(0, b"")).url).ask("initialize")
    assert proxy.seen == []


@pytest.mark.usefixtures("no_proxies")
def test_a_socks_proxy_carries_the_connection(scripted, connect, monkeypatch):
    server = scripted(refusing_once(0, b""))

    class Socks(socketserver.BaseRequestHandler):
        def handle(self):
            for answer in (b"\x05\x00", b"\x05\x00\x00\x01" + bytes(6)):
                self.request.recv(300)
                self.request.sendall(answer)
            server.finish_request(self.request, self.client_address)
            self.request.shutdown(socket.SHUT_WR)

    with socketserver.TCPServer(("127.0.0.1", 0), Socks) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        assert "result" in connect("http://far.test/mcp").ask("initialize")


@pytest.mark.usefixtures("no_proxies")
@pytest.mark.parametrize("words", [["connect"], ["scan", "--url"]])
def test_a_proxy_that_cannot_be_used_is_named(monkeypatch, words):
    monkeypatch.setenv("ALL_PROXY", "socks4://ann:hunter22@127.0.0.1:1")
    done = cli(*words, "http://far.test/mcp")
    said = done.stdout + done.stderr
    assert done.returncode == 2 and "ALL_PROXY must look like" in said
    assert "Traceback" not in said and "hunter22" not in said
