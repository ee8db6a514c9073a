"""The server's findings that come with time, not with a line: a machine's daily check, silence, unsigned lines."""

import msgspec
from sqlalchemy import Connection, select

from mcp_audit.index.filters import format_moment, now
from mcp_audit.shipper.log_check import LogCheck
from mcp_audit.team.db import notes, own_findings, signatures
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.own_findings import FAILED_CHECK, SILENT, UNSIGNED, OwnFinding
from mcp_audit.team.db.tables import log_checks, machines, tokens, upsert
from mcp_audit.team.db.tokens import AGENT

# A writer signs within 3 seconds. The rest is time for the checkpoint to be shipped.
SIGNING_GRACE = 60.0

_SAVE_CHECK = upsert(log_checks, ["report", "received_at"])


def note_check(database: Database, machine: str, check: LogCheck) -> None:
    """Store what a machine says of its own log. A check that passes closes nothing, since the machine may lie."""
    found = []
    if check.failure:
        why = f"The machine verified its log, and that failed: {check.summary()}."
        found.append(OwnFinding(machine, FAILED_CHECK, "", check.failure, why))
    with database.writing(f"machine {machine}") as connection:
        row = {"machine": machine, "report": msgspec.json.encode(check).decode(), "received_at": now()}
        connection.execute(_SAVE_CHECK, row)
        if not check.has_key:  # no signature will come, so there is no point in waiting for one
            found += [one for one in signatures.unsigned_logs(connection, now()) if one.machine == machine]
        news = [one for one in found if own_findings.add(connection, one, now())]
    for one in news:
        own_findings.alert(one)


def checks_by_machine(connection: Connection) -> dict[str, dict[str, object]]:
    return {
        row.machine: msgspec.json.decode(row.report) | {"received_at": format_moment(row.received_at)}
        for row in connection.execute(select(log_checks))
    }


def find_overdue(database: Database, silence: float) -> None:
    """Raise the findings that time alone brings. `silence` is in seconds, and 0 for never."""
    with database.reading() as connection:
        known = own_findings.keys_of(connection, SILENT, UNSIGNED)
        open_silences = own_findings.keys_of(connection, SILENT, only_open=True)
        silences = _silences(connection)
        overdue = signatures.unsigned_logs(connection, now() - int(SIGNING_GRACE * 1e6))
    overdue += [one for one, since in silences.items() if silence and since < now() - silence * 1e6]
    for one in overdue:
        if one.key not in known:
            own_findings.report(database, one)
    if ended := open_silences - {one.key for one in silences}:
        with database.writing("silence") as connection:
            own_findings.resolve(connection, ended, "The machine sent again, or is no longer expected to.")


def _silences(connection: Connection) -> dict[OwnFinding, int]:
    """The finding that each machine's present silence would become, and when that began.

    A machine whose token is revoked cannot send, and one that was retired or has left is not expected to.
    """
    admitted = select(tokens.c.name).where(tokens.c.role == AGENT, tokens.c.revoked_at == 0)
    heard = select(machines.c.name, machines.c.last_at).where(machines.c.name.in_(admitted))
    gone, silences = {*notes.retired(connection), *notes.departed(connection)}, {}
    for name, at in connection.execute(heard):
        if name not in gone:
            why = f"The machine has sent nothing since {format_moment(at)[:19]}Z."
            silences[OwnFinding(name, SILENT, "", str(at), why)] = at
    return silences
