"""Which fields of an event are content, and how a line is made so that its content can be detached. Pure.

The envelope says who did what and when, and how it ended. All else is content, so a new field is content until it is
listed here. List it only if it neither quotes content nor is an unkeyed digest of any.
"""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from mcp_audit.log import chain
from mcp_audit.log.event import SEVERITIES, decode_object
from mcp_audit.log.findings import digest
from mcp_audit.log.reading import NAMING_BYTES
from mcp_audit.wire import exact
from mcp_audit.wire.jsonrpc import TOOL_CALL, outcome_of


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These are envelope unless they are objects or lists, which a peer could fill with anything.
_PLAIN = _names(
    """timestamp event_id schema_version kind source session_id agent_session agent_process client_id server_name
    direction method tool_name error_code rpc_id request_event_id poll_event_id duration_ms outcome bytes offset
    batch_index synthetic http_method http_status unscanned size tool_use_id mcp_call cwd project mcp_server
    reply_event_id streamed truncated unreadable_events enforced host user version exit_code signal unanswered_count
    dropped since hook_runs key_id signature sink policy_version state count receipt_version events log_verified
    undated secrets_cut content prompt_id prompted_by subagent_id subagent_type parent_call_id model permission_mode
    headless started_by install_script start_cause agent_version cost_usd folder client_version server_version
    package launcher unpinned"""
)
_NESTED = frozenset({dict, list, tuple})
# Objects and lists whose keys are all our own. No key may be `salt` or `kept`, since content begins at those.
_STRUCTURED = _names(
    """policy_flags agent_name usage traffic missing previous segments through unshipped event_ids subject supersedes
    origin lines stubs"""
)
_ENVELOPE_OF_KIND = {
    "checkpoint": _names("reason"),
    "end": _names("reason"),
    "erase": _names("reason cause"),
    "gap": _names("reason cause"),
    "prune": _names("reason"),
    # If a torn line reaches its content, it has its salt too, so its digest confirms no guess.
    "torn": _names("sha256"),
    "verify_failed": _names("cause"),
}
# Fields that are content, with the members that are kept when it goes.
_KEPT_MEMBERS = {
    "findings": _names(
        """id rule severity tool path place held enforced dismissed changes source_event_id source_server source_tool
        private_event_ids"""
    ),
    "dismissed": _names("by at"),
    "changes": _names("kind name status"),
    "loaded": _names("kind name version pin_name"),
    "decision": _names("verdict rule policy_hash dry_run audit"),
    "data_from": _names("event_id server tool kind"),
    "approval": _names("id status risk rule expires_at url decided_at decided_by"),
    "review": _names("id status rule"),
    "pin": _names("kind was"),
    "withheld": _names("error size"),
    "unanswered": _names("event_id method tool_name"),
}
# The fields that stay, but have names or words that a peer or a person chose.
_MAY_QUOTE = _names(
    """agent_session client_id server_name method tool_name rpc_id tool_use_id cwd project mcp_server agent_name
    findings data_from unanswered reason cause prompt_id prompted_by subagent_id subagent_type parent_call_id model
    permission_mode started_by install_script start_cause agent_version folder loaded client_version server_version
    package"""
)
# The start of a finding's path says what sort of thing it is in. The rest has keys from the content.
_PATH_START = re.compile(
    r"(?:(?:result|arguments|list)(?:\.(?:tools|functions|prompts|resources|resourceTemplates)\[\d+\]|\.instructions)?)?"
)
# The evidence of a flow or a risky action is only its severity. Any other is a digest of content.
_SEVERITY_DIGESTS = tuple(map(digest, SEVERITIES))
_ABOUT_THE_PROXY = ("start", "end", "gap")
_MISSED_LEAST = ("rpc_id", "schema_version", "direction")

Fields = dict[str, Any]


def encode(event: Mapping[str, Any]) -> bytes:
    """An event as `chain.extend` takes it. Every writer uses this."""
    envelope, kept, content = split(event)
    if not content:
        # orjson over-allocates kilobytes even for a short line; copying the line frees them.
        return bytes(memoryview(exact.dumps(envelope)))
    # A file is known by its first bytes, which must stay the same when the content of its first line goes.
    start = exact.dumps(envelope)[:-1].ljust(NAMING_BYTES)
    if kept:
        start += b'\t,"kept":' + exact.dumps(kept)
    return b"".join((start, b"\t,", memoryview(exact.dumps(content))[1:]))


