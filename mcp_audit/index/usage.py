"""Tokens and cost, as sources report them. Nothing is estimated, and no price is known here.

The entry of a `usage` line, or of a request through the model proxy, has a `Usage` as its preview.
So adding them up reads no lines.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, TypedDict, cast

import msgspec

from mcp_audit.index.envelope import Envelope, read_member
from mcp_audit.index.sql import Sql
from mcp_audit.index.view import View

_Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 40)]


class _Tokens(msgspec.Struct, omit_defaults=True, gc=False):
    input_tokens: _Count = 0
    output_tokens: _Count = 0
    cache_read_tokens: _Count = 0
    cache_write_tokens: _Count = 0
    partial_counts: _Count = 0


class Usage(_Tokens, forbid_unknown_fields=True, kw_only=True):
    model: str
    cost_usd: float | None = None


class ModelUsage(TypedDict):
    model: str  # "" if the source does not say
    input_tokens: int  # cached ones included
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    partial_counts: int  # replies whose output the source counted only in part
    cost_usd: float | None  # only if the agent reports it


class SessionUsage(ModelUsage):
    session: str
    machine: str


_decode_usage = msgspec.json.Decoder(Usage).decode


def usage_preview(line: Envelope) -> str:
    tokens = read_member(line.usage, _Tokens) or _Tokens()
    used = Usage(*msgspec.structs.astuple(tokens), model=line.model or line.tool_name, cost_usd=line.cost_usd)
    return msgspec.json.encode(used).decode()


def usage_in(preview: str) -> Usage | None:
    try:
        return _decode_usage(preview)
    except msgspec.DecodeError:
        return None


def usage_by_session(view: View, where: Sql) -> list[SessionUsage]:
    """A row for each session and model among the entries that meet the condition, the largest first."""
    # The preview of a tool call has its arguments, which may look like a `Usage`.
    reporting = view.store.column(
        "SELECT id FROM series WHERE kind = 'usage' OR (source = 'model' AND method <> 'tools/call')"
    )
    if not reporting:
        return []
    some = Sql("SELECT origin, preview FROM entries WHERE (?) AND series + 0 IN ?", where, reporting)
    query = "SELECT machine, conversation, connection, source, preview FROM (?) AS used JOIN origins ON id = origin"
    reports: dict[tuple[str, str], dict[str, dict[str, Usage]]] = defaultdict(lambda: defaultdict(dict))
    for machine, conversation, connection, source, preview in view.store.stream(query, some):
        if used := usage_in(preview):
            _add(reports[machine, conversation or connection][source], used)
    rows = [
        SessionUsage(session=session, machine=machine, **row)
        for (machine, session), by_source in reports.items()
        for row in _counted_once(list(by_source.values()))
    ]
    return sorted(rows, key=_largest_first)


def by_model(rows: Iterable[ModelUsage]) -> list[ModelUsage]:
    sums: dict[str, Usage] = {}
    for row in rows:
        _add(sums, Usage(**{name: row[name] for name in Usage.__struct_fields__}))  # type: ignore[literal-required]
    return sorted(map(as_row, sums.values()), key=_largest_first)


def tokens_in(rows: Iterable[ModelUsage]) -> int:
    return sum(row["input_tokens"] + row["output_tokens"] for row in rows)


def output_of(used: ModelUsage) -> str:
    return f"{'at least ' * bool(used['partial_counts'])}{used['output_tokens']:,}"


def cost_of(rows: Iterable[ModelUsage]) -> float | None:
    costs = [row["cost_usd"] for row in rows if row["cost_usd"] is not None]
    return round(sum(costs), 6) if costs else None


def _counted_once(by_source: list[dict[str, Usage]]) -> list[ModelUsage]:
    """Several sources may report one session. Tokens are of the one that saw most, and so is the cost."""
    reports = [list(map(as_row, sums.values())) for sums in by_source]
    tokens, costs = max(reports, key=tokens_in), max(reports, key=lambda rows: cost_of(rows) or 0)
    only_tokens: list[ModelUsage] = [row | {"cost_usd": None} for row in tokens if tokens_in([row])]
    only_costs = [as_row(Usage(model=row["model"], cost_usd=row["cost_usd"])) for row in costs]
    return by_model(only_tokens + [row for row in only_costs if row["cost_usd"] is not None])


def _add(sums: dict[str, Usage], used: Usage) -> None:
    total = sums.get(used.model) or sums.setdefault(used.model, Usage(model=used.model))
    total.input_tokens += used.input_tokens
    total.output_tokens += used.output_tokens
    total.cache_read_tokens += used.cache_read_tokens
    total.cache_write_tokens += used.cache_write_tokens
    total.partial_counts += used.partial_counts
    if used.cost_usd is not None:
        total.cost_usd = round((total.cost_usd or 0) + used.cost_usd, 9)


def as_row(used: Usage) -> ModelUsage:
    return cast(ModelUsage, {name: getattr(used, name) for name in ModelUsage.__annotations__})


def _largest_first(row: ModelUsage) -> tuple[int, str]:
    return -tokens_in([row]), row["model"]
