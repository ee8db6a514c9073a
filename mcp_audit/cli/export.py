import shlex
import sys

import click

from mcp_audit import diagnostics
from mcp_audit.cli.options import config_option, echo_json, echo_text, json_option, log_option, settings_for
from mcp_audit.log.export import BrokenLog, Exported, export_session
from mcp_audit.settings import Settings
from mcp_audit.text import count_of

key_option = click.option("--key", metavar="FILE", help="The private key to sign with (default: your own).")


@click.command()
@click.option("--session", required=True, metavar="ID", help="A session's id, or the start of one.")
@click.option("--out", "-o", default=".", metavar="PATH", help="A folder, or a name that ends in .jsonl.")
@key_option
@click.option("--force", is_flag=True, help="Export from a log that does not verify; the receipt says so.")
@json_option
@config_option
@log_option
def command(
    session: str, out: str, key: str | None, force: bool, as_json: bool, config: str | None, log: str | None
) -> None:
    """Seal one session of the log into a signed receipt, which `verify --log` checks with the public key."""
    settings = settings_for(config, log)
    try:
        done = _export(settings, session, out, key, force)
    except BrokenLog as error:
        diagnostics.say("error", str(error))
        sys.exit(1)
    if as_json:
        echo_json(done._asdict())
    else:
        echo_text(f"{done.path}: {count_of(done.events, 'event')} of session {done.session_id}")
        echo_how_to_verify(done.path, done.public_key)


def _export(settings: Settings, prefix: str, out: str, key: str | None, force: bool) -> Exported:
    """The index knows which lines a joined session has. A single connection is read from the log itself."""
    from mcp_audit.index.envelope import storable
    from mcp_audit.index.filters import Filter
    from mcp_audit.index.local import LocalIndex
    from mcp_audit.index.membership import joined_sessions_named, selected_by
    from mcp_audit.index.sessions import lines_of
    from mcp_audit.index.view import View

    def export_joined(view: View) -> Exported | None:
        selected = selected_by(view, prefix) if joined_sessions_named(view, storable(prefix)) else None
        if not (selected and selected.is_joined):
            return None
        lines = lines_of(view, Filter(members=selected.members))
        return export_session(settings, selected.id, out, key, force, lines)

    done = LocalIndex(settings).ask(export_joined) if prefix else None
    return done or export_session(settings, prefix, out, key, force)


def echo_how_to_verify(path: str, public_key: str) -> None:
    echo_text("To check: " + shlex.join(["mcp-audit", "verify", "--log", path, "--pubkey", public_key]))