def split(event: Mapping[str, Any]) -> tuple[Fields, Fields, Fields]:
    """The envelope, the parts of the content that are kept when it goes, and the content."""
    envelope, kept, content = dict(event), {}, {}
    for name in [name for name, value in event.items() if name not in _PLAIN or type(value) in _NESTED]:
        if name in _STRUCTURED or name in _ENVELOPE_OF_KIND.get(str(event.get("kind")), ()):
            continue
        if name in _KEPT_MEMBERS and (part := _kept_part(name, event[name])):
            if part == event[name]:
                continue
            kept[name] = part
        value = envelope.pop(name)
        if name not in chain.FIELDS:
            content[name] = value
    return envelope, kept, content


def envelope_of(event: Mapping[str, Any]) -> Fields:
    """The fields that an event keeps when its content goes."""
    envelope, kept, _ = split(event)
    return envelope | kept


def holds_conversation(event: Mapping[str, Any]) -> bool:
    """Whether an event's content may have a prompt or an agent's words, which sinks get only if they ask for them.

    That includes all that the model proxy saw, but for the tool calls and results that it gives lines of their own.
    """
    if event.get("kind") == "opinion":
        return "method" not in event  # it is about a session, and may quote a prompt
    if event.get("source") == "model":
        return event.get("method") != TOOL_CALL and event.get("kind") not in _ABOUT_THE_PROXY
    return event.get("kind") in ("prompt", "answer")


def has_content(line: bytes) -> bool:
    return not chain.removal_of(line) and detach(line, "erased") != line


def fields_holding(line: bytes, holds: Callable[[bytes], bool]) -> frozenset[str] | None:
    """The envelope fields that hold a value, which is mostly none; None if the content does not hold it either.

    Our own ids, times and hashes are not looked at, since a short value may turn up in them by chance.
    """
    if not holds(line):
        return None
    event = decode_object(line)
    if event is None or not holds(exact.dumps(event)):  # it is torn, or has the value under a duplicate key
        return frozenset()
    envelope, kept, content = split(event)
    if event.get("kind") == "checkpoint":
        return None
    quoting = {
        name: value
        for name, value in (envelope | kept).items()
        if name in _MAY_QUOTE and type(value) is not int
    }
    names = frozenset(name for name, value in quoting.items() if holds(exact.dumps(value)))
    return names if names or holds(exact.dumps([*content.values()])) else None


def detach(line: bytes, why: chain.Removal, keep_size: bool = False, without: Collection[str] = ()) -> bytes:
    """A line of any format, without its newline and without its content. One that has none is returned as it is.

    A line of format 2 keeps a hash that can be checked. Any other becomes a stub, and so does one that must do
    `without` some fields of its envelope.
    With `keep_size`, spaces take the place of the content, so that no later line of the file moves.
    """
    if not without and (detached := chain.detached(line, why, keep_size)) is not None:
        return detached
    if not (without or keep_size) and (earlier := chain.removal_of(line)):
        return stub(line, earlier, keep_size)
    event = decode_object(line)
    if event is not None and not (without or split(event)[2]):
        return line
    return stub(line, why, keep_size, without)


def stub(line: bytes, why: chain.Removal, keep_size: bool, without: Collection[str] = ()) -> bytes:
    """What stands for a line whose hash, if it has one, covers what must go."""
    event = decode_object(line) or {}
    if "kind" not in event and ("result" in event or "error" in event):
        event["outcome"] = outcome_of(event)  # only its content says that a line of the Go tool is a reply
    fields = {name: value for name, value in envelope_of(event).items() if name not in {"content", *without}}
    link = chain.link_of(line)
    ending = b"," + exact.dumps(link._asdict())[1:] if link else b"}"
    ending += b"\r" * line.endswith(b"\r")
    room = len(line) - len(ending)
    while True:
        start = exact.dumps(fields or {"kind": "unreadable"})[:-1] + chain.removal_member(why)
        if not keep_size:
            return start + ending
        if len(start) <= room:
            return start.ljust(room) + ending
        if not fields:
            return b" " * len(line) if why == "erased" else line  # a torn line this short has no content
        # The content was shorter than the mark that replaces it, so the field that is missed least goes too.
        del fields[next((name for name in _MISSED_LEAST if name in fields), [*fields][-1])]


def _kept_part(name: str, value: Any) -> Any:
    if type(value) is list:
        return [_kept_part(name, item) for item in value if type(item) is dict]
    if type(value) is not dict:
        return None
    part = {
        key: _kept_part(key, member) if key in _KEPT_MEMBERS else member
        for key, member in value.items()
        if key in _KEPT_MEMBERS[name] or (member == "" and key not in chain.FIELDS)
    }
    if "path" in part and (start := _PATH_START.match(str(part["path"]))):
        part["path"] = start[0]
    if value.get("evidence") in _SEVERITY_DIGESTS:
        part["evidence"] = value["evidence"]
    return part
