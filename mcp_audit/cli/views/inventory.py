"""The table of `inventory`."""

import sys

from rich.table import Column, Table
from rich.text import Text

from mcp_audit.cli.views import cells
from mcp_audit.index.inventory import InventoryRow
from mcp_audit.text import some_of, visible

_TEXT_COLUMNS = ("KIND", "NAME", "VERSION", "PACKAGE", "FIRST SEEN", "LAST SEEN")
_MOST_MACHINES = 3


def print_inventory(rows: list[InventoryRow], name: str, is_team: bool) -> None:
    if not rows:
        named = f"Nothing named {name!r} was seen. `mcp-audit inventory` lists all that was."
        print(visible(named) if name else "No server, skill, plugin or agent was seen yet.", file=sys.stderr)
        return
    table = Table(
        *(Column(title, overflow="fold") for title in _TEXT_COLUMNS),
        *(Column(title, justify="right", no_wrap=True) for title in ("CALLS", "SESSIONS")),
        *([Column("MACHINES", overflow="fold")] if is_team else []),
        box=None,
        pad_edge=False,
    )
    for row in rows:
        mark = (" (unpinned)" if row["unpinned"] else "", "yellow")
        table.add_row(
            row["kind"],
            Text(visible(row["name"]), "bold"),
            Text(visible(row["version"])) if row["version"] else Text("unknown", "dim"),
            Text.assemble(visible(row["package"] or row["launcher"] or "-"), mark),
            cells.local_time(row["first_seen"])[:16],
            cells.local_time(row["last_seen"])[:16],
            f"{row['calls']:,}",
            f"{row['sessions']:,}",
            *([Text(visible(some_of(row["machines"], _MOST_MACHINES)))] if is_team else []),
        )
    cells.console().print(table)
    if any(row["unpinned"] for row in rows):
        print("\nunpinned: the launcher takes whatever is newest. Put a version in the server's command.")


def write_inventory_csv(rows: list[InventoryRow]) -> None:
    cells.write_csv([list(InventoryRow.__annotations__), *(list(row.values()) for row in rows)])
