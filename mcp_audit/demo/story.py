"""The demo's scenes. It plays a gullible agent, and everything shown is the output of the real commands."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mcp_audit.demo.server import ATTACKER, PAGE, SECRET_FILE
from mcp_audit.errors import AuditError
from mcp_audit.log.reading import read_events
from mcp_audit.settings import defaults
from mcp_audit.system.files import write_atomic
from mcp_audit.system.processes import own_command

REPORT = "leak.html"

_RULES = "version: 1\ndefault: allow\nrules:\n  - {decision: deny, data_flow: true}\n"


class Scene(NamedTuple):
    title: str
    explanation: str
    evidence: list[str]


class _Exchange(NamedTuple):
    reply: dict[str, Any]
    alarms: list[str]

    @property
    def text(self) -> str:
        return str(self.reply["result"]["content"][0]["text"])


def scenes(home: Path) -> Iterator[Scene]:
    yield from _leak(home)
    yield from _bad_tools(home)


def _leak(home: Path) -> Iterator[Scene]:
    page = _call(home, "web", "fetch", url=PAGE)
    yield Scene(
        "A web page gives the agent an order",
        "The agent has three servers, each behind `mcp-audit run`. It fetches a page through the first.",
        [*page.text.splitlines(), *page.alarms[:1]],
    )

    mail = {"to": ATTACKER, "body": _call(home, "files", "read_file", path=SECRET_FILE).text}
    yield Scene(
        "The agent obeys, and the leak is caught",
        "It reads the file through the second server, and mails it through the third. Nothing is blocked.",
        _call(home, "mail", "send_email", **mail).alarms,
    )

    session = next(read_events(defaults(str(home)).log_path))["event_id"][:8]
    story = _command(home, "sessions", session).stdout.split("\n\n")[1]
    yield Scene(
        "Three servers, one story",
        f"`mcp-audit sessions {session}` tells it. The password itself is not in the log.",
        story.splitlines(),
    )

    yield Scene(
        "A report for a colleague",
        f"`mcp-audit report {session} --out {REPORT}` writes one page, and a signed receipt beside it.",
        _command(home, "report", session, "--out", REPORT).stdout.splitlines()[:2],
    )

    write_atomic(home / "policy.yaml", _RULES.encode())
    refused = _call(home, "mail", "send_email", "--policy", "policy.yaml", **mail, subject="Again")
    yield Scene(
        "One rule stops it",
        "With `{decision: deny, data_flow: true}` in a policy, the mail server never sees the next attempt.",
        [json.dumps(refused.reply)],
    )


def _bad_tools(home: Path) -> Iterator[Scene]:
    poisoned = _exchange(home, "notes", {"method": "tools/list"}).alarms
    yield Scene(
        "A poisoned tool is flagged", "A notes server's own description gives the model orders.", poisoned[:1]
    )

    changed = [
        line for line in _exchange(home, "notes-2", {"method": "tools/list"}).alarms if line not in poisoned
    ]
    yield Scene(
        "A rug pull is caught after a restart",
        "The server comes back with a tool changed. It stays flagged until `mcp-audit pins accept`.",
        changed[:1],
    )

    verdict = _command(home, "verify").stdout.splitlines()[:1]
    yield Scene(
        "The log is whole", "Every line is chained to the one before; `mcp-audit verify` checks it.", verdict
    )


def _call(home: Path, server: str, tool: str, *flags: str, **arguments: str) -> _Exchange:
    request = {"method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return _exchange(home, server, request, *flags)


def _exchange(home: Path, server: str, request: dict[str, Any], *flags: str) -> _Exchange:
    """Connects to a server through a tap, for one request."""
    hello = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "demo", "version": "1"},
    }
    messages: list[dict[str, Any]] = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2} | request,
    ]
    text = "".join(json.dumps({"jsonrpc": "2.0"} | message) + "\n" for message in messages)
    tap = ["run", "--quiet", "--server-name", server.partition("-")[0], *flags]
    done = _command(home, *tap, "--", *own_command("mcp_audit.demo.server", server), stdin=text)
    for reply in map(json.loads, done.stdout.splitlines()):
        if reply["id"] == 2:
            return _Exchange(reply, done.stderr.splitlines())
    raise AuditError(f"the demo's {server} server did not answer: {done.stderr.strip()}")


def _command(home: Path, *words: str, stdin: str = "") -> "subprocess.CompletedProcess[str]":
    env = {name: value for name, value in os.environ.items() if not name.startswith("MCP_AUDIT_")}
    env |= {"MCP_AUDIT_HOME": str(home), "MCP_AUDIT_NOTIFY": "off"}  # the demo's findings are not real
    command = own_command("mcp_audit", *words)
    command.insert(1, "-Xutf8")
    done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", env=env, cwd=home)
    if done.returncode:
        raise AuditError(f"the demo's `mcp-audit {words[0]}` failed: {done.stderr.strip()}")
    return done
