"""The keys of an AgentFence policy, and how its imports merge."""

import os
import re
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from mcp_audit.config.base import Section
from mcp_audit.config.policy_format import Decision, Regex
from mcp_audit.config.yamlfile import Document, load_yaml

_DEEPEST_IMPORT = 3
_MOST_FILES = 100
_TAINT_LENGTH = 12


class ListsSection(Section):
    allow: list[str] = Field(default_factory=list)
    deny: list[str] = Field(default_factory=list)


class CommandSection(Section):
    allow_executables: list[str] = Field(default_factory=list)
    deny_patterns: list[str] = Field(default_factory=list)


class MemoryWriteSection(Section):
    max_scope: Literal["", "session", "project", "global"] = ""
    max_sensitivity: Literal["", "low", "medium", "high"] = ""
    max_bytes: int = Field(default=0, ge=0)
    payload_fields: list[str] = Field(default_factory=list)


class ConstraintsSection(Section):
    paths: ListsSection = ListsSection()
    args: dict[str, ListsSection | None] = Field(default_factory=dict)
    urls: ListsSection = ListsSection()
    command: CommandSection = CommandSection()
    memory_write: MemoryWriteSection = MemoryWriteSection()


class ToolSection(Section):
    decision: Decision
    constraints: ConstraintsSection = ConstraintsSection()


class DefaultsSection(Section):
    decision: Literal["", "allow", "ask", "deny"] = ""


class AuditPatternSection(Section):
    name: str = ""
    regex: Regex


class AuditRedactionSection(Section):
    enabled: bool = False
    patterns: list[AuditPatternSection] = Field(default_factory=list)


class AuditSection(Section):
    format: Literal["", "jsonl"] = ""
    include_redacted_arguments: bool = False


class AgentFenceTaintSection(Section):
    enabled: bool = False
    on_tainted_argument: Literal["", "escalate", "deny"] = ""
    min_length: int = Field(default=0, ge=0)


class AgentFenceFile(Section):
    version: str = ""
    imports: list[str] = Field(default_factory=list)
    defaults: DefaultsSection = DefaultsSection()
    groups: dict[str, list[str] | None] = Field(default_factory=dict)
    tools: dict[str, ToolSection] = Field(default_factory=dict)
    redaction: AuditRedactionSection = AuditRedactionSection()
    audit: AuditSection = AuditSection()
    taint: AgentFenceTaintSection = AgentFenceTaintSection()


Read = tuple[AgentFenceFile, Document]


def read_files(document: Document, importers: tuple[str, ...] = ()) -> list[Read]:
    """The file and all that it imports, in the order in which they merge."""
    file = document.validate(AgentFenceFile)
    importers += (os.path.realpath(document.path),)
    folder = os.path.dirname(importers[-1])
    files: list[Read] = []
    for number, name in enumerate(file.imports):
        path, where = os.path.realpath(os.path.join(folder, name.replace("\0", ""))), ("imports", number)
        if os.path.isabs(name) or not path.startswith(os.path.join(folder, "")):
            document.fail(where, "must be a relative path that stays in this file's folder")
        if path in importers:
            document.fail(where, "imports itself, by way of the files that it imports; remove one import")
        if len(importers) > _DEEPEST_IMPORT or len(files) > _MOST_FILES:
            document.fail(where, f"imports go at most {_DEEPEST_IMPORT} levels deep, to {_MOST_FILES} files")
        if not os.path.isfile(path):
            document.fail(where, f"{path} does not exist")
        files += read_files(load_yaml(path, strings=True), importers)
    return [*files, (file, document)]


def compile_layer(files: list[AgentFenceFile]) -> dict[str, Any]:
    tools = {key: tool for file in files for key, tool in file.tools.items()}
    layer: dict[str, Any] = {
        "kind": "agentfence",
        "default": files[-1].defaults.decision or "deny",
        "groups": {name: members or [] for file in files for name, members in file.groups.items()},
        "tools": {key: _compile_tool(tool) for key, tool in tools.items()},
        "secrets": [pattern.regex for file in files for pattern in file.redaction.patterns],
    }
    if any(file.taint.enabled for file in files):
        taints = [file.taint for file in files]
        modes = [one.on_tainted_argument for one in taints if one.on_tainted_argument]
        lengths = [one.min_length for one in taints if one.min_length]
        layer |= {"on_taint": ["escalate", *modes][-1], "taint_length": [_TAINT_LENGTH, *lengths][-1]}
    return layer


def redaction_patterns(files: list[AgentFenceFile]) -> list[tuple[str, str]]:
    if not any(file.redaction.enabled for file in files):
        return []
    patterns = (pattern for file in files for pattern in file.redaction.patterns)
    return [(re.sub(r"[^\w.-]", "_", pattern.name) or "policy", pattern.regex) for pattern in patterns]


def remarks(read: list[Read]) -> Iterator[str]:
    root, root_document = read[-1]
    if not root.version:
        yield root_document.describe(
            (), "it has no `version`, so it is read as AgentFence's; ours is `version: 1`"
        )
    keys = {key for file, _ in read for key in file.tools}
    for file, document in read:
        for name in sorted(file.groups.keys() - keys):
            yield document.describe(("groups", name), "can never match: no entry under `tools` has this name")


def _compile_tool(tool: ToolSection) -> dict[str, Any]:
    families = tool.constraints.model_dump(exclude_defaults=True)
    families["args"] = {name: lists or {} for name, lists in families.get("args", {}).items()}
    return {"decision": tool.decision} | {name: family for name, family in families.items() if family}
