"""Whether the team's policy reaches every tap of a machine that has joined."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from mcp_audit.doctor import Check
from mcp_audit.index import early_taps, tables
from mcp_audit.index.envelope import read_envelope
from mcp_audit.index.ingest import ingest
from mcp_audit.index.sqlite import SqliteStore
from mcp_audit.index.view import View
from mcp_audit.log.reading import read_blocks
from mcp_audit.settings import Settings

_MATTERS = re.compile(f'"kind":"(?:{"|".join(early_taps.KINDS)})"'.encode())


class _Lines(dict[int, bytes]):
    def read(
        self, refs: Iterable[int], wanted: Callable[[bytes], object] | None = None
    ) -> Iterator[tuple[int, bytes]]:
        return ((ref, self[ref]) for ref in refs)


def team_checks(settings: Settings) -> Iterator[Check]:
    """`doctor` writes nothing, so it puts the few lines that matter into an index in memory."""
    if not settings.team_policy_path:
        return
    blocks = (block for block, _ in read_blocks(settings.log_path) if _MATTERS.search(block))
    lines = _Lines(
        enumerate((line for block in blocks for line in block.split(b"\n") if _MATTERS.search(line)), 1)
    )
    with closing(SqliteStore(":memory:")) as store:
        store.create(*tables.ALL)
        ingest(store, "", [(ref, len(line), read_envelope(line)) for ref, line in lines.items()])
        servers = early_taps.taps_without_team_policy(View(store, lines))
    if servers:
        message = f"taps from before `join` have not ended, and lack the team's policy: {', '.join(servers)}"
        yield Check("team", "note", message, "restart the MCP clients that run them")
