"""Recognising one tool call in the reports of a tap, a hook or the SDK, a transcript and the model proxy. Pure.

The copies of a call become one row: the one nearest to the server is counted and has the flags of all, and the
others name it in their `twin` column. Links are worked out afresh from the entries alone, so that they do not depend on
the order in which those arrived.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from mcp_audit.effects.call import BUILTIN
from mcp_audit.index.entry import CALL_KINDS, HOOKED_CALL, Entry, Origin, Series, digest_of, is_alarming
from mcp_audit.log import sources

# A hook fires before the agent asks its user for permission, so the tap may see the call much later.
LONGEST_WAIT = 600_000_000
_SLACK = 5_000_000  # microseconds by which two sources' times for one moment may differ
_USUAL_CALL = 60_000_000  # how long a call may have run, if only its end was reported
_NEIGHBOURS = 4  # how many copies before and after a call are compared with it in one round
_CUT_LENGTH = 63  # agents shorten a tool's name to about this

# Where a source sees a call. A call passes these from the last to the first.
TAP, AGENT, TRANSCRIPT, MODEL = range(4)
_STAGES = {
    "stdio": TAP,
    "http": TAP,
    "": TAP,
    "hook": AGENT,
    "sdk": AGENT,
    "import": TRANSCRIPT,
    "model": MODEL,
}
# Neighbouring stages are compared first.
_STAGE_PAIRS = sorted(combinations(range(4), 2), key=lambda pair: pair[1] - pair[0])


class Copy(NamedTuple):
    """One source's report of a call."""

    entry: Entry
    names: Series
    origin: Origin
    stage: int


def stage_of(names: Series) -> int | None:
    """None for what is no tool call, or can have no copy."""
    is_tool_call = names.kind in CALL_KINDS and names.method == "tools/call"
    return _STAGES.get(names.source) if is_tool_call else None


def may_be_same_tool(near: Series, far: Series) -> bool:
    """Whether `far`, at a later stage than `near`, can be the same tool as an agent spells it."""
    tool, spelled = _plain(near.tool), _plain(far.tool)
    is_own_tool = far.server == BUILTIN and far.kind != HOOKED_CALL
    if tool == spelled:
        return not is_own_tool or (near.server == BUILTIN and stage_of(near) != TAP)
    may_have_prefix = is_own_tool or far.source in sources.PREFIXING_TOOLS or far.server == "unknown"
    if may_have_prefix and spelled.endswith(f"_{tool}"):
        return True
    _, dots, tail = far.tool.rpartition("...")
    if dots and len(far.tool) >= _CUT_LENGTH:
        return _plain(f"{near.server}_{near.tool}").endswith(_plain(tail))
    is_cut = len(far.server) + len(far.tool) >= _CUT_LENGTH - len("mcp____")
    return is_cut and (
        tool.startswith(spelled) or spelled.removeprefix("mcp_") in _plain(f"{near.server}_{tool}")
    )


def link_copies(entries: list[Entry], series: Mapping[int, Series], origins: Mapping[int, Origin]) -> None:
    """Link the copies of each call, by the agent's id for it, or else by tool, arguments and time.

    Server names are not compared: the agent and the tap may each have their own name for a server.
    """
    every_copy = [
        Copy(entry, series[entry.series], origins[entry.origin], stage)
        for entry in sorted(entries, key=lambda entry: (entry.at, entry.event_id))
        if (stage := stage_of(series[entry.series])) is not None
    ]
    calls = {one.entry.ref: [one] for one in every_copy}  # all of a call's copies share one list
    by_id: dict[object, list[Copy]] = defaultdict(list)
    by_arguments: dict[object, list[Copy]] = defaultdict(list)
    for one in every_copy:
        if one.entry.call_id:
            by_id[one.entry.call_id].append(one)
        by_arguments[one.entry.digest or digest_of(one.entry.preview.encode())].append(one)
    for alike in (*by_id.values(), *by_arguments.values()):
        while len(alike) > 1 and _join_best_pairs(alike, calls):
            pass
    for ref, copies in calls.items():
        if copies[0].entry.ref == ref:
            _count_once(sorted(copies, key=lambda one: one.stage))


def _join_best_pairs(alike: list[Copy], calls: dict[int, list[Copy]]) -> bool:
    has_joined = False
    for near, far in sorted(_pairs(alike, calls), key=lambda pair: _unlikeliness(*pair)):
        together = calls[near.entry.ref] + calls[far.entry.ref]
        was_refused = any(one.stage == AGENT and one.entry.outcome == "denied" for one in together)
        stages = {one.stage for one in together}
        # A call that a hook refused never reached a tap.
        if len(stages) == len(together) and not (was_refused and TAP in stages):
            calls.update((one.entry.ref, together) for one in together)
            has_joined = True
    return has_joined


