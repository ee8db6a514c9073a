"""The `View` that every query reads: a connection to the index, and a source of log lines."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple, Protocol

from mcp_audit.errors import AuditError
from mcp_audit.index.sql import Sql, Store

NAME_THE_MACHINE = "name the machine, as with --machine"


class Lines(Protocol):
    def read(
        self, refs: Iterable[int], wanted: Callable[[bytes], object] | None = None
    ) -> Iterator[tuple[int, bytes]]:
        """The lines that still exist, in any order.

        `wanted` is a hint: a line, or a run of lines, for which it is false may be left out.
        """


class View(NamedTuple):
    store: Store
    lines: Lines
    # Whether the config silences a finding with this server, tool, rule and fingerprint; None if it has no such entry.
    is_silenced: Callable[[str, str, str, str], bool] | None = None
    # The refs of the lines that `lines` has left out so far, because they are not what was indexed.
    changed_refs: Collection[int] = ()
    # `Vocabulary.narrow`, which only a local index has.
    narrow: Callable[[list[str], Sql, float], Sql | None] | None = None


class NotFound(AuditError):
    """Nothing has that id or name."""


def check_one_machine(what: str, machines: Iterable[str]) -> None:
    """Machines choose their own ids, so an id that several have must not be taken to mean any one of them."""
    if len(names := sorted(set(machines))) > 1:
        raise AuditError(f"{what} is on {', '.join(names[:20])}; {NAME_THE_MACHINE}")
