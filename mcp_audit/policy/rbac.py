"""Allow and deny lists of tool names per client, with the Go tool's semantics and wording."""

from typing import Any

from mcp_audit.policy.verdict import DEFAULT_RULE, RBAC_CODE, Verdict
from mcp_audit.policy.wildcard import first_match, matches
from mcp_audit.wire.jsonrpc import TOOL_CALL

_ESCAPES = dict(zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True))


class Rbac:
    def __init__(self, compiled: dict[str, Any], policy_hash: str) -> None:
        self._rules = compiled["rules"]
        self._default = compiled["default"]
        self._hash = policy_hash

    def prepare(self, client: str, server: str, method: str, name: str) -> Verdict | None:
        if method != TOOL_CALL:
            return None
        verdict, rule, why = self._judge(client, name)
        return Verdict(verdict, rule, f"tool {quote(name)} {why}", self._hash, RBAC_CODE, ("rbac",))

    def _judge(self, client: str, tool: str) -> tuple[str, str, str]:
        rules = [
            (f"rbac[{n}]", rule) for n, rule in enumerate(self._rules) if matches(rule["client"], client)
        ]
        for verdict, done in (("deny", "denied"), ("allow", "allowed")):
            for name, rule in rules:
                if (pattern := first_match(rule[verdict], tool)) is not None:
                    by = f"by rule for client {quote(rule['client'])} ({verdict}: {quote(pattern)})"
                    return verdict, name, f"is {done} {by}"
        for name, rule in rules:
            if rule["allow"]:
                return "deny", name, f"is not in the allow list for client {quote(client)}"
        if self._default == "deny":
            return "deny", DEFAULT_RULE, "is not allowed: default policy is deny"
        return "allow", DEFAULT_RULE, "is allowed by default"


def quote(text: str) -> str:
    """Go's `%q`."""
    if text.isprintable() and '"' not in text and "\\" not in text:
        return f'"{text}"'
    return '"' + "".join(map(_escape, text)) + '"'


def _escape(char: str) -> str:
    if char in _ESCAPES:
        return "\\" + _ESCAPES[char]
    if char.isprintable():
        return char
    point = ord(char)
    return f"\\x{point:02x}" if point < 0x80 else f"\\u{point:04x}" if point < 0x10000 else f"\\U{point:08x}"
