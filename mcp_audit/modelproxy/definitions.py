"""A model API's tool definitions in MCP's shape, which the detectors know, and paths back again. No I/O."""

import re
from typing import Any

from mcp_audit.detection.triage import ToolList
from mcp_audit.modelproxy.api import Json

_WRAPPERS = ("function", "custom")
_SCHEMA_KEYS = ("parameters", "input_schema")
_PLACE = re.compile(r"\w+\.tools\[(\d+)\](?:\.(\w+))?")


def tool_list(tools: Any, root: str) -> ToolList:
    """For the detectors. `root` is where `tools` stands in the event."""
    tools = tools if isinstance(tools, list) else []
    return ToolList(list(map(_as_mcp, tools)), lambda path: _path_as_sent(path, tools, root))


def _as_mcp(tool: Any) -> Any:
    return {key: value for key, (_, value) in _members(tool).items()} if isinstance(tool, dict) else tool


def _path_as_sent(path: str, tools: list[Any], root: str) -> str:
    """`path` leads into a listing of `_as_mcp` tools."""
    place = _PLACE.match(path)
    if place is None:
        return root
    tool, member = tools[int(place[1])], place[2]
    sent = _members(tool).get(member, (member,))[0] if isinstance(tool, dict) else member
    return f"{root}[{place[1]}]{f'.{sent}' if sent else ''}{path[place.end() :]}"


def _members(tool: Json) -> dict[str, tuple[str, Any]]:
    """Map each member's MCP name to where it was sent and its value. Members with one name are all kept."""
    wrapper = next((key for key in _WRAPPERS if isinstance(tool.get(key), dict)), None)
    sent = [(key, f"{wrapper}.{key}", value) for key, value in tool[wrapper].items()] if wrapper else []
    sent += [(key, key, value) for key, value in tool.items() if key != wrapper]
    members: dict[str, tuple[str, Any]] = {}
    for key, where, value in sent:
        name = "inputSchema" if key in _SCHEMA_KEYS else key
        members[name if name not in members else f"{name}_{len(members)}"] = (where, value)
    return members
