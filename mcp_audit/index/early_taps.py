"""Taps that were running when their machine joined its team. A tap reads its config only at the start."""

from mcp_audit.index.filters import now
from mcp_audit.index.tables import HOUR
from mcp_audit.index.view import View
from mcp_audit.log.event import decode
from mcp_audit.log.sources import TAPS

KINDS = ("team", "start", "end")  # no other line matters

# A tap that died with its machine has no `end` line, so one that began this long ago is taken for dead.
_LONGEST_RUN = 14 * 24 * HOUR

_OF_KIND = "series IN (SELECT id FROM series WHERE machine = ? AND kind = ?)"


def taps_without_team_policy(view: View, machine: str = "") -> list[str]:
    """The names of their servers."""
    since, joined_at = now() - _LONGEST_RUN, _joined_at(view, machine)
    if joined_at < since:
        return []
    return view.store.column(
        f"""SELECT DISTINCT server FROM entries JOIN series ON series.id = entries.series
        WHERE {_OF_KIND} AND source IN ? AND at BETWEEN ? AND ?
          AND session NOT IN (SELECT session FROM entries WHERE {_OF_KIND} AND at > ?)
        ORDER BY server""",
        *(machine, "start", TAPS, since, joined_at, machine, "end", since),
    )


def _joined_at(view: View, machine: str) -> int:
    """0 if it has not joined. Joining again, to replace a token, does not count."""
    times = dict(view.store.rows(f"SELECT ref, at FROM entries WHERE {_OF_KIND}", machine, "team"))
    joined_at = 0
    for ref, line in sorted(view.lines.read(times)):
        state = (decode(line) or {}).get("state")
        if state == "left":
            joined_at = 0
        elif state == "joined":
            joined_at = joined_at or times[ref]
    return joined_at
