"""Writing a report on a session of this machine's log, with its receipt and the public key beside it."""

import hashlib
import os
import re
from typing import NamedTuple

from mcp_audit.errors import AuditError
from mcp_audit.index.filters import Filter
from mcp_audit.index.membership import find_session, members_of
from mcp_audit.index.sessions import lines_of
from mcp_audit.index.view import View
from mcp_audit.log import signing
from mcp_audit.log.export import export_session
from mcp_audit.log.sealed import signing_key
from mcp_audit.reports.contents import contents_of
from mcp_audit.reports.rendering import Evidence, ReportFormat, render
from mcp_audit.settings import Settings
from mcp_audit.story.narrative import narrative_of
from mcp_audit.system.files import write_atomic

_FORMATS: dict[str, ReportFormat] = {".html": "html", ".htm": "html", ".md": "md", ".markdown": "md"}


class WrittenReport(NamedTuple):
    session_id: str
    headline: str
    path: str
    receipt: str
    public_key: str
    key_id: str
    events: int
    log_verified: bool
    receipt_has_secrets: bool


def format_for(out: str, replace: bool) -> ReportFormat:
    """Checks that a report may be written to `out`."""
    form = _FORMATS.get(os.path.splitext(out)[1].lower())
    if os.path.isdir(out):
        raise AuditError(f"{out} is a folder; give --out a file name, such as report.html")
    if form is None:
        raise AuditError(f"cannot tell a format from the name {out}; end it in .html or .md")
    if os.path.lexists(out) and not replace:
        raise AuditError(f"{out} exists; choose another --out, or pass --force to replace it")
    return form


def write_report(
    view: View, settings: Settings, prefix: str, out: str, form: ReportFormat, key: str | None
) -> WrittenReport:
    """A log that does not verify is reported on too. The report and the receipt both say so."""
    session = find_session(view, prefix)
    contents = contents_of(view, session, settings)
    # The report prints commands with these names, so they hold nothing that a shell or Markdown would read.
    folder, name = os.path.split(out)
    stem = re.sub(r"[^\w.-]|^-", "_", name)
    receipt, key_file = (os.path.join(folder, stem + ending) for ending in (".receipt.jsonl", ".pub"))
    public_key = signing.load_public_key(signing_key(settings, key))
    pem = signing.public_pem(public_key)
    if os.path.lexists(key_file) and not _holds(key_file, pem):
        raise AuditError(f"{key_file} exists and is not this key; it was left alone. Choose another --out")
    lines = lines_of(view, Filter(members=members_of([session])))
    sealed = export_session(settings, session.id, receipt, key, force=True, lines=lines)
    with open(sealed.path, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    key_id = signing.key_id(public_key)
    evidence = Evidence(
        f"{stem}.receipt.jsonl", digest, sealed.events, f"{stem}.pub", key_id, sealed.log_verified
    )
    write_atomic(key_file, pem)
    write_atomic(out, render(contents, evidence, form).encode())
    return WrittenReport(
        session.id,
        narrative_of(contents.story)["headline"],
        out,
        sealed.path,
        key_file,
        key_id,
        sealed.events,
        sealed.log_verified,
        contents.has_unmasked_secrets,
    )


def _holds(path: str, content: bytes) -> bool:
    with open(path, "rb") as file:
        return file.read(len(content) + 1) == content
