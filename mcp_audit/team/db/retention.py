"""Deleting lines that are past the retention time. Several replicas may do it at once."""

from itertools import takewhile

from sqlalchemy import and_, delete, func, select, update

from mcp_audit.index.finding_rows import forget_findings
from mcp_audit.index.ingest import forget
from mcp_audit.index.sql import Sql
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.own_findings import SEVERITIES
from mcp_audit.team.db.store import TeamStore
from mcp_audit.team.db.tables import approvals, backlog, chains, definitions, lines

_SLICE = 2000  # lines deleted in one transaction, during which their machines' ingest waits


def prune_some(database: Database, before: int) -> int:
    """Delete a slice of the lines received before a time, and return how many; 0 means that all is done.

    Age goes by our clock, since a machine could otherwise have its events forgotten by backdating them. Chain
    heads and the server's own findings stay.
    """
    oldest = select(lines.c.ref, lines.c.machine, lines.c.received_at).order_by(lines.c.ref).limit(_SLICE)
    with database.reading() as connection:
        old = list(takewhile(lambda row: row.received_at < before, connection.execute(oldest).all()))
    if not old:
        with database.writing("retention") as connection:
            connection.execute(delete(approvals).where(approvals.c.decided_at.between(1, before)))
        return 0
    last, names = old[-1].ref, {row.machine for row in old}
    doomed = and_(lines.c.ref <= last, lines.c.machine.in_(names))
    subjects = [f"{subject} {name}" for name in names for subject in ("machine", "index")]
    with database.writing("retention", *subjects) as connection:
        # The lines of an unindexed batch share one time of arrival, so all of them are about to be deleted.
        connection.execute(delete(backlog).where(backlog.c.ref <= last, backlog.c.machine.in_(names)))
        reached = select(lines.c.chain, func.max(lines.c.n)).where(doomed).group_by(lines.c.chain)
        for key, n in connection.execute(reached).all():
            connection.execute(update(chains).where(chains.c.id == key, chains.c.pruned < n).values(pruned=n))
        store, gone = TeamStore(connection), Sql("ref <= ? AND machine IN ?", last, names)
        forget(store, gone)
        forget_findings(store, Sql("? AND NOT (place = '' AND rule IN ?)", gone, SEVERITIES.keys()), gone)
        stale = and_(definitions.c.machine.in_(names), definitions.c.received_at < before)
        connection.execute(delete(definitions).where(stale))
        return connection.execute(delete(lines).where(doomed)).rowcount