def _pairs(alike: list[Copy], calls: dict[int, list[Copy]]) -> Iterator[tuple[Copy, Copy]]:
    """Each copy with its neighbours in time, at every later stage that its call still lacks."""

    def lacks(one: Copy, stage: int) -> bool:
        return all(copy.stage != stage for copy in calls[one.entry.ref])

    for near_stage, far_stage in _STAGE_PAIRS:
        by_series: dict[int, list[Copy]] = defaultdict(list)
        for one in alike:
            if one.stage == far_stage and lacks(one, near_stage):
                by_series[one.entry.series].append(one)
        for near in alike if by_series else ():
            if near.stage == near_stage and lacks(near, far_stage):
                for some in by_series.values():
                    place = bisect_left(some, near.entry.at, key=lambda one: one.entry.at)
                    nearby = some[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS]
                    yield from ((near, far) for far in nearby if _may_be_same_call(near, far))


def _may_be_same_call(near: Copy, far: Copy) -> bool:
    one, other = near.origin, far.origin
    ids = near.entry.call_id, far.entry.call_id
    has_same_id = bool(ids[0]) and ids[0] == ids[1]
    is_other_process = _differ(one.process, other.process)
    if _differ(one.conversation, other.conversation):
        # A tap has its id from when it started, and the agent may have moved on to another conversation.
        is_same_agent = has_same_id or bool(one.process and other.process)
        if near.stage != TAP or is_other_process or not is_same_agent:
            return False
    elif is_other_process and not (has_same_id or one.conversation or near.names.client == far.names.client):
        return False
    if not may_be_same_tool(near.names, far.names):
        # Some servers and models number their calls, so an id alone holds only for a moment.
        # Within one conversation it needs no more: Codex's `exec_command` reaches a hook as `Bash`, with other keys.
        is_alike = near.entry.preview == far.entry.preview or bool(one.conversation and other.conversation)
        return has_same_id and _was_running(far, near.entry.at) and is_alike
    # A hook makes up an id where the agent gives none, so only ids of one form can contradict each other.
    if _differ(*ids) and (near.stage == TAP or ids[0][:4] == ids[1][:4]):
        return False
    return (has_same_id and bool(one.conversation or other.conversation)) or _was_running(far, near.entry.at)


def _unlikeliness(near: Copy, far: Copy) -> tuple[bool, bool, int]:
    """The same agent's copy comes first. Then the latest before the call: an older one was declined."""
    one, other = near.origin, far.origin
    is_same_agent = (one.process and one.process == other.process) or (
        one.conversation and one.conversation == other.conversation
    )
    delay = near.entry.at - far.entry.at
    return not is_same_agent, (delay < 0) != _is_report_of_end(far), abs(delay)


def _was_running(far: Copy, at: int) -> bool:
    entry = far.entry
    began, ended = entry.at, entry.ended or entry.at + LONGEST_WAIT
    if _is_report_of_end(far):
        began -= int(entry.duration_ms * 1000) if entry.duration_ms > 1 else _USUAL_CALL
        ended = entry.at
    return began - _SLACK <= at <= ended + _SLACK and abs(at - entry.at) <= LONGEST_WAIT


def _is_report_of_end(one: Copy) -> bool:
    return not one.entry.request_bytes or one.names.source in sources.LOGGING_AFTERWARDS


def _count_once(copies: list[Copy]) -> None:
    """`copies` begins with the one that is counted. All go to the session of the one that knows its agent best."""
    counted = copies[0].entry
    best = max(copies, key=lambda one: (bool(one.origin.conversation), one.stage == AGENT, one.stage != TAP))
    if not best.origin.conversation:
        best = max(copies, key=lambda one: bool(one.origin.process))
    is_joined = len(copies) > 1 and bool(best.origin.conversation or best.origin.process)
    for entry, *_ in copies:
        entry.twin, entry.counted, entry.listed, entry.flagged = counted.ref, 0, 0, 0
        entry.owner = best.entry.origin if is_joined else 0
    counted.twin, counted.counted, counted.listed = 0, 1, 1
    counted.flagged = int(any(is_alarming(one.entry) for one in copies))
    # Codex tells a hook no exit status, and no agent tells one that the user declined. A tap sees the end for itself.
    if counted.outcome == "unknown" and copies[0].stage != TAP:
        known = next((one.entry for one in copies if one.entry.outcome != "unknown"), counted)
        counted.outcome, counted.failed, counted.error = known.outcome, known.failed, known.error


def _differ(one: str, other: str) -> bool:
    return bool(one and other) and one != other


@lru_cache(4096)
def _plain(name: str) -> str:
    """Agents replace punctuation in a name, each in its own way."""
    return re.sub(r"[\W_]+", "_", name).strip("_").lower()
