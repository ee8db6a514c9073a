"""One entry in full: its lines, and what they say together."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from mcp_audit.errors import AuditError
from mcp_audit.index.dismissals import Reviews
from mcp_audit.index.entry import ERRORS, refs_of
from mcp_audit.index.envelope import TEAM_SERVER, read_envelope, storable
from mcp_audit.index.filters import parse_filter
from mcp_audit.index.listing import Row, copies_of, entry_at, page, rows_at
from mcp_audit.index.membership import members_of, on_machines, session_of, starting_with
from mcp_audit.index.outline import Field, outline
from mcp_audit.index.pairing import role_of
from mcp_audit.index.prompts import Prompts, without_preamble
from mcp_audit.index.search import BOOKKEEPING, IDS
from mcp_audit.index.tables import entries
from mcp_audit.index.view import NotFound, View, check_one_machine
from mcp_audit.log import chain
from mcp_audit.log.event import Event, decode
from mcp_audit.log.findings import CALL_PLACES, with_outcome
from mcp_audit.text import text_of

_SHOWN_CHOICES = 5
_LONGEST_SENTENCE = 2000
_STDERR_EVENTS, _STDERR_LATE_EVENTS, _STDERR_CHARACTERS = 20, 5, 8000
_COLOURS = re.compile(r"\x1b\[[0-9;]{0,40}m")
_STDERR_LAG = 500_000  # microseconds by which a server's stderr may trail its reply
_SUMMARIZED = BOOKKEEPING | IDS | {"client_id", "server_name", "method", "tool_name", "outcome"}
_SUMMARIZED |= {"findings", "policy_flags", "decision", "agent_process", "content"}
_SUMMARIZED |= {"agent_session", "prompt_id", "subagent_id", "subagent_type", "receipt"}
_DECISIONS = ("accept", "approval", "erase", "review")  # the kinds of line that name who decided
_REMOVALS = {
    "erased": "was erased; an erase line in the log says by whom, and why",
    "expired": "was erased for its age, as the config's retention says",
    "withheld": "stayed on its machine, whose sink sends no prompts, or no content at all (content: false)",
}


def detail(view: View, prefix: str, machines: tuple[str, ...] = ()) -> Row:
    """The entry whose request or reply has an id with the given prefix."""
    entry = find_entry(view, prefix, machines)
    session, found = session_of(view, entry.ref), _own_detail(view, entry)
    prompt = None
    if found["kind"] != "prompt" or found["subagent"]:
        prompt = Prompts(view, members_of([session])).served(found["prompt_id"], entry.at)
    return found | {
        "session": session.id,
        "prompt": prompt
        and {
            "event_id": prompt.event_id,
            "text": without_preamble(prompt.text),
            "content": prompt.removal or None,
        },
    }


def _own_detail(view: View, entry: Any) -> Row:
    """What the entry's lines and their copies say."""
    row = rows_at(view, [entry.ref])[0]
    refs = row.pop("refs")
    lines = dict(view.lines.read(refs))
    own_lines = [lines[ref] for ref in refs if ref in lines]
    events: list[tuple[str, Event]] = [
        (role_of(read_envelope(line)), decode(line) or {"raw": line.decode(errors="backslashreplace")})
        for line in own_lines
    ]
    request = next((event for role, event in events if role == "request"), None)
    reply = next((event for role, event in reversed(events) if role == "reply"), None)
    decisions = [event["decision"] for _, event in events if isinstance(event.get("decision"), dict)]
    copies = copies_of(view, [entry.ref])
    others = [one.event_id for one in (entry_at(view, entry.twin), *copies) if one]
    copied_refs = [ref for one in copies for ref in refs_of(one.ref, one.more_refs, one.last_ref)]
    copied = [(line, decode(line) or {}) for _, line in sorted(view.lines.read(copied_refs))]
    findings_on = partial(Reviews(view).findings_on, entry.machine)
    findings = [
        found
        for (_, event), line in zip(events, own_lines, strict=True)
        for found in findings_on(event, line)
    ]
    reported = {(str(found.get("rule")), str(found.get("excerpt"))) for found in findings}
    for found in (found for line, event in copied for found in findings_on(event, line)):
        if (key := (str(found.get("rule")), str(found.get("excerpt")))) not in reported:
            reported.add(key)
            findings.append(found)
    changed = sum(ref in view.changed_refs for ref in refs)
    warnings = {
        "A line of this call is not what was indexed, so it is not shown: the log was edited since.": changed,
        "A line of this call does not match its own hash: it was edited after it was written.": any(
            map(chain.was_edited, lines.values())
        ),
    }
    remarks = warnings | {
        **dict.fromkeys(_removals_in(request, reply, [event for _, event in events]), True),
        "No reply is in the log. The call may still be running, or may never have run.": (
            row["outcome"] == "unknown" and not (reply and reply.get("outcome") == "unknown")
        ),
        "The agent did not report how the command ended.": (
            row["outcome"] == "unknown" and reply and reply.get("outcome") == "unknown"
        ),
        "This reply is not final, and the log does not say how the call ended.": row["outcome"] == "pending",
        f"The call was cut short: {row['error']}.": row["outcome"] in ("crashed", "cancelled")
        and row["error"],
        "Its output was not kept, only hashes of it, which its JSON has.": (
            reply and reply.get("receipt") and "result" not in reply
        ),
        "Who decided this is only the machine's word. The team server does not vouch for it.": (
            entry.machine
            and row["source"] != TEAM_SERVER
            and any(event.get("kind") in _DECISIONS for _, event in events)
        ),
        "Its request is not in the log.": reply and not request and len(lines) == len(refs),
        "This log has no request ids, so the reply was matched by name and order.": (
            request and reply and "kind" not in reply
        ),
        "Some of its lines can no longer be read from the log.": len(lines) + changed < len(refs),
        f"Several sources saw this call, and it is counted once. See also {', '.join(others)}.": others,
    }

    def stated(name: str) -> str:
        said = (text_of(event.get(name)) for _, event in (*events, *copied))
        return next(filter(None, said), "")

    return row | {
        "prompt_id": stated("prompt_id"),
        "subagent": " ".join(filter(None, (stated("subagent_type"), stated("subagent_id")))),
        "request": request,
        "reply": reply,
        "other": [event for _, event in events if event is not request and event is not reply],
        "findings": [_as_it_ended(found, row["outcome"]) for found in findings],
        "decision": decisions[-1] if decisions else None,
        "twin": others[0] if others else None,
        "stderr": _stderr_around(view, entry)
        if row["outcome"] in ERRORS and row["source"] == "stdio"
        else "",
        "edited": any(warnings.values()),
        "remarks": [remark for remark, applies in remarks.items() if applies],
    }


