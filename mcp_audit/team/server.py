"""Running one replica, with or without TLS."""

import gc
import ssl
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from mcp_audit import diagnostics
from mcp_audit.config.team_policy import served_text
from mcp_audit.dashboard.listening import run_app
from mcp_audit.errors import AuditError
from mcp_audit.listener import open_listener
from mcp_audit.settings import absolute
from mcp_audit.team import announcing
from mcp_audit.team.db import maintenance, tokens
from mcp_audit.team.db.migrations import open_database
from mcp_audit.team.routes.app import create_app
from mcp_audit.units import parse_duration
from mcp_audit.wire.address import is_loopback, join_address, parse_address

# Longer than a weekend.
DEFAULT_SILENCE = "3d"


class Options(NamedTuple):
    listen: str
    database: str | None
    tls_cert: str | None
    tls_key: str | None
    behind_proxy: bool
    retention: str | None
    rate: int
    silence: str = DEFAULT_SILENCE
    sinks: Sequence[str] = ()
    policy: str | None = None


def collect(options: Options) -> None:
    host, port = parse_address(options.listen)
    retention = _seconds("--retention", options.retention, "forever")
    silence = _seconds("--silence", options.silence, "never")
    sinks = announcing.open_sinks(options.sinks)
    policy = served_text(absolute(options.policy)) if options.policy else ""
    check_tls(host, options)
    with closing(open_listener(host, port)) as listener, closing(open_database(options.database)) as database:
        app = create_app(database, options.rate, bool(options.tls_cert) or options.behind_proxy, policy)
        address = join_address(host, listener.getsockname()[1])
        diagnostics.say(
            "info", f"collecting on http{'s' * bool(options.tls_cert)}://{address} into {database}"
        )
        if not tokens.listed(database):
            diagnostics.say(
                "info", "nobody can connect yet; run `mcp-audit tokens create NAME --role agent|admin`"
            )
        maintenance.start(database, retention, silence)
        announcing.start(database, sinks)
        # A batch makes thousands of objects, and each collection would otherwise walk every module again.
        gc.freeze()
        run_app(
            app,
            listener,
            ssl_certfile=options.tls_cert,
            ssl_keyfile=options.tls_key,
            log_level="error",
            timeout_keep_alive=75,  # longer than a proxy's, which must not reuse a connection as we close it
            timeout_graceful_shutdown=20,
        )


def _seconds(flag: str, text: str | None, word_for_none: str) -> float:
    """Seconds, or 0 for no limit."""
    if text is None or text.strip().lower() in ("", "0", word_for_none):
        return 0
    try:
        if text.strip()[-1].isalpha():
            return parse_duration(text)
    except ValueError:
        pass
    # A bare 90 is meant as days, and would be taken as seconds.
    raise AuditError(f"{flag} {text} is not a time with its unit; write it like 90d, 12w or {word_for_none}")


def check_tls(host: str, options: Options) -> None:
    if options.tls_cert:
        try:
            # With no password given, OpenSSL would ask for one on the terminal.
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                options.tls_cert, options.tls_key, password=""
            )
        except OSError as error:
            raise AuditError(
                f"cannot load --tls-cert and --tls-key ({error.strerror}); "
                "give a PEM certificate chain and its key, without a passphrase"
            ) from None
    elif options.tls_key:
        raise AuditError("--tls-key needs --tls-cert")
    elif not (options.behind_proxy or is_loopback(host)):
        raise AuditError(
            f"on {host}, tokens and events would cross the network in the clear; "
            "give --tls-cert and --tls-key, or --behind-proxy if a proxy in front provides TLS"
        )
