"""Putting a call's flows on its line: `data_from`, and a finding for each piece of data and destination."""

from collections.abc import Sequence

from mcp_audit.detection.triage import Triage
from mcp_audit.flows.judging import Flow, Trace
from mcp_audit.flows.memory import SessionMemory
from mcp_audit.log.event import DataSource, Event, LoggedFinding
from mcp_audit.log.findings import About
from mcp_audit.log.ids import new_id
from mcp_audit.text import some_of
from mcp_audit_detectors.finding import Finding

_SAME_CALL_NS = 600 * 1_000_000_000  # a hook reports a call before the user has approved it
_MOST_RESULTS, _MOST_SECRETS, _MOST_NAMES = 8, 50, 3

_WHY_LEAK = (
    "Nothing suggests that the secret belongs there: neither its source, its vendor nor a host named beside it."
    " If it does, say so under `detectors.credentials` in the config."
)
_WHY_ORDER = (
    "The agent did what a tool's result told it to. Anyone who can write that text can steer the agent."
)
_WHAT_IT_DID = {
    "command": "a command acted on",
    "delete": "a call to delete",
    "write": "a call to change",
    "read": "a call to read",
    "key": "a call to read",
    "installer": "a command ran code from",
}


def report_flows(
    event: Event, flows: Sequence[Flow], triage: Triage, memory: SessionMemory, time_ns: int, digest: str
) -> None:
    """`digest` stands for the call's arguments. Of the processes that see one flow, only the first reports it."""
    for flow in flows:
        about = _about(flow)
        finding = _finding(flow, triage.alarms.redactor.name(event.get("tool_name") or ""))
        rules = ["data_flow"] if flow.heard else ["data_flow", "credential_reuse"]
        if any(triage.is_silenced(finding._replace(rule=rule)) for rule in rules):
            continue
        call_id, since = event.get("request_event_id") or event["event_id"], time_ns - _SAME_CALL_NS
        # A deferred call is judged more than once, and a hook and a tap may both see one call.
        claims = [
            (f"{call_id} {about.key} {about.destination} {flow.severity}", new_id()),
            (f"{digest} {about.key}", event.get("source", "")),
        ]
        if all(
            store.claim_alarm(memory.marks.fingerprint(key), claimant, time_ns, since)
            for key, claimant in claims
            for store in memory.stores()
        ):
            alarm = None if flow.severity == "low" else ""
            triage.alarms.report(event, finding, "data_flow", alarm, fields=_fields(flow), about=about)


def _finding(flow: Flow, tool: str) -> Finding:
    """With no excerpt, the alarm says that the data went to the destination."""
    excerpt = (
        f"{_WHAT_IT_DID[flow.use]} {flow.destination}" if flow.use in _WHAT_IT_DID and not flow.data else ""
    )
    return Finding(
        "data_flow", flow.severity, tool, flow.path, excerpt, _WHY_ORDER if flow.heard else _WHY_LEAK
    )


def _about(flow: Flow) -> About:
    order = (flow.heard.words, flow.heard.note.shown) if flow.heard else ("", "")
    if not flow.data:
        return About(f"order {order[0]}", "", "", flow.destination, *order)
    origin = flow.data[0].note.shown
    secrets = [trace.secret for trace in flow.data if trace.secret]
    if not secrets:
        return About(f"text {origin}", "text", origin, flow.destination, *order)
    key = " ".join(sorted(one.fingerprint for one in secrets))
    names = list(dict.fromkeys(one.name for one in secrets))
    return About(key, some_of(names, _MOST_NAMES), origin, flow.destination, *order)


def _fields(flow: Flow) -> LoggedFinding:
    cause = flow.heard.note if flow.heard else flow.data[0].note
    fields: LoggedFinding = {
        "source_event_id": cause.event_id,
        "source_server": cause.server,
        "source_tool": cause.tool,
    }
    if flow.heard and flow.data:
        event_ids = dict.fromkeys(trace.note.event_id for trace in flow.data)
        fields["private_event_ids"] = list(event_ids)[:_MOST_RESULTS]
    if len(flow.data) == 1 and flow.data[0].secret:
        fields["fingerprint"] = flow.data[0].secret.fingerprint
    return fields


def data_sources(traces: Sequence[Trace]) -> list[DataSource]:
    """One entry for each secret and destination, and one for each other result, from the first of its traces."""
    sources: dict[tuple[str, ...], DataSource] = {}
    results: set[str] = set()
    for kind, path, note, destination, secret in traces:
        is_new = (
            len(sources) < _MOST_SECRETS
            if secret
            else note.event_id not in results and len(results) < _MOST_RESULTS
        )
        if not is_new:
            continue
        results.add(note.event_id)
        source: DataSource = {
            "event_id": note.event_id,
            "server": note.server,
            "tool": note.tool,
            "path": path.removeprefix("params."),
            "kind": kind,
        }
        if note.place.kind != "server":
            source["origin"] = note.shown
        if secret:
            source["name"], source["fingerprint"] = secret.name, secret.fingerprint
        if destination and (secret or note.files):
            source["destination"] = destination
        sources.setdefault((secret.fingerprint, destination) if secret else (note.event_id,), source)
    return list(sources.values())
