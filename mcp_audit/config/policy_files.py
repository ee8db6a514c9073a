"""Reading a policy in either format, with its imports, into a layer of the engine."""

import os
from typing import Any, NamedTuple

from mcp_audit.config import agentfence
from mcp_audit.config.base import fold_key
from mcp_audit.config.policy_format import PolicyFile, RuleSection, RulesSection, TaintSection
from mcp_audit.config.yamlfile import Document, Location, load_yaml
from mcp_audit.effects.credential_stores import STORES
from mcp_audit.errors import AuditError
from mcp_audit.policy.paths import CREDENTIAL_STORES, PROJECT, WORKTREES
from mcp_audit.settings import DEFAULT_HOME, absolute, home_dir

_MOST_FILES = 100


class Spot(NamedTuple):
    document: Document
    location: Location

    def describe(self, message: str, *deeper: str | int) -> str:
        return self.document.describe((*self.location, *deeper), message)


class Policy(NamedTuple):
    layer: dict[str, Any]
    paths: list[str]  # of every file that was read
    spots: list[Spot]  # where each rule stands
    refusal: str | None = None
    redaction: tuple[tuple[str, str], ...] = ()
    remarks: tuple[str, ...] = ()  # for `validate`, on what the layer does not show
    protect: bool | None = None
    warnings: tuple[str, ...] = ()  # about its files, for whoever loads it


def load_policy(path: str) -> Policy:
    document = load_yaml(path, strings=True)
    if not _is_agentfence(document.data):
        return compile_rules(document.validate(PolicyFile), Spot(document, ()))
    read = agentfence.read_files(document)
    files = [file for file, _ in read]
    spots = {key: Spot(source, ("tools", key)) for file, source in read for key in file.tools}
    return Policy(
        agentfence.compile_layer(files),
        [source.path for _, source in read],
        list(spots.values()),
        redaction=tuple(agentfence.redaction_patterns(files)),
        remarks=tuple(agentfence.remarks(read)),
        warnings=tuple(warning for _, source in read for warning in source.warnings()),
    )


def _is_agentfence(data: Any) -> bool:
    """Its `version` is optional and unchecked, so its other keys decide. An empty file denies all in both."""
    top = {fold_key(key): value for key, value in data.items()} if isinstance(data, dict) else {}
    if top.keys() & {"rules", "default"}:
        return False
    return (
        bool(top.keys() & {"tools", "defaults", "redaction", "audit"})
        or not str(top.get("version")).isdigit()
    )


def compile_rules(root: RulesSection, spot: Spot) -> Policy:
    """Rules, groups and argument names add up over imports; the importer has the last word."""
    files = _with_imports(root, spot, [os.path.realpath(spot.document.path)], set())
    groups = {name: members for file, _ in files for name, members in file.groups.items()}
    rules, spots = [], []
    for file, origin in files:
        for number, rule in enumerate(file.rules):
            spots.append(Spot(origin.document, (*origin.location, "rules", number)))
            rules.append(_compile_rule(rule, spots[-1], groups))

    def last(key: str) -> tuple[Any, Spot]:
        given = [(getattr(file, key), origin) for file, origin in files if getattr(file, key) is not None]
        return given[-1] if given else (None, spot)

    relative_to, its_file = last("relative_to")
    names = {
        kind: [name.casefold() for file, _ in files for name in getattr(file.arguments, kind)]
        for kind in ("plain", "path", "url", "command")
    }
    layer: dict[str, Any] = {
        "kind": "rules",
        # Never an import's: a shared file must not be able to open up everything that the importer left unsaid.
        "default": root.default or "deny",
        "unclear": root.unclear or "ask",
        "rules": rules,
        "arguments": {kind: given for kind, given in names.items() if given},
        "relative_to": [absolute(folder, _folder(its_file)) for folder in relative_to or ()],
        "needs_pins": any("pin" in rule for rule in rules),
    }
    layer |= {key: True for key in ("session_taint", "data_flow") if any(key in rule for rule in rules)}
    if any("tainted" in rule or "session_taint" in rule for rule in rules):
        layer["taint_length"] = (last("taint")[0] or TaintSection()).min_length
    # An import can turn the protections on, but not off.
    protect = root.protect if root.protect is not None else any(file.protect for file, _ in files) or None
    warnings = tuple(warning for _, origin in files for warning in origin.document.warnings())
    paths = [origin.document.path for _, origin in files]
    return Policy(layer, paths, spots, last("refusal")[0], protect=protect, warnings=warnings)


