"""The flows of a story: data from one call's result in the arguments of another."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from mcp_audit.index.entry import rank_of
from mcp_audit.index.envelope import storable
from mcp_audit.index.sql import Sql
from mcp_audit.index.view import View
from mcp_audit.story.bounded import Bounded, add_name
from mcp_audit.story.calls import KnownEffects, SeenCall, calls_where, event_on
from mcp_audit.story.model import CallRef, DataPassed, is_telling
from mcp_audit.text import text_of


class Passing:
    def __init__(self, view: View, machine: str) -> None:
        self._view, self._machine = view, machine
        self.flows: Bounded[DataPassed] = Bounded()

    def add_line(
        self, call: SeenCall, sources: Sequence[Mapping[str, Any]], findings: Sequence[Mapping[str, Any]]
    ) -> None:
        """`sources` are the entries of the line's `data_from`."""
        for source in sources:
            result = _result_ref(source.get("event_id"), source.get("server"), source.get("tool"))
            if flow := self._flow(call, result, source):
                add_name(flow["names"], text_of(source.get("name")))
                if source.get("kind") == "credential" and flow["kind"] != "ordered":
                    flow["kind"] = "credential"
        for found in (finding for finding in findings if "source_event_id" in finding):
            result = _result_ref(
                found["source_event_id"], found.get("source_server"), found.get("source_tool")
            )
            if flow := self._flow(call, result, found):
                private = found.get("private_event_ids")
                for one in map(_result_ref, private if isinstance(private, list) else ()):
                    if one not in flow["private"]:
                        flow["private"].append(one)
                is_serious = rank_of(text_of(found.get("severity"))) >= rank_of("medium")
                flow["alarm"] |= is_serious and not found["dismissal"]
                flow["order"] = flow["order"] or text_of(found.get("order"))

    def finish(self) -> list[DataPassed]:
        """A hook and a tap may each have noted one flow, from their own copy of its source."""
        call_with = cache(self._call_with_result)
        by_ends: dict[tuple[str, str], DataPassed] = {}
        for flow in sorted(self.flows.items.values(), key=lambda flow: flow["alarm"]):
            flow["source"] = call_with(flow["source"]["event_id"]) or flow["source"]
            flow["private"] = [call_with(one["event_id"]) or one for one in flow["private"]]
            by_ends[flow["source"]["event_id"], flow["target"]["event_id"]] = flow
        return sorted(
            by_ends.values(), key=lambda flow: (flow["target"]["timestamp"], flow["source"]["timestamp"])
        )

    def _flow(self, call: SeenCall, source: CallRef, details: Mapping[str, Any]) -> DataPassed | None:
        new = DataPassed(
            source=source,
            target=call.ref,
            kind=text_of(details.get("kind")),
            path=text_of(details.get("path")),
            alarm=False,
            names=[],
            order="",
            outcome="held" if call.hold == "held" else call.outcome,
            private=[],
        )
        key = (source["event_id"], call.ref["event_id"])
        if (flow := self.flows.keep(key, new, call.flagged or is_telling(new))) is new:
            new["target"] = call.described()
        return flow

    def _call_with_result(self, event_id: str) -> CallRef | None:
        """Flows name the line of a result, but a person knows a call by the id of its request."""
        query = "SELECT ref, twin FROM entries WHERE reply_id = ? AND machine || '' = ?"
        found = self._view.store.first(query, event_id, self._machine) if event_id else None
        for (call,) in calls_where(self._view, Sql("ref = ?", found.twin or found.ref)) if found else ():
            for _, line in self._view.lines.read(call.refs[:1]):
                call.read(event_on(line), KnownEffects())
            return call.described()
        return None


def _result_ref(event_id: object, server: object = "", tool: object = "") -> CallRef:
    return CallRef(
        event_id=storable(text_of(event_id)),
        timestamp="",
        server_name=text_of(server),
        tool_name=text_of(tool),
    )
