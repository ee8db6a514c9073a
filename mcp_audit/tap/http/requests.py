"""A client's bytes as a queue of parts: a head, pieces of body, an end, the next head."""

from collections import deque

import httptools

from mcp_audit.tap.http.heads import MAX_HEAD, BadRequest, Headers, RequestHead, lines, size_of

# A head, some body, the end of a request with its trailers, or the end of all that can be read.
Part = RequestHead | bytes | Headers | BadRequest


class RequestReader:
    def __init__(self) -> None:
        self.parts: deque[Part] = deque()
        self._parser = httptools.HttpRequestParser(self)
        self._url = b""
        self._headers: Headers = []
        self._unfinished = 0  # parts of the request now arriving
        self._since_progress = 0
        self._plain_head = b""
        self._offered_websocket = False  # in the head that `_plain_head` repeats without the offer
        self._broken = False

    def feed(self, data: bytes) -> None:
        if self._broken:
            return
        self._since_progress += len(data)
        try:
            self._parser.feed_data(data)
            if self._since_progress > MAX_HEAD:
                raise _head_too_large()
        except httptools.HttpParserUpgrade as upgrade:
            # The parser skips the body of a request that offers an upgrade, as Java's clients do on every call.
            self._parser = httptools.HttpRequestParser(self)
            head, self._plain_head = self._plain_head, b""
            self.feed(head + data[upgrade.args[0] :])
        except BadRequest as error:
            self._break(error)
        except httptools.HttpParserError as error:
            ours = error.__context__
            self._break(ours if isinstance(ours, BadRequest) else BadRequest(f"malformed HTTP: {error}"))

    def _break(self, error: BadRequest) -> None:
        for _ in range(min(self._unfinished, len(self.parts))):
            self.parts.pop()
        self.parts.append(error)
        self._broken = True

    def _add(self, part: Part) -> None:
        self.parts.append(part)
        self._unfinished += 1
        self._since_progress = 0

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        parser, url, headers = self._parser, self._url, self._headers
        self._url, self._headers = b"", []
        # A head that arrives in one read, or ends in the read that crosses the limit, is only seen here.
        if len(url) + size_of(headers) > MAX_HEAD:
            raise _head_too_large()
        head = RequestHead(
            parser.get_method(), url, parser.get_http_version(), headers, parser.should_keep_alive()
        )
        if head.method == b"CONNECT":
            raise BadRequest("this is no forward proxy: ask for a path, and it goes to the target")
        if parser.should_upgrade():
            plain = lines([header for header in headers if header[0].lower() != b"upgrade"])
            self._plain_head = b"%b %b HTTP/%b\r\n%b\r\n" % (head.method, url, head.version.encode(), plain)
            self._offered_websocket = b"websocket" in head.by_name.get(b"upgrade", b"").lower()
        else:
            head.offers_websocket, self._offered_websocket = self._offered_websocket, False
            self._add(head)

    def on_body(self, body: bytes) -> None:
        self._add(body)

    def on_message_complete(self) -> None:
        if size_of(self._headers) > MAX_HEAD:  # the trailers
            raise _head_too_large()
        if not self._plain_head:
            self._add(self._headers)
            self._headers, self._unfinished = [], 0


def _head_too_large() -> BadRequest:
    return BadRequest("the request head is larger than 128 KiB", 431)
