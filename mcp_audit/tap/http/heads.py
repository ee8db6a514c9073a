"""Reading and writing HTTP heads."""

from http import HTTPStatus
from urllib.parse import urlsplit

import orjson

from mcp_audit.log.session_keys import id_in_headers, program_in
from mcp_audit.tap.http.guard import TOKEN_HEADER
from mcp_audit.tap.http.target import Target

Headers = list[tuple[bytes, bytes]]

MAX_HEAD = 128 * 1024

# An upgraded connection could not be recorded, so the offer is not passed on.
_NOT_FORWARDED = frozenset(
    {
        b"host",
        b"connection",
        b"upgrade",
        b"http2-settings",
        b"proxy-authorization",
        b"proxy-connection",
        TOKEN_HEADER,
    }
)
_SINGLE = (b"host", b"origin", b"transfer-encoding", b"content-length")
_CREDENTIALS = (b"authorization", b"x-api-key", b"api-key", b"x-goog-api-key")


class BadRequest(Exception):
    def __init__(self, reason: str, status: int = 400) -> None:
        super().__init__(reason)
        self.status = status


def index(headers: Headers) -> dict[bytes, bytes]:
    """By lower-case name; the values of a repeated header are joined with commas."""
    by_name = {name.lower(): value.strip() for name, value in headers}
    if len(by_name) < len(headers):
        values: dict[bytes, list[bytes]] = {}
        for name, value in headers:
            values.setdefault(name.lower(), []).append(value.strip())
        by_name = {name: b",".join(parts) for name, parts in values.items()}
    return by_name


def lines(headers: Headers) -> bytes:
    return b"".join([b"%b: %b\r\n" % header for header in headers])


def size_of(headers: Headers) -> int:
    """The length of `lines(headers)`."""
    return sum([len(name) + len(value) + 4 for name, value in headers])


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""


def last_chunk(trailers: Headers) -> bytes:
    return b"0\r\n%b\r\n" % lines(trailers)


class RequestHead:
    offers_websocket = False

    def __init__(self, method: bytes, url: bytes, version: str, headers: Headers, keep_alive: bool) -> None:
        """Raises BadRequest for what two servers might read differently."""
        self.method, self.path, self.version, self.headers, self.keep_alive = (
            method,
            url,
            version,
            headers,
            keep_alive,
        )
        self.by_name = by_name = index(headers)
        self.host = by_name.get(b"host", b"localhost" if version == "1.0" else b"")
        self.chunked = b"transfer-encoding" in by_name
        if len(by_name) < len(headers) and any(b"," in by_name.get(name, b"") for name in _SINGLE):
            raise BadRequest("a header that may come only once is repeated")
        if self.chunked and (by_name[b"transfer-encoding"].lower() != b"chunked" or version != "1.1"):
            raise BadRequest("the only Transfer-Encoding accepted is chunked, in HTTP/1.1")
        if version not in ("1.0", "1.1") or not self.host:
            raise BadRequest("the request is not HTTP/1.1 with a Host header")
        if not url.startswith(b"/"):
            self._read_absolute_form(url)

    def _read_absolute_form(self, url: bytes) -> None:
        try:
            parts = urlsplit(url)
        except ValueError:
            parts = urlsplit(b"")
        if parts.scheme != b"http" or parts.netloc.lower() != self.host.lower():
            raise BadRequest("this is no forward proxy: ask for a path, and it goes to the target")
        self.path = (parts.path or b"/") + (b"?" + parts.query if parts.query else b"")

    def for_upstream(self, target: Target, path: bytes, without: frozenset[bytes] = frozenset()) -> bytes:
        dropped = _NOT_FORWARDED | without if without else _NOT_FORWARDED
        headers = [header for header in self.headers if header[0].lower() not in dropped]
        if b"connection" in self.by_name:
            headers.append((b"Connection", b"keep-alive" if self.keep_alive else b"close"))
        if target.authorization and b"authorization" not in self.by_name:
            headers.append((b"Authorization", target.authorization))
        version = self.version.encode()
        return b"%b %b HTTP/%b\r\nHost: %b\r\n%b\r\n" % (
            self.method,
            path,
            version,
            target.authority,
            lines(headers),
        )

    def for_recorder(self, connection: int, peer: str, path: bytes) -> bytes:
        """Credentials go along only to tell clients apart, and to be masked if the server repeats them."""
        by_name = self.by_name
        credentials = [by_name[name].decode("latin-1") for name in _CREDENTIALS if name in by_name]
        request = [connection, self.method.decode(), path.decode("latin-1"), credentials]
        return orjson.dumps([*request, *_about(by_name), id_in_headers(by_name), peer, program_in(by_name)])


def response_for_recorder(status: int, by_name: dict[bytes, bytes]) -> bytes:
    return orjson.dumps([status, *_about(by_name)])


def own_response(status: int, body: bytes, *, keep_alive: bool, head_only: bool = False) -> bytes:
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: application/json\r\n"
    head += f"Content-Length: {len(body)}\r\n" + ("" if keep_alive else "Connection: close\r\n")
    return head.encode() + b"\r\n" + (b"" if head_only else body)


def _about(by_name: dict[bytes, bytes]) -> list[str]:
    get = by_name.get
    return [
        get(b"content-type", b"").decode("latin-1"),
        get(b"content-encoding", b"").decode("latin-1"),
        get(b"mcp-session-id", b"").decode("latin-1"),
    ]
