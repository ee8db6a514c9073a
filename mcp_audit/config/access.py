"""The access rules under `policy:`, in `--policy` and in ./mcp-audit.yaml. Each is a layer, and all must allow."""

import hashlib
import os
from typing import Any, Literal

from pydantic import Field

from mcp_audit.config.base import Section, fold_key
from mcp_audit.config.inputs import Inputs
from mcp_audit.config.policy_files import Policy, Spot, compile_rules, load_policy
from mcp_audit.config.policy_format import RulesSection
from mcp_audit.config.team_policy import load_copy
from mcp_audit.config.yamlfile import Document
from mcp_audit.settings import Access, Settings, absolute
from mcp_audit.wire import exact


class RbacRuleSection(Section):
    client: str = "*"
    allow: list[str] = Field(default_factory=list)
    deny: list[str] = Field(default_factory=list)


class RbacSection(Section):
    default: Literal["allow", "deny"] = "allow"
    rules: list[RbacRuleSection] = Field(default_factory=list)


class AccessSection(RulesSection):
    rbac: RbacSection = RbacSection()
    file: str = ""


def apply(settings: Settings, section: AccessSection, inputs: Inputs) -> Settings:
    trusted = policies_in(section, inputs.document) if inputs.document else []
    trusted += [load_policy(inputs.policy_flag)] if inputs.policy_flag else []
    # From a file that nobody named come its rules alone: its redaction patterns could blank the log.
    policies = trusted + (policies_in(section_of(inputs.local), inputs.local) if inputs.local else [])
    is_named = bool(inputs.policy_flag or section.file)
    sources = [*settings.sources, *filter(None, [settings.team_policy_path])]
    if settings.team_policy_path and (of_team := load_copy(settings.team_policy_path)):
        # Naming a tool in an allow rule lifts a hook's doubt about it, which must not undo the user's own rules.
        has_own = is_named or any(_can_refuse(one.layer) for one in policies)
        marks = {"only_restricts": has_own} | ({"protects": True} if of_team.protect else {})
        policies.append(of_team._replace(layer=of_team.layer | marks))
    refusal = next(filter(None, [policy.refusal for policy in reversed(trusted)]), section.refusal or "error")
    # The protections can only refuse, so any file may turn them on, and only a trusted one may turn them off.
    said = {policy.protect for policy in trusted} | {policy.protect or None for policy in policies}
    protect = True if True in said else False if False in said else None
    return settings._replace(
        access=_compile(policies, refusal, protect, is_named),
        sources=tuple(dict.fromkeys([*sources, *(path for policy in policies for path in policy.paths)])),
        warnings=tuple(
            dict.fromkeys([*settings.warnings, *(one for policy in policies for one in policy.warnings)])
        ),
        redact_patterns=(*settings.redact_patterns, *(one for policy in trusted for one in policy.redaction)),
    )


def _compile(policies: list[Policy], refusal: str, protect: bool | None, is_named: bool) -> Access | None:
    layers = [policy.layer for policy in policies if _can_refuse(policy.layer)]
    if not (layers or is_named or protect):
        return None
    hashed = layers if protect is None else [*layers, protect]
    having_a_say = layers or [policy.layer for policy in policies if policy.layer["kind"] == "rules"]
    allows_unclear = bool(having_a_say) and all(layer.get("unclear") == "allow" for layer in having_a_say)
    access: Access = {
        "hash": hashlib.sha256(exact.dumps(hashed)).hexdigest(),
        "layers": layers,
        "refusal": refusal,
        "unclear": "allow" if allows_unclear else "ask",
    }
    if protect is not None:
        access["protect"] = protect
    return access


def section_of(config: Document) -> AccessSection:
    """The access rules of a config that has been validated whole."""
    top = {fold_key(key): value for key, value in (config.data or {}).items()}
    given = top.get("policy") or {}
    return AccessSection.model_validate(
        {key: given[key] for key in given if fold_key(key) in AccessSection.model_fields}
    )


def policies_in(section: AccessSection, config: Document) -> list[Policy]:
    spots = [Spot(config, ("policy", "rbac", "rules", number)) for number in range(len(section.rbac.rules))]
    policies = [Policy({"kind": "rbac", **section.rbac.model_dump()}, [], spots, protect=section.protect)]
    if section.rules or section.imports or section.default:
        policies.append(compile_rules(section, Spot(config, ("policy",))))
    if section.file:
        path = absolute(section.file, os.path.dirname(config.path))
        if not os.path.isfile(path):
            config.fail(("policy", "file"), f"{path} does not exist")
        policies.append(load_policy(path))
    return policies


def _can_refuse(layer: dict[str, Any]) -> bool:
    if "protects" in layer:
        return True
    if layer["kind"] == "rbac":
        return layer["default"] == "deny" or any(rule["allow"] or rule["deny"] for rule in layer["rules"])
    return layer["kind"] == "agentfence" or layer["default"] != "allow" or bool(layer["rules"])
