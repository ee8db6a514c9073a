"""What the log's lines state about versions: of peers, packages, skills and plugins."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from mcp_audit.clients.launchers import LoggedPackage, logged_package
from mcp_audit.effects.call import BUILTIN
from mcp_audit.index.entry import CALL_KINDS, Series
from mcp_audit.index.envelope import NAME_LIMIT
from mcp_audit.index.view import View
from mcp_audit.log.event import decode_object
from mcp_audit.log.peers import HANDSHAKES, claim_in, logged_version
from mcp_audit.log.sources import TAPS
from mcp_audit.pins.definitions import KIND_OF_METHOD, definitions_in
from mcp_audit.text import shorten

_STATING_KINDS = ("start", "package", "session", "loaded")
# The agents' own tools that run a skill, and the arguments that may name it.
_SKILL_TOOLS = ("Skill", "skill", "activate_skill")
_SKILL_ARGUMENTS = ("skill", "name", "command")


class Addon(NamedTuple):
    kind: str
    name: str
    version: str


class Statement(NamedTuple):
    """What the lines of one entry state. Most state nothing."""

    server_version: str = ""
    client_version: str = ""  # as the agent tells a server
    agent_version: str = ""  # as it tells a hook, or writes in its transcript
    package: LoggedPackage | None = None
    loaded: tuple[Addon, ...] = ()
    skill_called: str = ""
    command: str = ""  # that started a server
    server_claim: str = ""  # the name that it gives itself


def statements_by_entry(view: View, series: Mapping[int, Series]) -> dict[int, Statement]:
    """By the entry's ref, for the entries of these series."""
    entry_of_line = {line: ref for ref, last_ref in _stating(view, series) for line in (ref, last_ref)}
    found: dict[int, Statement] = {}
    for ref, line in view.lines.read(sorted(entry_of_line)):
        stated, entry = _statement_in(decode_object(line) or {}), entry_of_line[ref]
        earlier = found.get(entry, stated)
        found[entry] = Statement._make(one or other for one, other in zip(stated, earlier, strict=True))
    return found


def _stating(view: View, series: Mapping[int, Series]) -> Iterator[tuple[int, int]]:
    """The first and last line of each entry that may state something."""
    always = [
        key
        for key, names in series.items()
        if names.kind in _STATING_KINDS
        or names.method in HANDSHAKES
        or KIND_OF_METHOD.get(names.method) == "skill"
        or names.tool in _SKILL_TOOLS
    ]
    yield from view.store.rows("SELECT ref, last_ref FROM entries WHERE series IN ?", always)
    # A stateless connection needs no handshake. Its peers name themselves in any message, so a few are read.
    of_taps = {key: names for key, names in series.items() if names.source in TAPS}
    handshakes = [key for key, names in of_taps.items() if names.method in HANDSHAKES]
    listings = [key for key, names in of_taps.items() if names.method == "tools/list"]
    calls = [key for key, names in of_taps.items() if names.kind in CALL_KINDS]
    yield from view.store.rows(
        "SELECT ref, last_ref FROM entries WHERE (series IN ? OR ref IN "
        "(SELECT min(ref) FROM entries WHERE series IN ? AND outcome = 'ok' GROUP BY origin)) "
        "AND session NOT IN (SELECT session FROM entries WHERE series IN ? AND outcome = 'ok')",
        listings,
        calls,
        handshakes,
    )


def _statement_in(event: dict[str, Any]) -> Statement:
    return Statement(
        logged_version(event, "server"),
        logged_version(event, "client"),
        _text(event, "agent_version"),
        logged_package(event),
        tuple(_addons_in(event)),
        _skill_called_in(event),
        " ".join(map(_text, command)) if isinstance(command := event.get("command"), list) else "",
        _text(claim_in(event.get("result"), "server", "name")),
    )


def _addons_in(event: dict[str, Any]) -> Iterator[Addon]:
    loaded, result = event.get("loaded"), event.get("result")
    for addon in loaded if isinstance(loaded, list) else ():
        if (kind := _text(addon, "kind")) in ("skill", "plugin"):
            yield Addon(kind, _text(addon, "name"), _text(addon, "version") or _text(addon, "fingerprint"))
    if KIND_OF_METHOD.get(_text(event, "method")) == "skill" and isinstance(result, dict):
        for name, skill in definitions_in("skill", result).items():
            version = _text(skill, "frontmatter", "metadata", "version")
            yield Addon("skill", _text(name), version or _text(skill, "frontmatter", "version"))


def _skill_called_in(event: dict[str, Any]) -> str:
    if event.get("server_name") != BUILTIN or event.get("tool_name") not in _SKILL_TOOLS:
        return ""
    names = (_text(event, "arguments", argument) for argument in _SKILL_ARGUMENTS)
    return next(filter(None, names), "").removeprefix("/")


def _text(value: Any, *path: str) -> str:
    """The string or number at the path, as text that is no longer than a name; "" if there is none."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return shorten(str(value), NAME_LIMIT) if isinstance(value, str | int | float) else ""
