"""Recognising one MCP call in the reports of both a hook and a tap. Pure."""

from bisect import bisect_left
from collections import defaultdict

from mcp_audit.index.entry import CALL, HOOKED_CALL, Entry, Series, digest_of

# A hook fires before the agent asks its user for permission, so the tap may see the call much later.
LONGEST_WAIT = 600_000_000
_SLACK = 5_000_000
_USUAL_CALL = 60_000_000


def link_twins(entries: list[Entry], series: dict[int, Series]) -> None:
    """Link a hook's and a tap's entries with the same tool, arguments and time, and stop counting the hook's.

    Server names are not compared: the agent and the tap may each have their own name for a server.
    """
    tools = {names.tool for names in series.values() if names.kind == HOOKED_CALL}
    if not tools:
        return
    hooked: dict[tuple[str, int], list[Entry]] = defaultdict(list)
    tapped: list[tuple[tuple[str, int], Entry]] = []
    for entry in sorted(entries, key=_time):
        names = series[entry.series]
        if entry.twin or names.tool not in tools or names.method != "tools/call":
            continue
        key = (names.tool, entry.digest or digest_of(entry.preview.encode()))
        if names.kind == HOOKED_CALL and entry.outcome != "denied":
            hooked[key].append(entry)
        elif names.kind == CALL and names.source in ("stdio", "http", ""):
            tapped.append((key, entry))
    for key, tap in tapped:
        hooks = hooked.get(key, [])
        place = bisect_left(hooks, tap.at, key=_time)
        # The latest hook before the call comes first: an older one was declined, or is another call's.
        for index in (place - 1, place):
            if 0 <= index < len(hooks) and _spans(hooks[index], tap.at):
                hook = hooks.pop(index)
                hook.twin, tap.twin = tap.ref, hook.ref
                hook.counted, hook.listed = 0, hook.flagged
                break


def _spans(hook: Entry, at: int) -> bool:
    began = hook.at
    if not hook.request_bytes:  # only the end was reported
        began -= int(hook.duration_ms * 1000) if hook.duration_ms >= 0 else _USUAL_CALL
    return began - _SLACK <= at <= (hook.ended + _SLACK if hook.ended else hook.at + LONGEST_WAIT)


def _time(entry: Entry) -> int:
    return entry.at
