"""A flight recorder for AI agents. The names in `__all__` are the Python SDK; every submodule is private."""

from mcp_audit import _version

# Python runs this file before it looks for a module, so the check holds even if an upgrade has moved that module.
_version.refuse_other_version()

# Every tap and hook imports this package, so it loads no more, not even `typing`, until a name is used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from mcp_audit.errors import AuditError
    from mcp_audit.sdk import (
        Denied,
        Verdict,
        read_events,
        read_events_async,
        record,
        record_async,
        record_prompt,
        record_prompt_async,
        verify_intent,
        verify_intent_async,
    )

__all__ = [
    "AuditError",
    "Denied",
    "Verdict",
    "read_events",
    "read_events_async",
    "record",
    "record_async",
    "record_prompt",
    "record_prompt_async",
    "verify_intent",
    "verify_intent_async",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from mcp_audit import sdk

        return getattr(sdk, name)

    def __dir__():
        return [*__all__, *(name for name in globals() if name.startswith("__"))]
