"""The access rules under `policy:`, in `--policy` and in ./mcp-audit.yaml. Each is a layer, and all must allow."""

import os
from typing import Any, Literal

from pydantic import Field

from mcp_audit.config.base import Origin, Section, fold_key
from mcp_audit.config.policy.files import Policy, Spot, compile_rules, load_policy
from mcp_audit.config.policy.format import RulesSection
from mcp_audit.config.yamlfile import Document
from mcp_audit.policy.rules import access_of
from mcp_audit.settings import Settings, absolute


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


def apply(settings: Settings, section: AccessSection, origin: Origin) -> Settings:
    trusted = policies_in(section, origin.document) if origin.document else []
    trusted += [load_policy(origin.policy_flag)] if origin.policy_flag else []
    # From a file that nobody named come its rules alone: its redaction patterns could blank the log.
    policies = trusted + (policies_in(section_of(origin.local), origin.local) if origin.local else [])
    layers = [policy.layer for policy in policies if _can_refuse(policy.layer)]
    refusal = next(filter(None, [policy.refusal for policy in reversed(trusted)]), section.refusal or "error")
    return settings._replace(
        access=access_of(layers) | {"refusal": refusal}
        if layers or origin.policy_flag or section.file
        else None,
        sources=tuple(
            dict.fromkeys([*settings.sources, *(path for policy in policies for path in policy.paths)])
        ),
        redact_patterns=(*settings.redact_patterns, *(one for policy in trusted for one in policy.redaction)),
    )


def section_of(config: Document) -> AccessSection:
    """The access rules of a config that has been validated whole."""
    top = {fold_key(key): value for key, value in (config.data or {}).items()}
    given = top.get("policy") or {}
    return AccessSection.model_validate(
        {key: given[key] for key in given if fold_key(key) in AccessSection.model_fields}
    )


def policies_in(section: AccessSection, config: Document) -> list[Policy]:
    spots = [Spot(config, ("policy", "rbac", "rules", number)) for number in range(len(section.rbac.rules))]
    policies = [Policy({"kind": "rbac", **section.rbac.model_dump()}, [], spots)]
    if section.rules or section.imports or section.default:
        policies.append(compile_rules(section, Spot(config, ("policy",))))
    if section.file:
        path = absolute(section.file, os.path.dirname(config.path))
        if not os.path.isfile(path):
            config.fail(("policy", "file"), f"{path} does not exist")
        policies.append(load_policy(path))
    return policies


def _can_refuse(layer: dict[str, Any]) -> bool:
    if layer["kind"] == "rbac":
        return layer["default"] == "deny" or any(rule["allow"] or rule["deny"] for rule in layer["rules"])
    return layer["kind"] == "agentfence" or layer["default"] != "allow" or bool(layer["rules"])
