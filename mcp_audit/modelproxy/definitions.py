"""A model API's tool definitions in MCP's shape, which the detectors know, and paths back again. No I/O."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from mcp_audit.detection.triage import ToolList
from mcp_audit.modelproxy.api import Json, object_in, text_in
from mcp_audit.modelproxy.own_tools import is_own_tool, is_usual_in_own_tool

if TYPE_CHECKING:
    from mcp_audit_detectors import Finding

DEFINITIONS = ("tools", "functions")  # the members of a request that offer tools

_BLOCKS = ("content", "tool_changes")  # a message has the first, and a compaction in it the second
_WRAPPERS = ("function", "custom")
_SCHEMA_KEYS = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema")
_GROUPS = ("tools", "functionDeclarations", "function_declarations")
_PLACE = re.compile(r"\w+\.tools\[(\d+)\](?:\.(\w+))?")


def tool_list(tools: Any, root: str, agent: str) -> ToolList:
    """For the detectors. `root` is where `tools` stands in the event, and `agent` is whose own they may be."""
    return _listed(list(each_tool(tools, root)), root, agent)


def _listed(placed: list[tuple[str, Any]], root: str, agent: str) -> ToolList:
    scanned = [as_mcp(tool) for _, tool in placed]
    # An MCP server's tools may stand in a group, under their bare names.
    groups = tuple(f"{where}." for where, tool in placed if _is_mcp_group(tool))
    own = {
        index
        for index, ((where, _), tool) in enumerate(zip(placed, scanned, strict=True))
        if isinstance(tool, dict)
        and not where.startswith(groups)
        and is_own_tool(agent, text_in(tool, "name"))
    }

    def is_usual(finding: "Finding") -> bool:
        place = _PLACE.match(finding.path)
        return place is not None and int(place[1]) in own and is_usual_in_own_tool(finding)

    return ToolList(scanned, lambda path: _path_as_sent(path, placed, root), is_usual)


def _is_mcp_group(holder: Any) -> bool:
    return isinstance(holder, dict) and any(
        text_in(holder, key).startswith("mcp") for key in ("type", "name")
    )


def tool_lists_in(body: Any, root: str, agent: str) -> Iterator[ToolList]:
    """All that a recorded request or reply offers: in its own members, and in the items of its conversation."""
    for member, value in body.items() if isinstance(body, dict) else ():
        if member in DEFINITIONS:
            yield tool_list(value, f"{root}.{member}", agent)
        elif isinstance(value, list):
            for place, item in enumerate(value):
                yield from tool_lists_in_item(item, f"{root}.{member}[{place}]", agent)


def tool_lists_in_item(item: Any, where: str, agent: str, depth: int = 0) -> Iterator[ToolList]:
    """What one item of a conversation offers, itself or in its blocks."""
    if not isinstance(item, dict):
        return
    if "tools" in item:
        yield tool_list(item["tools"], f"{where}.tools", "" if _is_mcp_group(item) else agent)
    if definition := object_in(object_in(item, "tool"), "definition"):
        yield _listed([(f"{where}.tool.definition", definition)], where, agent)
    for member in _BLOCKS if depth < len(_BLOCKS) else ():
        for place, block in enumerate(item[member] if isinstance(item.get(member), list) else ()):
            yield from tool_lists_in_item(block, f"{where}.{member}[{place}]", agent, depth + 1)


def each_tool(tools: Any, root: str, in_group: bool = False) -> Iterator[tuple[str, Any]]:
    """Each tool and where it stands. A group's tools come after the group itself, which may have a description."""
    for index, tool in enumerate(tools if isinstance(tools, list) else ()):
        where = f"{root}[{index}]"
        may_be_group = isinstance(tool, dict) and not in_group
        groups = [key for key in _GROUPS if may_be_group and isinstance(tool.get(key), list)]
        yield where, {key: value for key, value in tool.items() if key not in groups} if groups else tool
        for key in groups:
            yield from each_tool(tool[key], f"{where}.{key}", in_group=True)


def as_mcp(tool: Any) -> Any:
    return {key: value for key, (_, value) in _members(tool).items()} if isinstance(tool, dict) else tool


def _path_as_sent(path: str, placed: list[tuple[str, Any]], root: str) -> str:
    """`path` leads into a listing of `as_mcp` tools."""
    place = _PLACE.match(path)
    if place is None:
        return root
    (where, tool), member = placed[int(place[1])], place[2]
    sent = _members(tool).get(member, (member,))[0] if isinstance(tool, dict) else member
    return f"{where}{f'.{sent}' if sent else ''}{path[place.end() :]}"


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
