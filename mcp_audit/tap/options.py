"""What follows from a tap's flags before any byte flows."""

import time
from typing import TYPE_CHECKING

from mcp_audit import diagnostics
from mcp_audit.clients.tap_flags import TapOptions
from mcp_audit.config.load import load_settings
from mcp_audit.errors import AuditError
from mcp_audit.flows.progress import rules_read_session
from mcp_audit.log.ids import new_id
from mcp_audit.recorder.frames import RecorderSetup
from mcp_audit.settings import Settings, absolute
from mcp_audit.system.ancestry import starter_key
from mcp_audit.system.disk import LocalDisk

if TYPE_CHECKING:
    from mcp_audit.log.event import Source


def prepare(
    options: TapOptions, source: "Source", command: list[str] | None = None, target: str | None = None
) -> tuple[Settings, RecorderSetup]:
    """Raises AuditError for whatever must stop the start."""
    log_format = (options.log_format or "text").lower()
    if log_format not in ("text", "json"):
        raise AuditError(f"--log-format is text or json, not {options.log_format}")
    diagnostics.configure(log_format=log_format, quiet=options.quiet, debug=options.debug)
    settings = load_settings(
        options.config, log=options.log, policy=options.policy, sinks=options.sink, isolated=True
    )
    for warning in settings.warnings:
        diagnostics.say("warning", warning)
    if options.sign_key:
        settings = settings._replace(sign_key=absolute(options.sign_key))
    if settings.sign_key:
        from mcp_audit.log.signing import load_signer

        load_signer(settings.sign_key)
    if options.metrics_listen:
        from mcp_audit.wire.address import parse_address

        parse_address(options.metrics_listen, "--metrics-listen")
    return settings, RecorderSetup(
        settings=settings._replace(access=None)._asdict(),
        source=source,
        session_id=new_id(),
        began=time.time_ns(),
        server_name=options.server_name,
        client_id=options.client_id or "",
        command=command,
        target=target,
        metrics_listen=options.metrics_listen,
        diagnostics={"log_format": log_format, "quiet": options.quiet, "debug": options.debug},
        cwd=LocalDisk().cwd,
        # Over HTTP a recorder keeps a session's data only if told to, and a team's policy may come to ask for it.
        rules_read_session=rules_read_session(settings)
        or (source == "http" and bool(settings.team_policy_path)),
        # A tap that listens on a port serves whoever connects, not whoever started it.
        agent_process=starter_key() if source == "stdio" else "",
    )
