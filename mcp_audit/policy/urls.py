"""URL patterns, matched on the parsed host and path."""

import ipaddress
import posixpath
import re
import socket
from urllib.parse import unquote, urlsplit

from mcp_audit.policy.match_level import NO, PARTLY, UNKNOWN, YES, of_all
from mcp_audit.policy.wildcard import matches, matches_segments

_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}
_LONGEST_URL = 65_536
_PATTERN = re.compile(
    r"(?:([a-z*][a-z0-9+.*-]*)://)?(\[[0-9a-f:.]+\]|[^/:?#@\s\\]+)(?::(\d+|\*))?(/[^?#]*)?", re.I
)
# Parsers disagree on these: on whether a backslash ends the host, and on how the letters become ASCII.
_AMBIGUOUS = re.compile(r"[\x00-\x20\x7f\\%ßς\u200c\u200d]")


class Url:
    def __init__(self, text: str | None) -> None:
        self.label = "a URL"
        self.doubt: str | None = None
        self.scheme = self.host = ""
        self.port: int | None = None
        self.paths: set[tuple[str, ...]] = set()
        self.address: ipaddress.IPv4Address | ipaddress.IPv6Address | None = None
        try:
            self._parse(text or "")
        except ValueError:
            self.doubt = "it has no host that every program would read alike"

    def _parse(self, text: str) -> None:
        parts = urlsplit(text if len(text) <= _LONGEST_URL else "")
        userinfo, _, hostport = parts.netloc.rpartition("@")
        if (
            not parts.scheme
            or not parts.hostname
            or _AMBIGUOUS.search(hostport)
            or re.search(r"[\\@\s]", userinfo)
        ):
            raise ValueError
        if re.search(r"[\t\r\n]", text):  # which urlsplit has dropped
            raise ValueError
        self.scheme, self.port = parts.scheme, _PORTS.get(parts.scheme) if parts.port is None else parts.port
        self.host = normal_host(parts.hostname)
        self.address = _address(self.host)
        decoded = unquote(parts.path)
        readings = (
            decoded,
            decoded.replace("\\", "/"),
            re.sub(r";[^/]*", "", decoded),
            re.sub("%2[eE]", ".", parts.path),
        )
        self.paths = {_segments(unquote(posixpath.normpath("/" + path))) for path in readings}
        self.label = f'a URL on "{self.host}"'

    @property
    def has_usual_port(self) -> bool:
        return self.port == _PORTS.get(self.scheme)

    @property
    def keys(self) -> set[str] | None:
        labels = self.host.split(".")
        return None if self.doubt else {".".join(labels[n:]) for n in range(len(labels))}


class UrlPattern:
    """`[scheme://]host[:port][/path]`, or a network such as `10.0.0.0/8`. Raises ValueError for anything else."""

    def __init__(self, text: str) -> None:
        self._network = (
            ipaddress.ip_network(text) if re.fullmatch(r"[\d.]+/\d+|[\da-f:]*:[\da-f]*:/\d+", text) else None
        )
        match = _PATTERN.fullmatch("*" if self._network else text)
        if not match:
            raise ValueError("write it like https://*.example.com, example.com:8443/docs/** or 10.0.0.0/8")
        self._scheme = (match[1] or "").lower()
        self._host = normal_host(match[2].strip("[]").lower())
        self._port = match[3] or ("*" if self._host == "*" else None)
        path = _segments(unquote(match[4] or ""))
        self._path = path if path and "*" in path[-1] else (*path, "**")

    @property
    def keys(self) -> set[str] | None:
        suffix = self._host.rpartition("*")[2].partition(".")[2] if "*" in self._host else self._host
        return {suffix} if suffix else None

    def test(self, url: Url) -> int:
        if url.doubt:
            return UNKNOWN
        if self._network:
            return YES if url.address and url.address in self._network else NO
        if not matches(self._host, url.host) or not matches(self._scheme or "*", url.scheme):
            return NO
        if self._port not in (None, "*", str(url.port)):
            return NO
        # Left unsaid, scheme and port are the usual ones for what a rule allows, and any for what it stops.
        usual = (self._scheme or url.scheme in ("http", "https")) and (self._port or url.has_usual_port)
        return min(YES if usual else PARTLY, of_all(map(self._test_path, url.paths)))

    def _test_path(self, path: tuple[str, ...]) -> int:
        if matches_segments(self._path, path):
            return YES
        return PARTLY if matches_segments([p.lower() for p in self._path], [p.lower() for p in path]) else NO


def normal_host(host: str) -> str:
    """One spelling for each host: `2130706433`, `0x7f.1` and `::ffff:127.0.0.1` are all `127.0.0.1`."""
    if ":" in host:
        address = ipaddress.IPv6Address(host)
        return str(address.ipv4_mapped or address)
    if len(host) > 255:
        raise ValueError("the host is too long")
    host = (host if host.isascii() else host.encode("idna").decode()).rstrip(".")
    if not re.fullmatch(r"[\w.*-]+", host):
        raise ValueError("the host has characters that no host has")
    if "*" not in host and re.fullmatch(r"\d+|0x[\da-f]*", host.rpartition(".")[2]):
        try:
            return socket.inet_ntoa(socket.inet_aton(host))
        except OSError:
            raise ValueError("the host is neither a name nor an address") from None
    return host


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    return ipaddress.ip_address(host) if ":" in host or host.rpartition(".")[2].isdigit() else None


def _segments(path: str) -> tuple[str, ...]:
    return tuple(filter(None, path.split("/")))
