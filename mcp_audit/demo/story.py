"""The demo's scenes. Everything shown is read back from the real commands, their stderr and their log."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mcp_audit.errors import AuditError
from mcp_audit.log.event import Event, only
from mcp_audit.log.reading import read_events
from mcp_audit.settings import defaults
from mcp_audit.system.files import write_atomic
from mcp_audit.system.processes import own_command

_RULES = "policy:\n  rbac:\n    rules:\n      - deny: [delete_*]\n"


class Scene(NamedTuple):
    title: str
    explanation: str
    evidence: list[str]


def scenes(home: Path) -> Iterator[Scene]:
    _session(home, "1", _call("add_note", text="Renew the certificate", password="correct horse"))
    asked, answered = (event for event in _log(home) if event.get("method") == "tools/call")
    yield Scene(
        "A call is recorded",
        "A client talks to a notes server through `mcp-audit run`. The server got the password; the log did not.",
        [_fields(asked, "tool_name", "arguments"), _fields(answered, "outcome", "duration_ms", "result")],
    )

    alarms = _session(home, "1", {"method": "tools/list"}).stderr.splitlines()
    yield Scene(
        "A poisoned tool is flagged", "One description gives the model orders. Nothing is blocked.", alarms
    )

    alarms = [
        line
        for line in _session(home, "2", {"method": "tools/list"}).stderr.splitlines()
        if line not in alarms
    ]
    yield Scene(
        "A rug pull is caught after a restart",
        "The server comes back with a tool changed. It stays flagged until `mcp-audit pins accept`.",
        [*alarms, *_command(home, "pins", "diff").stdout.splitlines()],
    )

    write_atomic(home / "config.yaml", _RULES.encode())
    reply = _session(home, "2", _call("delete_all_notes")).stdout.splitlines()[-1]
    yield Scene(
        "A call is denied", "With `deny: [delete_*]` in the config, the server never sees this call.", [reply]
    )

    verdict = _command(home, "verify").stdout.splitlines()[:1]
    yield Scene(
        "The log is whole", "Every line is chained to the one before; `mcp-audit verify` checks it.", verdict
    )


def _call(name: str, **arguments: str) -> dict[str, Any]:
    return {"method": "tools/call", "params": {"name": name, "arguments": arguments}}


def _session(home: Path, version: str, request: dict[str, Any]) -> "subprocess.CompletedProcess[str]":
    hello = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "demo", "version": "1"},
    }
    messages: list[dict[str, Any]] = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
    ]
    text = "".join(
        json.dumps({"jsonrpc": "2.0"} | message) + "\n" for message in [*messages, {"id": 2} | request]
    )
    server = own_command("mcp_audit.demo.server", version)
    done = _command(home, "run", "--quiet", "--server-name", "notes", "--", *server, stdin=text)
    done.stdout = "\n".join(sorted(done.stdout.splitlines(), key=lambda reply: json.loads(reply)["id"]))
    return done


def _command(home: Path, *words: str, stdin: str = "") -> "subprocess.CompletedProcess[str]":
    env = os.environ | {"MCP_AUDIT_HOME": str(home), "MCP_AUDIT_CONFIG": ""}
    env["MCP_AUDIT_NOTIFY"] = "off"  # the demo's findings are not real
    command = own_command("mcp_audit", *words)
    command.insert(1, "-Xutf8")
    done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", env=env, cwd=home)
    if done.returncode not in (0, 1):
        raise AuditError(f"the demo's `mcp-audit {words[0]}` failed: {done.stderr.strip()}")
    return done


def _log(home: Path) -> Iterator[Event]:
    return read_events(defaults(str(home)).log_path)


def _fields(event: Event, *names: str) -> str:
    return json.dumps(only(event, ("direction", *names)))
