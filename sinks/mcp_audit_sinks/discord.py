"""Discord's webhooks."""

from importlib import metadata
from typing import Any
from urllib.parse import parse_qsl, urlencode

from mcp_audit_sinks.alert import Alert
from mcp_audit_sinks.chat import Chat
from mcp_audit_sinks.entry import member
from mcp_audit_sinks.http import Reply, seconds_to_wait
from mcp_audit_sinks.sink import Failure, SendResult, SinkPaused, Unavailable

_CONTENT = 2000
_SUPPRESS_EMBEDS = 4


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _version() -> str:
    try:
        return metadata.version("mcp-audit")
    except metadata.PackageNotFoundError:  # run from a checkout
        return "0"


class Discord(Chat):
    def url(self) -> str:
        # Without `wait`, Discord says 204 even for a message that it did not save.
        parts = self.destination.parts
        return parts._replace(query=urlencode(dict(parse_qsl(parts.query)) | {"wait": "true"})).geturl()

    def own_headers(self) -> dict[str, str]:
        # Discord may block a client that does not name itself in this form.
        return {"User-Agent": f"DiscordBot (https://github.com/topics/mcp-audit, {_version()})"}

    def message(self, alert: Alert) -> dict[str, Any]:
        # Nothing renders inside code, and with no backtick left the text cannot get out of it.
        headline, evidence, footer = (
            text.replace("`", "'") for text in (alert.headline, "\n".join(alert.evidence), alert.footer)
        )
        head = f"**`{headline}`**\n"
        link = f"Approve or reject: <{alert.link}>\n" if alert.link else ""
        tail = f"{link}Review: `{alert.review}`\n-# `{footer}`"
        room = _CONTENT - _units(head + tail + "```\n\n```\n")
        if _units(evidence) > room:
            evidence = (
                evidence.encode("utf-16-le")[: 2 * max(room - 1, 0)].decode("utf-16-le", "ignore") + "…"
            )
        block = f"```\n{evidence}\n```\n" if evidence else ""
        return {"content": head + block + tail, "allowed_mentions": {"parse": []}, "flags": _SUPPRESS_EMBEDS}

    def read_reply(self, reply: Reply, count: int) -> SendResult:
        spent = reply.headers.get("X-RateLimit-Remaining") == "0"
        self.interval = (
            min(seconds_to_wait(reply.headers.get("X-RateLimit-Reset-After")), 60) if spent else 0.0
        )
        return SendResult(f"HTTP {reply.status}", {})

    def failure(self, reply: Reply) -> Failure:
        if reply.status == 404:
            return SinkPaused(
                f"{self.describe(reply)}; the webhook is gone, so make a new one", for_good=True
            )
        failure = super().failure(reply)
        if isinstance(failure, Unavailable):
            failure.retry_after = max(
                failure.retry_after, seconds_to_wait(member(reply.json(), "retry_after"))
            )
        return failure
