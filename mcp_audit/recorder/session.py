"""One connection's messages in, events out: parse and pair them, and hand them to the pipeline."""

import os
from base64 import b64encode
from typing import Any

from mcp_audit.detection.triage import RpcMessage, Unparsed
from mcp_audit.log import session_keys
from mcp_audit.log.event import SCHEMA_VERSION, Event, only
from mcp_audit.log.ids import new_id
from mcp_audit.log.peers import HANDSHAKES, LONGEST_VERSION, Peer, claim_in
from mcp_audit.pipeline.recording import Pipeline
from mcp_audit.pipeline.withholding import mask_or_withhold
from mcp_audit.recorder import layout
from mcp_audit.recorder.context import Context
from mcp_audit.recorder.frames import DIRECTIONS, REQUEST
from mcp_audit.recorder.reply_pairing import ReplyPairing
from mcp_audit.units import format_time
from mcp_audit.wire import exact, jsonrpc
from mcp_audit.wire.framing import Oversize
from mcp_audit.wire.jsonrpc import Message

HEAD_SHOWN = 1024
MAX_BATCH = 10_000
# In these a peer's version is copied to the envelope, where it outlasts the content.
# A stateless client may begin with a listing.
_INTRODUCTIONS = (*HANDSHAKES, "tools/list")
_NOT_JSON, _NOT_RPC = "not JSON", "not a JSON-RPC message"
# What the line of an unparsed message takes from a forgiving reading of it.
_FOUND = ("event_id", "findings", "policy_flags", "unscanned")
_READ_LENIENTLY = ("method", "tool_name", "rpc_id", "request_event_id", "outcome", "duration_ms")