def flattened(path: str) -> dict[str, Any]:
    """A policy's data with its imports folded in, for use on other machines. Raises AuditError."""
    policy, document = load_policy(path), load_yaml(path, strings=True)
    if policy.layer["kind"] == "agentfence":
        if len(policy.paths) > 1:
            raise AuditError(
                f"{path}: an AgentFence policy with imports cannot be handed out; join its files"
            )
        return dict(document.data or {"version": "0.1"})
    files = _with_imports(document.validate(PolicyFile), Spot(document, ()), [os.path.realpath(path)], set())
    written = [rule for file, _ in files for rule in file.rules]
    rules = []
    for rule, compiled, spot in zip(written, policy.layer["rules"], policy.spots, strict=True):
        given = rule.model_dump(by_alias=True, exclude_defaults=True)
        for pattern in (*given.get("path", {}).get("match", ()), *given.get("path", {}).get("except", ())):
            if _anchor(pattern, "/a") != _anchor(pattern, "/b"):
                advice = f"begin it with ~, {PROJECT} or **"
                raise AuditError(
                    spot.describe(f"{pattern} starts from this file, which machines lack; {advice}", "path")
                )
        rules.append(given | {key: compiled[key] for key in ("id", "tool") if key in compiled})
    data = {"version": 1, "rules": rules} | {
        key: policy.layer[key] for key in ("default", "unclear", "arguments")
    }
    for file, _ in files:
        data |= file.model_dump(include={"relative_to", "taint"}, exclude_none=True)
    return data | ({"protect": True} if policy.protect else {})


def _with_imports(
    file: RulesSection, spot: Spot, importers: list[str], seen: set[str]
) -> list[tuple[RulesSection, Spot]]:
    files = []
    for number, name in enumerate(file.imports):
        path = os.path.realpath(absolute(name.replace("\0", ""), _folder(spot)))
        problem = (
            "imports itself, by way of the files that it imports; remove one import"
            if path in importers
            else f"{path} does not exist"
            if not os.path.isfile(path)
            else f"a policy may import at most {_MOST_FILES} files"
            if len(seen) >= _MOST_FILES
            else None
        )
        if problem:
            raise AuditError(spot.describe(problem, "imports", number))
        if path not in seen:
            seen.add(path)
            document = load_yaml(path, strings=True)
            if document.data and _is_agentfence(document.data):
                raise AuditError(spot.describe(f"{path} is not a `version: 1` policy", "imports", number))
            files += _with_imports(
                document.validate(PolicyFile), Spot(document, ()), [*importers, path], seen
            )
    return [*files, (file, spot)]


def _compile_rule(rule: RuleSection, spot: Spot, groups: dict[str, list[str]]) -> dict[str, Any]:
    compiled = rule.model_dump(by_alias=True, exclude_defaults=True)
    line = spot.document.line_of(spot.location)
    compiled.setdefault("id", f"{os.path.basename(spot.document.path)}:{line}")
    if rule.tainted == "session":
        compiled["session_taint"] = bool(compiled.pop("tainted"))
    if rule.tool:
        compiled["tool"] = _expand(rule.tool, groups, spot, ())
    for key in ("match", "except"):
        if key in compiled.get("path", ()):
            compiled["path"][key] = [
                _anchor(one, _folder(spot))
                for pattern in compiled["path"][key]
                for one in _spelt_out(pattern)
            ]
    if rule.decision != "allow" and "match" in compiled.get("path", ()):
        compiled["path"]["match"] += _in_moved_home(compiled["path"]["match"])
    return compiled


def _spelt_out(pattern: str) -> list[str]:
    return list(STORES) if pattern == CREDENTIAL_STORES else [pattern]


def _in_moved_home(patterns: list[str]) -> list[str]:
    """A rule that guards something in `~/.mcp-audit` guards it in $MCP_AUDIT_HOME too."""
    home = home_dir()
    if home == absolute(DEFAULT_HOME):
        return []
    inside = [pattern for pattern in patterns if f"{pattern}/".startswith(f"{DEFAULT_HOME}/")]
    return [home.replace(os.sep, "/") + pattern.removeprefix(DEFAULT_HOME) for pattern in inside]


def _expand(tools: list[str], groups: dict[str, list[str]], spot: Spot, inside: tuple[str, ...]) -> list[str]:
    expanded: list[str] = []
    for tool in dict.fromkeys(tools):
        name = tool.removeprefix("@")
        if name != tool and (name not in groups or name in inside or len(inside) > 3):
            problem = (
                "holds itself, or is nested more than 4 deep"
                if name in groups
                else "is not defined under `groups`"
            )
            raise AuditError(spot.describe(f"the group {name} {problem}", "tool"))
        expanded += [tool] if name == tool else _expand(groups[name], groups, spot, (*inside, name))
    return list(dict.fromkeys(expanded))


def _anchor(pattern: str, folder: str) -> str:
    """As in .gitignore, a bare name matches at any depth, and a relative path starts at the file's folder."""
    pattern = pattern.replace(os.sep, "/")
    name = pattern.rstrip("/")
    if "/" not in name and name not in ("", ".", "..", "~", "**", PROJECT, WORKTREES):
        return "**/" + name
    if pattern.startswith((PROJECT, WORKTREES, "**")):
        return pattern
    pattern = pattern if pattern.startswith("~") else os.path.join(folder, pattern)
    return os.path.normpath(pattern).replace(os.sep, "/")


def _folder(spot: Spot) -> str:
    return os.path.dirname(os.path.abspath(spot.document.path))
