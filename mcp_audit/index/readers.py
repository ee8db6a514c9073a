"""Running a query on this machine's index or on a team server's, so that a command need not know which.

A query is a function of a `View` that returns plain data. A team server is sent its arguments under the names
in `query_names`, and runs the same function; `team.routes.queries` lists those that it offers.
"""

import inspect
from collections.abc import Callable
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    ParamSpec,
    Protocol,
    TypeVar,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

import msgspec

from mcp_audit import diagnostics
from mcp_audit.errors import AuditError
from mcp_audit.index.query_names import QUERY_NAMES
from mcp_audit.index.view import View

if TYPE_CHECKING:
    from mcp_audit.index.local import LocalIndex
    from mcp_audit.teamclient import TeamServer

P = ParamSpec("P")
T = TypeVar("T")

ROUTE = "/v1/queries/"
WHOLE_RECORD_SECONDS = 6 * 3600.0  # for work that reads or rewrites all that the server holds
_QUERY_SECONDS = 120.0  # for one query, such as a search of many machines' text


class Reader(Protocol):
    @property
    def is_team(self) -> bool: ...

    def run(self, query: Callable[Concatenate[View, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...

    def is_copy_whole(self, machine: str) -> bool | None:
        """Whether a team server has followed all of a machine's lines in an unbroken chain; None if there is none."""


class LocalReader:
    is_team = False

    def __init__(self, index: "LocalIndex") -> None:
        self._index = index

    def run(self, query: Callable[Concatenate[View, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._index.ask(lambda view: query(view, *args, **kwargs))

    def is_copy_whole(self, machine: str) -> None:
        return None


class TeamReader:
    is_team = True

    def __init__(self, server: "TeamServer") -> None:
        self._server = server
        self._has_warned = False

    def run(self, query: Callable[Concatenate[View, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        given = inspect.signature(query).bind(None, *args, **kwargs).arguments
        sent = {name: to_plain(given[own]) for name, own in parameters_of(query).items() if own in given}
        reply = self.call(ROUTE + QUERY_NAMES[query.__name__].route, sent)
        if "result" not in reply:
            raise AuditError("the reply is not a team server's; check `team.server`")
        if reply.get("unindexed") and not self._has_warned:
            self._has_warned = True
            behind = f"{reply['unindexed']:,} events"
            diagnostics.say("warning", f"the team server has yet to index {behind}, which are left out")
        return cast(T, from_plain(reply["result"], hints_of(query)["return"]))

    def is_copy_whole(self, machine: str) -> bool:
        return any(
            one["name"] == machine and one["is_whole"] for one in self.call("/api/machines")["machines"]
        )

    def call(
        self, path: str, body: dict[str, Any] | None = None, patience: float = _QUERY_SECONDS
    ) -> dict[str, Any]:
        """POST a body, or GET."""
        status, reply = self._server.call("GET" if body is None else "POST", path, body, patience)
        if status == 200:
            return reply
        if status in (401, 403):
            raise AuditError(f"{reply.get('error') or 'refused'}; run `mcp-audit join` with an admin token")
        if status in (404, 405) and "error" not in reply:
            raise AuditError("the team server is too old for --team; upgrade it")
        raise AuditError(str(reply.get("error") or f"the team server answered HTTP {status}"))


def parameters_of(query: Callable[..., Any]) -> dict[str, str]:
    """A query's parameters, by the names that they have on the wire."""
    _, *own = inspect.signature(query).parameters
    return dict(zip(QUERY_NAMES[query.__name__].arguments, own, strict=True))


def hints_of(annotated: Any) -> dict[str, Any]:
    # A search for a secret needs this machine's key, so it is never sent.
    return get_type_hints(annotated, localns={"SecretSearch": type(None)})


def to_plain(value: Any) -> Any:
    """A named tuple becomes an object without its defaults, so that releases with other fields can read it."""
    if isinstance(value, list):
        return list(map(to_plain, value))
    if not hasattr(value, "_field_defaults"):
        return value
    usual = value._field_defaults
    return {
        name: to_plain(field)
        for name, field in value._asdict().items()
        if name not in usual or field != usual[name]
    }


def from_plain(value: Any, hint: Any, is_checked: bool = False) -> Any:
    """The inverse of `to_plain`. With `is_checked`, a value of another type raises ValueError or TypeError."""
    record = next((one for one in (hint, *get_args(hint)) if hasattr(one, "_field_defaults")), None)
    if record and get_origin(hint) is list:
        return [from_plain(one, record, is_checked) for one in value]
    if record and isinstance(value, dict):
        hints = hints_of(record)
        return record(
            **{name: from_plain(one, hints.get(name, Any), is_checked) for name, one in value.items()}
        )
    return msgspec.convert(value, hint) if is_checked else value