def _as_it_ended(finding: dict[str, Any], outcome: str) -> dict[str, Any]:
    if finding.get("place") not in CALL_PLACES or "excerpt" not in finding:
        return finding
    return finding | {"excerpt": with_outcome(text_of(finding["excerpt"], _LONGEST_SENTENCE), outcome)}


def _removals_in(request: Event | None, reply: Event | None, events: list[Event]) -> Iterator[str]:
    for removal, what_happened in _REMOVALS.items():
        parts = dict.fromkeys(
            "its request" if event is request else "its reply" if event is reply else "a line of it"
            for event in events
            if event.get("content") == removal
        )
        if parts:
            yield f"The content of {' and '.join(parts)} {what_happened}."


def with_arguments(view: View, rows: list[Row]) -> list[Row]:
    """The rows with whole `arguments` in place of a preview."""
    wanted = [ref for row in rows if row["preview"] for ref in row["refs"][:2]]
    arguments = {
        ref: event["arguments"]
        for ref, line in view.lines.read(wanted, lambda text: b'"arguments"' in text)
        if (event := decode(line)) and "arguments" in event
    }
    return [
        {name: value for name, value in row.items() if name not in ("refs", "preview", "summary")}
        | {"arguments": next((arguments[ref] for ref in row["refs"] if ref in arguments), None)}
        for row in rows
    ]


