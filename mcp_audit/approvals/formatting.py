"""Formatting an approval request for a terminal."""

from mcp_audit.approvals.request import ApprovalRequest
from mcp_audit.text import visible
from mcp_audit.wire import exact

_MOST_ARGUMENTS = 40
_LONGEST_VALUE = 400


def describe(request: ApprovalRequest, whole: bool = False) -> list[str]:
    """The request as lines. Unless `whole`, each argument is cut separately, so a long one hides no other."""
    where = f" on {request.server_name}" if request.server_name else ""
    who = f" for {request.client_id}" if request.client_id else ""
    lines = [f"{request.tool_name}{where}{who} ({request.risk} risk)", f"  {request.description}"]
    context = request.context
    members = (
        list(context.items())
        if isinstance(context, dict)
        else []
        if context is None
        else [("context", context)]
    )
    lines += [f"  {name}: {exact.dumps(value).decode()}" for name, value in members]
    shown = lines if whole else [line[:_LONGEST_VALUE] for line in lines[:_MOST_ARGUMENTS]]
    if shown != lines:
        shown.append(f"  NOT ALL IS SHOWN; see `mcp-audit approvals show {request.id[:8]}`")
    return list(map(visible, shown))
