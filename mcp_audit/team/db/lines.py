"""The team's lines, by ref, for the queries that it shares with one machine's index."""

from collections.abc import Callable, Iterable, Iterator

from sqlalchemy import Connection, select

from mcp_audit.index.ingest import chunks
from mcp_audit.team.db.tables import lines

_AT_ONCE = 100  # a line may take megabytes


class StoredLines:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def read(
        self, refs: Iterable[int], wanted: Callable[[bytes], object] | None = None
    ) -> Iterator[tuple[int, bytes]]:
        for some in chunks(list(refs), _AT_ONCE):
            found = self._connection.execute(select(lines.c.ref, lines.c.body).where(lines.c.ref.in_(some)))
            yield from ((ref, body) for ref, body in found)
