"""What the settings are made from."""

from typing import NamedTuple

from mcp_audit.config.yamlfile import Document


class Inputs(NamedTuple):
    """The files and flags that each section's `apply` may read."""

    document: Document | None  # the config file, if there is one
    base_dir: str  # what its relative paths start from
    local: Document | None  # a ./mcp-audit.yaml that nobody named, which may only add access rules
    policy_flag: str | None
    sink_flags: tuple[str, ...]
