"""Writing a report on a session, with its receipt and the public key beside it."""

import hashlib
import io
import os
import re
from tempfile import TemporaryDirectory
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

from mcp_audit.errors import AuditError
from mcp_audit.index.queries import lines_at
from mcp_audit.index.readers import Reader
from mcp_audit.index.sql import chunks
from mcp_audit.log import signing
from mcp_audit.log.export import export_session
from mcp_audit.log.sealed import signing_key
from mcp_audit.reports.contents import report_on
from mcp_audit.reports.rendering import Evidence, ReportFormat, render
from mcp_audit.settings import Settings
from mcp_audit.story.narrative import narrative_of
from mcp_audit.system.files import write_atomic

_LINES_AT_ONCE = 200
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
    machine: str  # on a team server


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
    reader: Reader,
    settings: Settings,
    prefix: str,
    machines: tuple[str, ...],
    out: str,
    form: ReportFormat,
    key: str | None,
) -> WrittenReport:
    """A log that does not verify is reported on too. The report and the receipt both say so."""
    contents, refs = reader.run(report_on, prefix, machines, settings.redact_keys, settings.redact_patterns)
    session_id, machine = contents.story["id"], contents.story["machine"]
    # The report prints commands with these names, so they hold nothing that a shell or Markdown would read.
    folder, name = os.path.split(out)
    stem = re.sub(r"[^\w.-]|^-", "_", name)
    receipt, key_file = (os.path.join(folder, stem + ending) for ending in (".receipt.jsonl", ".pub"))
    public_key = signing.load_public_key(signing_key(settings, key))
    pem = signing.public_pem(public_key)
    if os.path.lexists(key_file) and not _holds(key_file, pem):
        raise AuditError(f"{key_file} exists and is not this key; it was left alone. Choose another --out")
    lines = (
        line.encode("latin-1")
        for some in chunks(refs, _LINES_AT_ONCE)
        for line in reader.run(lines_at, list(some))
    )
    is_whole = reader.is_copy_whole(machine)
    sealed = export_session(settings, session_id, receipt, key, force=True, lines=lines, is_whole=is_whole)
    with open(sealed.path, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    key_id = signing.key_id(public_key)
    evidence = Evidence(
        f"{stem}.receipt.jsonl", digest, sealed.events, f"{stem}.pub", key_id, sealed.log_verified
    )
    write_atomic(key_file, pem)
    write_atomic(out, render(contents, evidence, form).encode())
    return WrittenReport(
        session_id,
        narrative_of(contents.story)["headline"],
        out,
        sealed.path,
        key_file,
        key_id,
        sealed.events,
        sealed.log_verified,
        contents.has_unmasked_secrets,
        machine,
    )


def zipped_report(reader: Reader, settings: Settings, prefix: str, machines: tuple[str, ...] = ()) -> bytes:
    """A session's report as a page, with its receipt and the public key, in one archive."""
    archive = io.BytesIO()
    with TemporaryDirectory() as folder, ZipFile(archive, "w", ZIP_DEFLATED) as zipped:
        done = write_report(
            reader, settings, prefix, machines, os.path.join(folder, "report.html"), "html", None
        )
        for path in done.path, done.receipt, done.public_key:
            zipped.write(path, os.path.basename(path))
    return archive.getvalue()


def _holds(path: str, content: bytes) -> bool:
    with open(path, "rb") as file:
        return file.read(len(content) + 1) == content
