"""A line of JSON-RPC: the bytes to pass on, and as much of their meaning as routing needs."""

import json
import os
from typing import Any, NamedTuple

from mcp_audit.wire import lenient

_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"


class Undeliverable(Exception):
    """A message did not reach the server, or its reply will not come. The text is safe to show and log."""

    def __init__(self, cause: str, status: int = 0, error: Any = None) -> None:
        super().__init__(cause)
        self.status = status
        self.error = error  # the server's own JSON-RPC error, if it gave one


class SessionLost(Undeliverable):
    """The server has forgotten the session, so it did not act on the message."""


class Message(NamedTuple):
    data: bytes
    members: list[dict[str, Any]]  # several for a batch, none if it is not JSON-RPC

    @property
    def body(self) -> dict[str, Any]:
        return self.members[0] if len(self.members) == 1 else {}

    @property
    def method(self) -> Any:
        return self.body.get("method")

    @property
    def params(self) -> dict[str, Any]:
        return object_at(self.body, "params")

    @property
    def modern_version(self) -> str | None:
        """The protocol revision named in the request itself, as in the revisions that have no handshake."""
        version = object_at(self.params, "_meta").get(_VERSION_KEY)
        return version if isinstance(version, str) else None

    @property
    def request_ids(self) -> list[str]:
        return [id_key(member["id"]) for member in self.members if "method" in member and "id" in member]


def read(data: bytes) -> Message:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        value = lenient.read(data)
    members = value if isinstance(value, list) else [value]
    return Message(data, [member for member in members if isinstance(member, dict)])


def own_request(method: str, params: dict[str, Any]) -> Message:
    body = {"jsonrpc": "2.0", "id": f"mcp-audit-{os.urandom(8).hex()}", "method": method, "params": params}
    return Message(json.dumps(body).encode(), [body])


def id_key(rpc_id: Any) -> str:
    """An id as JSON, in which 1 and "1" differ."""
    return json.dumps(rpc_id)


def object_at(value: Any, key: str) -> dict[str, Any]:
    member = value.get(key) if isinstance(value, dict) else None
    return member if isinstance(member, dict) else {}
