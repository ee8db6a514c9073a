"""What `validate` reports."""

from typing import Any, NamedTuple

from mcp_audit.config import access
from mcp_audit.config.load import find_configs, load_settings
from mcp_audit.config.policy_files import load_policy
from mcp_audit.config.policy_lint import lint
from mcp_audit.config.schema import read_config
from mcp_audit.errors import AuditError
from mcp_audit.settings import absolute


class Validation(NamedTuple):
    files: list[str]
    rules: int
    warnings: list[str]

    def as_json(self) -> dict[str, Any]:
        return {"valid": True, "errors": [], **self._asdict()}


def validate(policy_path: str | None, config_path: str | None) -> Validation:
    """A policy file alone, or else all the rules that a tap would have here. Raises AuditError."""
    policies = [load_policy(absolute(policy_path))] if policy_path else []
    files, warnings = [], []
    if config_path or not policy_path:
        settings = load_settings(config_path)
        files, warnings = [path for path in find_configs(config_path) if path], list(settings.warnings)
        if not files:
            raise AuditError("there is no config here, and so nothing to validate; name a file with --policy")
        for config, document in map(read_config, files):
            policies += access.policies_in(config.policy, document)
    files += [path for policy in policies for path in policy.paths]
    warnings += [warning for policy in policies for warning in (*policy.warnings, *lint(policy))]
    return Validation(
        list(dict.fromkeys(files)),
        sum(len(policy.spots) for policy in policies),
        list(dict.fromkeys(warnings)),
    )
