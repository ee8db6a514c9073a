"""The list of calls, and following it."""

import sys
import time
from collections.abc import Callable, Iterator

from rich.cells import cell_len
from rich.text import Text

from mcp_audit.cli.views import cells
from mcp_audit.index import listing
from mcp_audit.index.detail import with_arguments
from mcp_audit.index.filters import Filter
from mcp_audit.index.listing import Row
from mcp_audit.index.queries import why_nothing
from mcp_audit.index.readers import Reader
from mcp_audit.index.sessions import around
from mcp_audit.text import visible
from mcp_audit.wire import exact

CSV_FIELDS = (
    *("timestamp", "event_id", "session_id", "source", "client_id", "server_name", "method", "tool_name"),
    *("outcome", "duration_ms", "bytes", "policy_flags", "severity", "error", "preview", "content"),
)
_TITLES = ("TIME", "ID", "SERVER", "CALL", "OUTCOME", "DURATION", "DETAIL")
_MACHINE_COLUMN = 2
_WIDEST = 28
_PAGE = 2000
_ARGUMENTS_AT_ONCE = 200  # rows; their arguments may be large
_POLL, _TEAM_POLL = 0.2, 1.0
_GRACE = 2.0  # a followed call that is unanswered for this long is printed, and again when it ends


def print_around(reader: Reader, prefix: str, wanted: Filter, count: int, form: str) -> None:
    rows, event_id = reader.run(around, prefix, wanted, count)
    _writer(reader, form, _Table(reader.is_team, follow=False, marked=event_id))(rows)


def _writer(reader: Reader, form: str, table: "_Table") -> Callable[[list[Row]], None]:
    fields = (*CSV_FIELDS, "machine") if reader.is_team else CSV_FIELDS
    if form == "csv":
        cells.write_csv([fields])

    def write(rows: list[Row]) -> None:
        if form == "json":
            for start in range(0, len(rows), _ARGUMENTS_AT_ONCE):
                for row in reader.run(with_arguments, rows[start : start + _ARGUMENTS_AT_ONCE]):
                    print(exact.dumps_ascii(row))
        elif form == "csv":
            cells.write_csv([row.get(name) for name in fields] for row in rows)
        else:
            table.write(rows)
        sys.stdout.flush()

    return write


def print_calls(reader: Reader, wanted: Filter, limit: int, form: str, follow: bool) -> None:
    seen = reader.run(listing.newest_ref)
    write = _writer(reader, form, _Table(reader.is_team, follow))
    # Lines that arrive meanwhile are left to `_arrivals`, so that no call is printed twice.
    bounded = wanted._replace(through_ref=seen) if follow else wanted
    found = False
    for rows in _pages(reader, reader.run(listing.with_members, bounded), limit):
        found = found or bool(rows)
        write(rows)
    if follow:
        for rows in _arrivals(reader, wanted, seen):
            write(rows)
    elif not found:
        print(reader.run(why_nothing, wanted), file=sys.stderr)


def _pages(reader: Reader, wanted: Filter, limit: int) -> Iterator[list[Row]]:
    if limit:
        rows, more = reader.run(listing.page, wanted, limit)
        yield rows[::-1]
        if more:
            print(f"These are the latest {limit:,}; -n 0 prints all.", file=sys.stderr)
        return
    after = None
    while True:
        rows, after = reader.run(listing.page, wanted, _PAGE, after, oldest_first=True)
        yield rows
        if after is None:
            return


def _arrivals(reader: Reader, wanted: Filter, seen: int) -> Iterator[list[Row]]:
    held: dict[str, tuple[float, Row]] = {}
    while True:
        time.sleep(_TEAM_POLL if reader.is_team else _POLL)
        ready = []
        newest = reader.run(listing.newest_ref)
        if newest > seen or (newest < seen and not reader.is_team):
            for row in reader.run(listing.touched, wanted, seen, newest):
                due, _ = held.pop(row["event_id"], (time.monotonic() + _GRACE, row))
                if row["outcome"] == "unknown":
                    held[row["event_id"]] = (due, row)
                else:
                    ready.append(row)
            seen = newest
        overdue = [key for key, (due, _) in held.items() if due <= time.monotonic()]
        yield [held.pop(key)[1] for key in overdue] + ready


class _Table:
    """A table that is printed row by row, so its columns can widen but never narrow."""

    def __init__(self, with_machine: bool, follow: bool, marked: str = "") -> None:
        self._console = cells.console()
        self._marked = marked  # the id of a call to point at
        self._widths = [19, 8, 12, 16, 10, 8] if follow else list(map(len, _TITLES[:-1]))
        self._titles = list(_TITLES)
        self._with_machine = with_machine
        if with_machine:
            self._titles.insert(_MACHINE_COLUMN, "MACHINE")
            self._widths.insert(_MACHINE_COLUMN, 12 if follow else len("MACHINE"))
        self._has_heading = False

    def write(self, rows: list[Row]) -> None:
        lines = [_cells(row, row["event_id"] == self._marked) for row in rows]
        for line, row in zip(lines, rows, strict=True):
            if self._with_machine:
                line.insert(_MACHINE_COLUMN, (visible(row["machine"]), ""))
            self._widths = [
                max(width, min(cell_len(text), _WIDEST))
                for width, (text, _) in zip(self._widths, line, strict=False)
            ]
        if lines and not self._has_heading:
            self._has_heading = True
            lines.insert(0, [(title, "bold") for title in self._titles])
        for line in lines:
            parts = []
            for column, (text, style) in enumerate(line):
                space = " " * (self._widths[column] - cell_len(text)) if column < len(self._widths) else ""
                is_figure = column == self._titles.index("DURATION")
                parts.append(((space + text if is_figure else text + space) + "  ", style))
            if self._console.is_terminal:
                shown = Text.assemble(*parts)
                shown.rstrip()
                # Only the detail is cut: in a narrow window a row wraps rather than lose its flags.
                essential = sum(cell_len(text) for text, _ in parts[:-1])
                shown.truncate(max(self._console.width, essential - 1), overflow="ellipsis")
                self._console.print(shown, soft_wrap=True)
            else:
                print("".join(text for text, _ in parts).rstrip())


def _name_of(row: Row) -> str:
    if row["kind"] in ("review", "accept"):  # it names a tool, but is no call to it
        return f"{row['kind']} {row['tool_name'] or ''}".strip()
    return str(row["tool_name"] or row["method"] or row["kind"])


def _cells(row: Row, is_marked: bool) -> list[tuple[str, str]]:
    flags = " ".join(row["policy_flags"]) or (row["flagged"] and row["severity"])
    summary = row.get("summary")
    shown = [
        (cells.local_time(row["timestamp"]), "dim"),
        (f"{row['event_id'][:8]} <", "bold reverse cyan") if is_marked else (row["event_id"][:8], "cyan"),
        (row["server_name"] or "-", ""),
        (_name_of(row), "bold"),
        (row["outcome"] or "-", cells.STYLES.get(row["outcome"], "dim")),
        (cells.duration(row["duration_ms"]), ""),
    ]
    if flags:
        shown.append((f"[{flags}, dismissed]", "dim") if row.get("dismissed") else (f"[{flags}]", "bold red"))
    if row.get("content"):
        shown.append((f"[{row['content']}]", "yellow"))
    if summary:
        shown.append((summary, ""))
    shown.append((row["error"] or ("" if summary else row["preview"]), "dim"))
    return [(visible(text), style) for text, style in shown]
