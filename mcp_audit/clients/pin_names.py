"""The name that each server is recorded and pinned under."""

import itertools
import json
import os
from collections.abc import Iterator, Sequence

from mcp_audit.clients.discovery import Server


def pin_names(servers: Sequence[Server]) -> list[str]:
    """The configured names, with `@client` added where different servers share one.

    Two servers under one name would look like one whose tools keep changing. A wrapped server keeps the name
    that it has, and so its pins; the same server in several clients gets the same name in all.
    """
    keys = [(server.name, _identity(server)) for server in servers]
    given: dict[tuple[str, str], str] = {}
    for server, key in zip(servers, keys, strict=True):
        if name := _wrapped_name(server):
            given.setdefault(key, name)
    taken = set(map(_wrapped_name, servers))
    for server, key in zip(servers, keys, strict=True):
        if key not in given:
            shared = any(other[0] == server.name and other != key for other in keys)
            given[key] = next(name for name in _candidates(server, shared) if name not in taken)
            taken.add(given[key])
    return [_wrapped_name(server) or given[key] for server, key in zip(servers, keys, strict=True)]


def _wrapped_name(server: Server) -> str | None:
    return server.tap.server_name if server.tap else None


def _candidates(server: Server, shared: bool) -> Iterator[str]:
    if not shared:
        yield server.name
    place = server.client.id or os.path.splitext(os.path.basename(server.file))[0].lstrip(".")
    if server.project:
        place += "-" + os.path.basename(server.project.rstrip("/\\"))
    yield f"{server.name}@{place}"
    yield from (f"{server.name}@{place}-{number}" for number in itertools.count(2))


def _identity(server: Server) -> str:
    # `node server.js` is a different program in each project, and `env` often decides which tools a server has.
    project = server.project or ""
    is_local = project and any(
        "${workspace" in word or (not os.path.isabs(word) and os.path.exists(os.path.join(project, word)))
        for word in filter(None, server.command)
    )
    parts = [server.command, server.url, server.env, server.cwd, project if is_local else None]
    return json.dumps(parts, sort_keys=True, default=str)
