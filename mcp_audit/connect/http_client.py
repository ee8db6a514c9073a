"""The HTTP client for a remote server and its login: the system's certificates, and the environment's proxy."""

import os
from typing import Any

import httpx2

from mcp_audit.errors import AuditError
from mcp_audit.system.tls import client_context

# A proxy could not reach this machine's loopback, and would see the credentials.
_DIRECT = dict.fromkeys(["all://localhost", "all://127.0.0.0/8", "all://[::1]"])


def new_client(**options: Any) -> httpx2.AsyncClient:
    """Raises AuditError if a proxy variable holds something that cannot be used."""
    try:
        return httpx2.AsyncClient(verify=client_context(), mounts=_DIRECT, **options)
    except (ValueError, httpx2.InvalidURL):
        # The error's own text holds the proxy's URL, and with it any password.
        names = " and ".join(filter(_is_unusable_proxy, os.environ)) or "the system's proxy setting"
        raise AuditError(
            f"{names} must look like http://host:port or socks5://host:port; correct or unset it"
        ) from None


def _is_unusable_proxy(variable: str) -> bool:
    url = os.environ[variable]
    if variable.lower() not in ("http_proxy", "https_proxy", "all_proxy") or not url:
        return False
    try:
        httpx2.Proxy(url if "://" in url else f"http://{url}")
    except (ValueError, httpx2.InvalidURL):
        return True
    return False
