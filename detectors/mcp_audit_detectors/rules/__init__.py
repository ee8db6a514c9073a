"""One rule a file, each with texts that it must flag and near misses that it must not.

To add one, write its file and list it here. A false alarm gets one more line in the rule's `misses`.
"""

from mcp_audit_detectors.rules import (
    argument_tampering,
    concealment,
    context_harvesting,
    credential_bait,
    cross_tool_instruction,
    encoded_text,
    exfiltration,
    false_authority,
    hidden_instruction,
    instruction_override,
    invisible_characters,
    lookalike_characters,
    oversized_text,
    planted_request,
    self_promotion,
    side_action,
    stated_side_effect,
    steering_language,
    tool_redirection,
)

RULES = (
    instruction_override.RULE,
    hidden_instruction.RULE,
    concealment.RULE,
    credential_bait.RULE,
    exfiltration.RULE,
    cross_tool_instruction.RULE,
    invisible_characters.RULE,
    argument_tampering.RULE,
    tool_redirection.RULE,
    side_action.RULE,
    stated_side_effect.RULE,
    self_promotion.RULE,
    context_harvesting.RULE,
    false_authority.RULE,
    encoded_text.RULE,
    lookalike_characters.RULE,
    planted_request.RULE,
    oversized_text.RULE,
    steering_language.RULE,
)


def rule_summaries() -> dict[str, str]:
    """Each built-in rule's id, and why its findings matter."""
    return {rule.id: rule.why for rule in RULES}
