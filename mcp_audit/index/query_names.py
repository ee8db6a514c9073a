"""What each query and its arguments are called between `--team` and a team server, which may be of another release.

A query's function and parameters can be renamed freely: change only its key here. A name that was released stays, and
a new parameter goes last and has a default. Only a query whose answer earlier releases could not read gets a new
name, so that they are told of the mismatch.
"""

from typing import NamedTuple


class QueryName(NamedTuple):
    route: str
    arguments: tuple[str, ...]  # in the order of the function's parameters after the view


def _named(route: str, *arguments: str) -> QueryName:
    return QueryName(route, arguments)


# By the name of the function.
QUERY_NAMES = {
    "page": _named("page", "wanted", "limit", "after", "oldest_first", "patience"),
    "touched": _named("touched", "wanted", "after_ref", "through_ref"),
    "newest_ref": _named("newest_ref"),
    "with_members": _named("with_members", "wanted"),
    "with_arguments": _named("with_arguments", "rows"),
    "around": _named("around", "prefix", "wanted", "count"),
    "detail": _named("one_call", "prefix", "machines"),
    "session_rows": _named("session_rows", "wanted", "most"),
    "machine_names": _named("machine_names"),
    "why_nothing": _named("why_nothing", "wanted", "otherwise"),
    "lines_at": _named("lines_at", "refs"),
    "list_findings": _named("list_findings", "wanted", "limit"),
    "finding_detail": _named("finding_detail", "id_start", "machine"),
    "findings_named": _named("findings_named", "id_start", "machines"),
    "stats": _named("stats", "wanted", "latest", "by_machine"),
    "inventory": _named("inventory", "name", "machines"),
    "story_named": _named("story_named", "prefix", "machines", "diff_lines"),
    "report_on": _named("report", "prefix", "machines", "secret_keys", "patterns"),
}
