"""The one origin that requests go to, and how URLs map between it and us."""

from base64 import b64encode
from urllib.parse import SplitResult, quote, unquote_to_bytes, urljoin, urlsplit

from mcp_audit.errors import AuditError
from mcp_audit.wire.address import join_address

_PORTS = {"http": 80, "https": 443}
_URL_SAFE = "%/:@!$&'()*+,;=?~[]"


class Target:
    # Whether the offer of a WebSocket gets 426 from us, or goes upstream as a plain request.
    declines_websockets = False

    def __init__(self, url: str, flag: str = "--target") -> None:
        try:
            parts = urlsplit(url.strip())
            self.scheme, self.host, self.port = self._origin = _origin_of(parts)
            if self.scheme not in _PORTS or not self.host or " " in self.host:
                raise ValueError
            name = self.host if ":" in self.host else self.host.encode("idna").decode()
        except ValueError:
            # The URL is not repeated: it may hold a key.
            raise AuditError(
                f"{flag} is not an http or https URL; write it like https://example.com/mcp"
            ) from None
        self.address = join_address(name, self.port)
        self.authority = self.address.removesuffix(f":{_PORTS[self.scheme]}").encode()
        self.path = quote(parts.path or "/", _URL_SAFE).encode()
        self._query = quote(parts.query, _URL_SAFE).encode()
        self.authorization = basic_credentials(parts)

    def upstream_path(self, requested: bytes) -> bytes:
        """`/` and the target's own path mean the target, with its query; other paths keep their own."""
        path, _, query = requested.partition(b"?")
        if path != b"/" and path != self.path:
            return requested
        if self._query:
            own = self._query.split(b"&")
            query = b"&".join(own + [pair for pair in query.split(b"&") if pair and pair not in own])
        return self.path + b"?" + query if query else self.path

    def local_url(self, url: bytes, requested: bytes, host: bytes) -> bytes:
        """A URL from the reply to a request for `requested`, such that a client that follows it stays with us."""
        try:
            text, upstream = url.decode("latin-1").strip(), self.upstream_path(requested)
            whole = urlsplit(urljoin(f"{self.scheme}://{self.address}{upstream.decode('latin-1')}", text))
            if _origin_of(whole) != self._origin:
                return url
            relative = not urlsplit(text).netloc
        except ValueError:
            return url
        if relative and (text.startswith("/") or requested.partition(b"?")[0] == upstream.partition(b"?")[0]):
            return url
        return whole._replace(scheme="http", netloc=host.decode("latin-1")).geturl().encode("latin-1")


def basic_credentials(parts: SplitResult) -> bytes | None:
    if parts.username is None:
        return None
    return b"Basic " + b64encode(
        unquote_to_bytes(parts.username) + b":" + unquote_to_bytes(parts.password or "")
    )


def _origin_of(parts: SplitResult) -> tuple[str, str, int]:
    return parts.scheme, parts.hostname or "", parts.port or _PORTS.get(parts.scheme, 0)
