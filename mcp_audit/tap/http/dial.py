"""Reaching the target: TCP, TLS, and a tunnel through HTTPS_PROXY."""

import asyncio
import os
import socket
import ssl
from collections.abc import Callable
from urllib.parse import SplitResult, urlsplit

from mcp_audit.errors import AuditError
from mcp_audit.system.tls import client_context
from mcp_audit.tap.http.target import Target, basic_credentials
from mcp_audit.wire.address import is_loopback

CONNECT_TIMEOUT = 30.0


class Dialer:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._tls = _tls_context() if target.scheme == "https" else None
        self._proxy = _proxy_for(target) if self._tls else None

    async def dial(self, protocol: Callable[[], asyncio.Protocol]) -> None:
        """Raises OSError."""
        loop, target = asyncio.get_running_loop(), self._target
        async with asyncio.timeout(CONNECT_TIMEOUT):
            if self._proxy:
                sock = await asyncio.to_thread(self._tunnel, self._proxy)
                await loop.create_connection(protocol, sock=sock, ssl=self._tls, server_hostname=target.host)
            else:
                await loop.create_connection(protocol, target.host, target.port, ssl=self._tls)

    def _tunnel(self, proxy: SplitResult) -> socket.socket:
        address, credentials = self._target.address.encode(), basic_credentials(proxy)
        login = b"Proxy-Authorization: %b\r\n" % credentials if credentials else b""
        try:
            sock = socket.create_connection((proxy.hostname, proxy.port or 80), CONNECT_TIMEOUT)
        except OSError as error:
            raise OSError(f"HTTPS_PROXY does not answer: {cause_of(error)}") from None
        try:
            sock.sendall(b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (address, address, login))
            answer = b""
            while b"\r\n\r\n" not in answer and len(answer) < 65536 and (more := sock.recv(4096)):
                answer += more
            status = answer.partition(b" ")[2][:3]
            if not status.startswith(b"2"):
                raise OSError(f"HTTPS_PROXY refused the tunnel ({status.decode('latin-1') or 'no answer'})")
        except OSError:
            sock.close()
            raise
        return sock


def cause_of(error: BaseException) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        detail = getattr(error, "verify_message", None) or error
        return f"its certificate is not trusted ({detail}); name its CA in SSL_CERT_FILE"
    if isinstance(error, TimeoutError):
        return "it timed out"
    if isinstance(error, OSError) and error.errno and not isinstance(error, ssl.SSLError | socket.gaierror):
        return os.strerror(error.errno).lower()
    return str(error) or type(error).__name__


def _tls_context() -> ssl.SSLContext:
    context = client_context()
    context.set_alpn_protocols(["http/1.1"])
    return context


def _proxy_for(target: Target) -> SplitResult | None:
    from urllib import request

    url = request.getproxies_environment().get("https")
    if not url or is_loopback(target.host) or request.proxy_bypass_environment(target.address):  # type: ignore[attr-defined]
        return None
    try:
        proxy = urlsplit(url if "://" in url else f"http://{url}")
        if proxy.scheme == "http" and proxy.hostname and proxy.port != 0:
            return proxy
    except ValueError:
        pass
    raise AuditError("HTTPS_PROXY must look like http://host:port; correct it, or add the target to NO_PROXY")
