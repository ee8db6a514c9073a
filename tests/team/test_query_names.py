"""`--team` and the server may be of different releases, so what a release has sent over the wire never changes."""

from mcp_audit.index.filters import Filter, Members
from mcp_audit.index.findings import FindingFilter
from mcp_audit.index.listing import Page
from mcp_audit.index.readers import parameters_of
from mcp_audit.team.routes.queries import QUERIES

RELEASED = {
    "page": "wanted limit after oldest_first patience",
    "touched": "wanted after_ref through_ref",
    "with_members": "wanted",
    "with_arguments": "rows",
    "around": "prefix wanted count",
    "one_call": "prefix machines",
    "session_rows": "wanted most",
    "machine_names": "",
    "why_nothing": "wanted otherwise",
    "list_findings": "wanted limit",
    "finding_detail": "id_start machine",
    "findings_named": "id_start machines",
    "stats": "wanted latest by_machine",
    "story_named": "prefix machines",
    "report": "prefix machines secret_keys patterns",
    "lines_at": "refs",
    "inventory": "name machines",
    "newest_ref": "",
}
RELEASED_FIELDS = {
    Filter: """since until machine server tool client method session outcome flagged errors slower_than text secret
        everything counted through_ref members""",
    Members: "origins refs",
    FindingFilter: "status machine server tool rule min_severity since until",
    Page: "rows next",
}


def test_every_released_query_keeps_its_name_and_its_arguments():
    for route, arguments in RELEASED.items():
        assert list(parameters_of(QUERIES[route]))[: len(arguments.split())] == arguments.split(), route


def test_the_records_that_queries_take_keep_their_fields():
    for record, fields in RELEASED_FIELDS.items():
        assert set(fields.split()) <= set(record._fields), record
