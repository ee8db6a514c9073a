"""What to connect to, from the command line and the environment."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from mcp_audit.errors import AuditError


class OAuthOptions(NamedTuple):
    scopes: tuple[str, ...] = ()
    # For an authorization server that does not let clients register themselves:
    client_id: str | None = None
    client_secret: str | None = None
    issuer: str | None = None
    redirect_uri: str | None = None
    client_metadata_url: str | None = None


class RemoteServer(NamedTuple):
    url: str
    transport: str  # auto, http or sse
    headers: dict[str, bytes]
    oauth: OAuthOptions

    @property
    def host(self) -> str:
        """The only part of the URL that messages may show, since the rest can hold a key."""
        return urlsplit(self.url).netloc.rpartition("@")[2]


def read_url(word: str) -> str:
    url = variable(word[4:], "the URL") if word.startswith("env:") else word
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        valid = False
    if not valid:
        raise AuditError(
            "the URL must look like https://host/path, or be env:NAME for a variable that holds one"
        )
    return url


def read_headers(required: Sequence[str], optional: Sequence[str], bearer: str | None) -> dict[str, bytes]:
    values = {"authorization": "Bearer " + variable(bearer, "--bearer")} if bearer else {}
    for pair in (*required, *optional):
        match = re.fullmatch(r"([\w!#$%&'*+.^`|~-]+)=([A-Za-z_]\w*)", pair, re.ASCII)
        if not match:
            # What was given may be the secret itself, so it is not repeated.
            raise AuditError(
                "write a header as NAME=VARIABLE, and put its value in that environment variable"
            )
        if pair in required or os.environ.get(match[2]):
            values[match[1].lower()] = variable(match[2], f"the header {match[1]}")
    for name, value in values.items():
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
            raise AuditError(f"the value for the header {name} holds a line break or control character")
    return {name: os.fsencode(value) for name, value in values.items()}


def variable(name: str, purpose: str) -> str:
    if name not in os.environ:
        # Show the name only if it looks like a variable's: the user may have given the secret itself.
        shown = f"${name}" if re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) else "that variable"
        raise AuditError(f"{purpose} is read from the environment, but {shown} is not set")
    return os.environ[name].strip()
