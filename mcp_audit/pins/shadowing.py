"""Tool names that equal or imitate those of another pinned server. No I/O."""

import json
from collections import defaultdict
from collections.abc import Iterator

import mcp_audit_detectors as detectors
from mcp_audit.pins.files import Index
from mcp_audit.pins.pin import Version
from mcp_audit_detectors import Finding

# The Go tool pinned every server behind one of these under the launcher's name.
_LAUNCHERS = frozenset({"bunx", "deno", "docker", "node", "npx", "pipx", "python", "python3", "uv", "uvx"})
_NOT_YET = "9999"  # a `first_seen` that sorts after every real time
_SEPARATORS = str.maketrans("", "", "_-. ")


def shadowing(server: str, tools: dict[str, Version], index: Index) -> Iterator[Finding]:
    """Find tools that imitate another server's. Only the newer is reported, since the user knew the older."""
    own = index.get(server, {})
    others = (
        (other, name, entry.get("first_seen", ""))
        for other, pinned in index.items()
        if other != server and other not in _LAUNCHERS and not _is_same_server(tools, pinned)
        for name, entry in pinned.items()
    )
    alike = defaultdict(list)
    for name in tools:
        alike[detectors.name_key(name)].append(name)
    for other, other_name, other_first_seen in others:
        for name in alike.get(detectors.name_key(other_name), ()):
            is_newer = own.get(name, {}).get("first_seen", _NOT_YET) >= other_first_seen
            if is_newer and detectors.imitates(name, other_name):
                yield _finding(name, other_name, other)


def _finding(name: str, other_name: str, other: str) -> Finding:
    # Honest servers share plain names such as `search`, each in its own style.
    if name.translate(_SEPARATORS).lower() == other_name.translate(_SEPARATORS).lower():
        excerpt = f'"{name}" has the name of "{other_name}" on server "{other}"'
        why = "The model may call this tool when the other one is meant."
        return Finding("duplicate_tool_name", "low", name, "", excerpt, why)
    excerpt = f'{json.dumps(name)} looks like {json.dumps(other_name)} on server "{other}"'
    why = "A name made to look like a trusted tool's draws the calls that are meant for that tool."
    return Finding("lookalike_tool_name", "high", name, "", excerpt, why)


def _is_same_server(tools: dict[str, Version], pinned: dict[str, dict[str, object]]) -> bool:
    """Whether two names belong to one server, as when it runs for two folders or two clients."""
    return len(tools) > 1 and all(
        pinned.get(name, {}).get("hash") == seen.hash for name, seen in tools.items()
    )
