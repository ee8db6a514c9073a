import click

from mcp_audit import diagnostics
from mcp_audit.cli.options import (
    config_option,
    echo_json,
    echo_text,
    json_option,
    log_option,
    reading_settings,
)
from mcp_audit.detection.output_search import SoughtFile, matches_in, read_sought
from mcp_audit.errors import AuditError
from mcp_audit.index.filters import parse_filter
from mcp_audit.log.fingerprints import Fingerprinter, stored_key
from mcp_audit.log.reading import read_lines, segment_ids
from mcp_audit.log.redaction import Redactor
from mcp_audit.text import count_of

_WORDS = {
    "exact": "all of it",
    "same-text": "all of it, but for blanks",
    "masked": "all of it, if the masked secrets were the same",
}


@click.command()
@click.option(
    "--file", "path", required=True, metavar="PATH", type=click.Path(), help="The content to look for."
)
@click.option(
    "--session", "sessions", multiple=True, metavar="ID", help="Only in this session (a prefix will do)."
)
@config_option
@log_option
@json_option
def command(path: str, sessions: tuple[str, ...], config: str | None, log: str | None, as_json: bool) -> None:
    """Say whether and when an agent saw what is now in a file, whole or in part.

    It goes by content, not by name: it searches the output hashes that hooks record for each call. It has
    nothing to do with the signed receipts of `export`.
    """
    settings = reading_settings(config, log)
    log_path = settings.log_path
    if log and not segment_ids(log_path):
        raise AuditError(f"{log_path}: no such log, or it is empty")
    data = read_sought(path)
    content = SoughtFile(data, Fingerprinter(settings).of if stored_key(settings) else None)
    if not content.lines:
        raise AuditError(f"{path}: it is empty, so there is nothing to look for")
    masked = SoughtFile(Redactor(settings).data(data), None)
    wanted = parse_filter({"session": sessions})
    if wanted.session:
        from mcp_audit.index.local import LocalIndex
        from mcp_audit.index.sessions import lines_of

        found = LocalIndex(settings).ask(
            lambda view: list(matches_in(lines_of(view, wanted), content, masked))
        )
    else:
        found = list(matches_in((line for line, _ in read_lines(log_path)), content, masked))
    if content.with_another_key:
        diagnostics.say(
            "warning",
            f"incomplete: some outputs ({content.with_another_key}) cannot be searched without the fingerprint "
            f"key of the home that logged them, and {settings.home} does not have it; run this there",
        )
    if content.without_content:
        diagnostics.say("warning", f"incomplete: some lines ({content.without_content}) have no content left")
    if not found and not content.is_utf8:
        diagnostics.say("warning", f"{path} is not UTF-8; if it is text, save it as UTF-8 and try again")
    if as_json:
        about = {"file": path, "sha256": content.sha256, "lines": len(content.lines), "seen": bool(found)}
        echo_json(about | {"sightings": [sighting._asdict() for sighting in found]})
        return
    if not found:
        echo_text(f"Not seen: no recorded output matches {path} as it is now.")
        echo_text("That is no proof. `mcp-audit sessions --search NAME` finds the calls that name the file.")
        return
    echo_text(f"Seen {count_of(len(found), 'time')}: {path}")
    for seen in found:
        how_much = _WORDS.get(seen.match, f"at least {seen.lines} of its {len(content.lines)} lines")
        where = f"session {seen.session_id}, event {seen.event_id[:8]}"
        echo_text(f"  {seen.timestamp}  {seen.client_id}  {seen.tool_name}  {how_much}  ({where})")