def sections(found: Row, outline: Callable[..., list[Field]] = outline) -> list[tuple[str, list[Field]]]:
    """The parts of a `detail`'s lines that its summary leaves out, as titled sections."""
    parts = []
    for event in filter(None, [found["request"], *found["other"], found["reply"]]):
        content = {name: value for name, value in event.items() if name not in _SUMMARIZED}
        if "arguments" in content:
            content.pop("actions", None)  # the same again, in a policy's terms
        if event is found["reply"] and found["request"]:
            content = {name: value for name, value in content.items() if found["request"].get(name) != value}
        if event is found["request"] or event is found["reply"]:
            main, title = ("arguments", "Request") if event is found["request"] else ("result", "Reply")
            if main in content:
                parts.append((main.capitalize(), outline(content.pop(main), main)))
                title = f"Rest of the {title.lower()}"
        else:
            title = f"Line: {event.get('kind') or event.get('method') or 'unreadable'}"[:80]
        if content:
            parts.append((title, outline(content)))
    if found.get("stderr"):
        parts.append(("The server's stderr", outline({"text": found["stderr"].rstrip()})))
    return parts


def listed_tools(view: View, server: str, machine: str = "") -> list[dict[str, Any]]:
    """The definitions in the server's latest `tools/list` reply."""
    wanted = parse_filter({"machine": machine, "server": server, "method": "tools/list", "outcome": "ok"})
    for row in page(view, wanted, 1).rows:
        result = (_own_detail(view, entry_at(view, row["refs"][0]))["reply"] or {}).get("result")
        return _dicts(result.get("tools")) if isinstance(result, dict) else []
    return []


def _stderr_around(view: View, call: Any) -> str:
    """The end of what the server wrote during a call. For a crash, what it wrote before the call counts too."""
    ended = call.at + round(max(call.duration_ms, 0) * 1000)
    query = """SELECT ref FROM entries
        WHERE origin IN (SELECT id FROM origins WHERE connection = ? AND machine = ?)
          AND series IN (SELECT id FROM series WHERE kind = 'stderr') AND at BETWEEN ? AND ?
        ORDER BY at {} LIMIT ?"""
    # Of what trails the reply only the start is taken, since the rest may be that of later calls.
    refs = [
        ref
        for order, since, until, most in (
            ("DESC", 0 if call.outcome == "crashed" else call.at, ended, _STDERR_EVENTS),
            ("ASC", ended + 1, ended + _STDERR_LAG, _STDERR_LATE_EVENTS),
        )
        for ref in view.store.column(query.format(order), call.session, call.machine, since, until, most)
    ]
    text = ""
    for _, line in sorted(view.lines.read(sorted(refs))):
        event = decode(line) or {}
        if dropped := event.get("dropped"):
            text += f"[{dropped} bytes were not recorded]\n"
        text += _COLOURS.sub("", str(event.get("text", "")))
    return text if len(text) <= _STDERR_CHARACTERS else "…" + text[-_STDERR_CHARACTERS:]


def _dicts(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def find_entry(view: View, prefix: str, machines: tuple[str, ...] = ()) -> Any:
    found = entries_named(view, prefix, machines)
    check_one_machine(f"call {found[0].event_id}", (entry.machine for entry in found))
    return found[0]


def entries_named(view: View, prefix: str, machines: Sequence[str]) -> list[Any]:
    """The entry that has an id with this prefix. On a team server, several machines may have that very id."""
    prefix = storable(prefix.strip())
    if not prefix:
        raise AuditError("the id is empty; `mcp-audit log` lists ids")
    scope = on_machines(machines)
    for spelling in dict.fromkeys((prefix, prefix.lower())):
        # Listings show the ids of requests, so those come first.
        for column in "event_id", "reply_id":
            query = f"SELECT {entries.names}, {column} AS matched FROM entries WHERE ? AND ? ORDER BY {column} LIMIT ?"
            found = view.store.rows(query, starting_with(column, spelling), scope, _SHOWN_CHOICES)
            if found and (found[0].matched == spelling or found[0].matched == found[-1].matched):
                return [row for row in found if row.matched == found[0].matched]
            if found:
                choices = ", ".join(row.matched for row in found)
                raise AuditError(f"several ids begin with {prefix!r}, such as {choices}; give more of the id")
    # A finding may be on a line between a call's first and last, such as a retry. Few calls have such lines.
    long = view.store.rows(f"SELECT {entries.names} FROM entries WHERE more_refs <> '' AND ?", scope)
    by_ref = {int(ref): entry for entry in long for ref in entry.more_refs.split()}
    for ref, line in view.lines.read(sorted(by_ref)):
        if read_envelope(line).event_id.startswith(prefix):
            return [by_ref[ref]]
    raise NotFound(f"no call has an id that begins with {prefix!r}; `mcp-audit log --all` lists ids")