class Session:
    def __init__(self, context: Context, session_id: str, pipeline: Pipeline | None = None) -> None:
        self.id = session_id
        self.links = ReplyPairing(context.tasks)
        self.pipeline = pipeline or context.new_pipeline()
        self._context = context
        self._redactor = context.redactor
        self.client_id = context.setup.client_id
        self.client_is_known = bool(self.client_id)
        self._source = context.setup.source
        # Only a stdio tap is started by the agent, and its recorder inherits its environment.
        self._variables = session_keys.session_variables(os.environ) if self._source == "stdio" else {}
        self._own_name = ""
        given = session_keys.id_in_variables(self._variables, self.client_id)
        self.keys = self.pipeline.keys = session_keys.SessionKeys(given, context.setup.agent_process)

    def record(
        self,
        direction: int,
        data: bytes | Oversize,
        size: int,
        time_ns: int,
        exchange: int = 0,
        note: dict[str, Any] | None = None,
    ) -> None:
        """Log one line, body or server-sent event, which took `size` bytes on the wire.

        `note` is what the transport or the gate has to add: `fields` for every event, `decisions` per member
        with the `flag` to set, or the reason why the data is `unreadable`.
        """
        through = self._context.backlog.accounted[direction] + size
        try:
            self._record(direction, data, size, time_ns, exchange, note)
        except Exception as bug:
            self._context.lost(bug, direction, through)

    def _record(
        self,
        direction: int,
        data: bytes | Oversize,
        size: int,
        time_ns: int,
        exchange: int,
        note: dict[str, Any] | None,
    ) -> None:
        if isinstance(data, Oversize):
            return self._unparsed(
                direction, data, size, time_ns, exchange, note, "larger than max_message_size"
            )
        try:
            value, compact, duplicates = exact.parse(data)
        except ValueError as error:
            reason = str(error) if isinstance(error, exact.TooComplex) else _NOT_JSON
            return self._unparsed(direction, data, size, time_ns, exchange, note, reason)
        members = value if type(value) is list and value else (value,)
        kinds = list(filter(None, map(jsonrpc.kind_of, members)))
        if len(kinds) < len(members) or len(kinds) > MAX_BATCH:
            return self._unparsed(direction, data, size, time_ns, exchange, note, _NOT_RPC)
        for index, (kind, message) in enumerate(zip(kinds, members, strict=True)):
            event = self._new_event(direction, time_ns)
            request_params = self._describe(event, kind, message, direction, time_ns, exchange)
            if members is value:
                event["batch_index"], compact = index, exact.dumps(message)
            subjects = [RpcMessage(message, compact, request_params)]
            if duplicates and not index:
                # The fields show the last of two equal keys; some peers go by the first.
                event["raw"] = data.decode()
                subjects += _by_first_keys(data, request_params)
            self._add_transport(event, direction, 0 if index else size, note, index)
            # A note may add text of its own, such as the reason for a refusal.
            self.pipeline.add(event, subjects, None if note and "flag" in note else compact)
            if kind == "request":
                self.links.opened(event, message, direction, time_ns, exchange)
        return None

    def _new_event(self, direction: int, time_ns: int) -> Event:
        return {
            "timestamp": format_time(time_ns),
            "event_id": new_id(),
            "client_id": self.client_id or "unknown",
            "server_name": self._context.server_name,
            "direction": DIRECTIONS[direction],
            "method": "",
            "schema_version": SCHEMA_VERSION,
            "session_id": self.id,
            "source": self._source,
        }

    def _note_keys(self, params: Any) -> None:
        """Tell the pipeline whose request this is. Several connections may share one pipeline."""
        if params and (given := session_keys.id_in_params(params)):
            self.keys = self.keys._replace(agent_session=given)
        self.pipeline.keys = self.keys

    def _describe(
        self,
        event: Event,
        kind: jsonrpc.MessageKind,
        message: Message,
        direction: int,
        time_ns: int,
        exchange: int,
    ) -> Any:
        """Fill in a message's fields; returns what was kept of the params of the request that it answers."""
        event["kind"] = kind
        is_from_client = kind == "request" and direction == REQUEST
        if is_from_client and self._variables and not self._own_name and (name := client_name(message)):
            # Agents share config files, so the name that the client gives outranks the one in its entry.
            self._own_name = name
            given = session_keys.id_in_variables(self._variables, name, self.client_id)
            self.keys = self.keys._replace(agent_session=given)
        self._note_keys(message.get("params") if is_from_client else None)
        if kind in ("result", "error"):
            params = self.links.answered(event, message, direction, time_ns, exchange)
            layout.add_reply(event, message)
            if version := self._version_in(event, message.get("result"), "server"):
                event["server_version"] = version
            return params
        layout.add_call(event, message)
        if version := self._version_in(event, message.get("params"), "client"):
            event["client_version"] = version
        if kind == "notification":
            self.links.notified(event, message, time_ns)
        elif not self.client_is_known and direction == REQUEST:
            self.client_id = self._redactor.text(client_name(message))[:100]
            event["client_id"] = self.client_id or event["client_id"]
            # A client that has got as far as calling tools without a name will not give one.
            self.client_is_known = bool(self.client_id) or event["method"] == jsonrpc.TOOL_CALL
        return None

    def _version_in(self, event: Event, body: Any, peer: Peer) -> str:
        claimed = event["method"] in _INTRODUCTIONS and claim_in(body, peer, "version")
        return self._redactor.text(claimed)[:LONGEST_VERSION] if claimed else ""

    def _add_transport(
        self, event: Event, direction: int, size: int, note: dict[str, Any] | None, index: int
    ) -> None:
        """Add the message's place in its stream, and what the transport or the gate noted."""
        if size:
            event["bytes"] = size
            if self._source == "stdio":
                event["offset"] = self._context.backlog.accounted[direction]
        if note:
            event.update(note.get("fields", {}))
            decisions = note.get("decisions", ())
            if index < len(decisions) and decisions[index]:
                event["decision"] = decisions[index]
            if "flag" in note:
                event["policy_flags"] = [note["flag"], *(event.get("policy_flags") or ())]

    def _unparsed(
        self,
        direction: int,
        data: bytes | Oversize,
        size: int,
        time_ns: int,
        exchange: int,
        note: dict[str, Any] | None,
        reason: str,
    ) -> None:
        """The bytes are kept as they are, but a peer may still make sense of them, so we try to as well."""
        from mcp_audit.wire import lenient

        event = self._new_event(direction, time_ns)
        value = lenient.leading_members(data.head) if isinstance(data, Oversize) else lenient.read(data)
        if isinstance(data, Oversize) and "id" in value and "method" not in value:
            value["result"] = None
        messages = lenient.messages_in(value)
        for message in messages:
            seen = self._new_event(direction, time_ns) | only(event, _FOUND)
            kind = jsonrpc.kind_of(message)
            assert kind
            request_params = self._describe(seen, kind, message, direction, time_ns, exchange)
            self.pipeline.detect(seen, [RpcMessage(message, exact.dumps(message), request_params)])
            if isinstance(data, Oversize):
                seen.pop("outcome", None)
            event |= only(seen, _FOUND if event["method"] else _FOUND + _READ_LENIENTLY)
            if kind == "request":
                mask_or_withhold(seen, self._redactor, self._context.settings)
                self.links.opened(seen, message, direction, time_ns, exchange)
        event |= {"kind": "unparsed", "reason": (note or {}).get("unreadable", reason)}
        if direction != REQUEST and (isinstance(data, Oversize) or not messages):
            limit = "" if event["reason"] in (_NOT_JSON, _NOT_RPC) else event["reason"] or ""
            self.pipeline.detect(event, [Unparsed(data.head if isinstance(data, Oversize) else data, limit)])
        self._add_raw(event, data)
        self._add_transport(event, direction, size, note, 0)
        self.pipeline.add(event, [])

    def _add_raw(self, event: Event, data: bytes | Oversize) -> None:
        original = data.head if isinstance(data, Oversize) else data
        raw = self._redactor.data(original)
        if raw is not original:
            event["redacted"] = ["head" if isinstance(data, Oversize) else "raw"]
            self._redactor.note_unstored(event, original.decode(errors="replace"), event["redacted"][0])
        if isinstance(data, Oversize):
            event |= {
                "size": data.size,
                "sha256": data.sha256,
                "head": raw[:HEAD_SHOWN].decode(errors="replace"),
            }
            return
        try:
            if raw:
                event["raw"] = raw.decode()
        except UnicodeDecodeError:
            event["raw_base64"] = b64encode(raw).decode()


def _by_first_keys(data: bytes, request_params: Any) -> list[RpcMessage]:
    from mcp_audit.wire import lenient

    messages = lenient.messages_in(lenient.read(data, first_key_wins=True))
    return [RpcMessage(message, exact.dumps(message), request_params) for message in messages]


def client_name(message: Message) -> str:
    """What the client calls itself. It is shown, and never used for rules."""
    return claim_in(message.get("params"), "client", "name")
