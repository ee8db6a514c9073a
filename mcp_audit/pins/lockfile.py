"""The lock file: trusted definitions in a form that a team can commit and review."""

from typing import Any

from mcp_audit.errors import AuditError
from mcp_audit.pins.pin import KINDS, Pin, ServerPins, Version
from mcp_audit.settings import MIB
from mcp_audit.textfile import decode_utf8
from mcp_audit.wire import exact

VERSION = 1

_MAX_SIZE = 64 * MIB
_SECTIONS = {"instructions": "instructions", "tool": "tools", "prompt": "prompts"}


def export(servers: dict[str, ServerPins]) -> str:
    """The lock file's content: sorted and without times, so it is reproducible. Unreviewed changes are left out."""
    locked = {server: _sections(state) for server, state in servers.items()}
    return exact.dumps_ascii({"version": VERSION, "servers": _sorted(locked)}, indent=2) + "\n"


def load(path: str) -> dict[str, ServerPins]:
    with open(path, "rb") as file:
        data = file.read(_MAX_SIZE + 1)
    if len(data) > _MAX_SIZE:
        raise AuditError(f"{path}: larger than 64 MiB, which is the limit for a lock file")
    try:
        document = exact.loads(decode_utf8(path, data).encode())
        if document["version"] != VERSION:
            raise AuditError(f"{path}: this lock file's version is not {VERSION}; upgrade mcp-audit")
        return {server: _state(sections) for server, sections in document["servers"].items()}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f" ({error})" if isinstance(error, ValueError) else ""
        raise AuditError(
            f"{path} is not a lock file{cause}; write one with `mcp-audit pins export`"
        ) from None


def _sections(state: ServerPins) -> dict[str, Any]:
    # Write a section only if it was listed, so that prompts which no client asked for do not count as drift.
    sections: dict[str, Any] = {_SECTIONS[kind]: {} for kind in state.listed}
    for (kind, name), pin in state.pins.items():
        if pin.status != "added":
            entry = {field: value for field, value in pin.trusted._asdict().items() if value}
            sections.setdefault(_SECTIONS[kind], {})[name] = entry
    return sections


def _state(sections: dict[str, Any]) -> ServerPins:
    if not sections.keys() <= set(_SECTIONS.values()):
        raise TypeError
    state = ServerPins(listed={kind for kind in KINDS if _SECTIONS[kind] in sections})
    for kind in state.listed:
        for name, entry in sections[_SECTIONS[kind]].items():
            state.pins[kind, name] = Pin(Version.from_json(entry), "", "")
    return state


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return list(map(_sorted, value)) if isinstance(value, list) else value
