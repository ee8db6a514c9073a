"""The definitions in a batch, fingerprinted as pins are. Pure."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from mcp_audit.index.envelope import read_envelope, storable
from mcp_audit.index.filters import now
from mcp_audit.log.event import decode
from mcp_audit.pins.definitions import KIND_OF_METHOD, LISTING_METHODS, definitions_in
from mcp_audit.pins.fingerprint import fingerprint
from mcp_audit.pins.pin import MAX_DEFINITION_SIZE, MAX_PINS
from mcp_audit.pins.self_changing import steady
from mcp_audit.team.db.arrival import Arrival
from mcp_audit.team.db.fleet import PAGED, VERSION, SeenDefinition
from mcp_audit.wire import exact


def definitions_seen(arrivals: Iterable[Arrival]) -> list[SeenDefinition]:
    return [seen for one in arrivals if one.label.method in LISTING_METHODS for seen in _seen_in(one)]


def _seen_in(arrival: Arrival) -> Iterator[SeenDefinition]:
    reply, result = read_envelope(arrival.line), (decode(arrival.line) or {}).get("result")
    if isinstance(result, dict) and not reply.synthetic:
        at = reply.at or now()
        for kind, name, mark, body in _defined(KIND_OF_METHOD[arrival.label.method], result, at / 1e6):
            yield SeenDefinition(
                reply.server_name, kind, storable(name), mark, arrival.label.event_id, at, body
            )


def _defined(kind: str, result: dict[str, Any], sent_at: float) -> Iterator[tuple[str, str, str, bytes]]:
    definitions = definitions_in(kind, result)
    for name, definition in islice(definitions.items(), MAX_PINS):
        body = exact.dumps(definition)
        yield (
            kind,
            name,
            fingerprint(steady(definition, sent_at)),
            body if len(body) <= MAX_DEFINITION_SIZE else b"",
        )
    if result.get(f"{kind}s") == []:
        yield kind, "", "", b""  # marks a new listing, which replaces the earlier one
    if result.get("nextCursor") is not None:
        yield PAGED, kind, "", b""
    info = result.get("serverInfo")
    if isinstance(info, dict) and isinstance(version := info.get("version"), str):
        yield VERSION, VERSION, storable(version, 40), b""
