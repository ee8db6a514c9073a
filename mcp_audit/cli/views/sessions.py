"""The list of sessions, and the story of one."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rich.console import JustifyMethod
from rich.table import Table
from rich.text import Text

from mcp_audit.cli.views import cells
from mcp_audit.effects.call import BUILTIN
from mcp_audit.index.queries import ListedSession
from mcp_audit.index.sessions import SessionRow
from mcp_audit.story.course import CourseRow, about_agent, course_of, turns_in
from mcp_audit.story.lists import SentRow, other_servers, sent_rows, touched_lists
from mcp_audit.story.model import (
    REMOVALS,
    CallRef,
    DataPassed,
    SecretSeen,
    Story,
    StoryFinding,
    Touched,
    is_imported,
    name_of,
    within,
)
from mcp_audit.story.narrative import telling_flows
from mcp_audit.text import count_of, shorten, visible
from mcp_audit.units import parse_datetime
from mcp_audit.wire import exact

_SHORT_ID = 8
_PROMPT_WIDTH = 80
_NARROW, _WIDE = 130, 180  # in a terminal of fewer columns, others make room for the prompts
_COLUMN_STYLES = {"STARTED": "dim", "ID": "cyan", "FLAGGED": "bold red", "FOLDER": "dim"}
_LINES_OF_LISTS = 32  # with the heading and the last lines, about one screen
_MOST_PROMPTS, _LINES_OF_CALLS = 20, 40
_COURSE_STYLES = {"call": "blue", "more": "dim", "answer": "green"}
_FIRST_LISTS = {"findings": 6, "sent": 8}  # these get at least so many lines, however much else there is
_PASSED = {"credential": "a credential", "ordered": "an order", "value": "a value", "text": "text"}


class _Item(NamedTuple):
    call: CallRef
    text: str
    style: str = ""  # set for what must not be the first to be left out


def print_sessions(rows: list[ListedSession], form: str, with_machine: bool) -> None:
    fields = list((ListedSession if with_machine else SessionRow).__annotations__)
    if form == "json":
        for row in rows:
            print(exact.dumps_ascii({name: row.get(name) for name in fields}))
    elif form == "csv":
        fields.remove("usage")
        cells.write_csv([fields, *([row.get(name) for name in fields] for row in rows)])
    elif rows:
        table = _table(rows, with_machine)
        console = cells.console()
        with console.capture() as captured:
            console.print(table)
        print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _table(rows: list[ListedSession], with_machine: bool) -> Table:
    """A column that no session has anything for is left out."""
    prompts = [shorten(" ".join((row.get("first_prompt") or "").split()), _PROMPT_WIDTH) for row in rows]
    columns: dict[str, list[str]] = {
        "STARTED": [cells.local_time(row["started"]) for row in rows],
        "ID": _short_ids([row["id"] for row in rows]),
        "MACHINE": [row["machine"] if with_machine else "" for row in rows],
        "CLIENT": [row["client_id"] for row in rows],
        "LASTED": list(map(_lasted, rows)),
        "CALLS": [f"{row['calls']:,}" for row in rows],
        "FLAGGED": [f"{row['flagged']:,}{_dismissed(row)}" if row["flagged"] else "-" for row in rows],
        "TOKENS": [f"{row['tokens']:,}" if row.get("tokens") else "" for row in rows],
        "COST": ["" if row.get("cost_usd") is None else cells.cost(row["cost_usd"]) for row in rows],
        "SERVERS": [", ".join(row["servers"]) for row in rows],
        "FOLDER": [row["cwd"] or "-" for row in rows],
        "FIRST PROMPT": prompts,
    }
    console = cells.console()
    if any(prompts) and console.width < _WIDE:
        for title in ("SERVERS", *(("LASTED", "FOLDER") if console.width < _NARROW else ())):
            del columns[title]
    columns = {title: texts for title, texts in columns.items() if any(texts)}
    table = Table(box=None, pad_edge=False)
    for title in columns:
        wraps = title in ("SERVERS", "FOLDER", "FIRST PROMPT")
        justify: JustifyMethod = "right" if title in ("CALLS", "FLAGGED", "TOKENS", "COST") else "left"
        table.add_column(title, no_wrap=not wraps, overflow="fold" if wraps else "ellipsis", justify=justify)
    for texts in zip(*columns.values(), strict=True):
        styled = zip(texts, (_COLUMN_STYLES.get(title, "") for title in columns), strict=True)
        table.add_row(*(Text(visible(text or "-"), "" if text == "-" else style) for text, style in styled))
    return table


def _dismissed(session: SessionRow) -> str:
    return f" ({count:,} dismissed)" if (count := session.get("dismissed")) else ""


def print_story(story: Story, in_full: bool) -> None:
    console = cells.console()

    def say(*parts: tuple[str, str], lines: int = 1) -> None:
        line = Text.assemble(*((visible(text), style) for text, style in parts))
        if not in_full:
            line.truncate(lines * (console.width if console.is_terminal else 200), overflow="ellipsis")
        console.print(line, soft_wrap=True)

    say((f"Session {story['id']}", "bold"))
    machine = story["machine"] or story["host"]
    owner = f" as {story['user']}" if story["user"] else ""
    owner += f" on {machine}" if machine else ""
    folder = f" in {story['cwd']}" if story["cwd"] else ""
    span = f"from {cells.local_time(story['started'])} for {_lasted(story)}"
    if is_imported(story):
        say((f"{story['client_id']}{folder}, {span}; imported{owner}", ""), lines=2)
    else:
        say((f"{story['client_id']}{owner}{folder}, {span}", ""))
    calls = count_of(story["calls"], "call")
    amount = f"{story['flagged']:,}" if story["flagged"] else "none"
    flagged = (
        f"{amount} flagged{_dismissed(story)}",
        "bold red" if story["flagged"] > story["dismissed"] else "",
    )
    say((f"{calls}, ", ""), flagged, (f"; servers: {', '.join(story['servers']) or 'none'}", ""))
    for sentence in about_agent(story):
        say(("".join(phrase["text"] for phrase in sentence), ""))
    console.print()
    course = course_of(story) if in_full else course_of(story, _MOST_PROMPTS, _calls_for_each(story))
    for rows in course:
        for row in rows:
            say(*_course_line(row), lines=2 if row["kind"] in ("prompt", "answer") else 1)
        console.print()
    if more := len(turns_in(story)) - len(course):
        say((f"and {count_of(more, 'more prompt')}; --all lists them", "dim"))
        console.print()
    sections = [section for section in _sections(story) if section[2]]
    most = None if in_full else _fair_share([len(items) for _, _, items in sections])
    for name, title, items in sections:
        say((title, "bold"))
        room = most and max(most, _FIRST_LISTS.get(name, 0))
        chosen = sorted(sorted(range(len(items)), key=lambda at: not items[at].style)[:room])
        for call, text, style in (items[at] for at in chosen):
            # What is marked is what a person came for, so less of it is cut.
            say((f"  {call['event_id'][:_SHORT_ID]}  ", "cyan"), (text, style), lines=3 if style else 1)
        if more := len(items) - len(chosen) + story["left_out"].get(name, 0):
            where = "`log --session` has every call" if name in story["left_out"] else "--all lists them"
            say((f"  and {more:,} more; {where}", "dim"))
    if not sections:
        say(("No call names a file, command, host or recipient, and nothing was found.", ""))
    console.print()
    if servers := other_servers(story):
        say(("".join(phrase["text"] for phrase in servers), "dim"), lines=2)
    say(("`mcp-audit show ID` opens a call; `mcp-audit log --around ID` shows its neighbours.", "dim"))
    if story["files_written"]:
        say(("`mcp-audit sessions ID --diff` prints what its edits changed.", "dim"))
    if story["flagged"]:
        say(("`mcp-audit report ID --out FILE.html` writes this up for a colleague.", "dim"))


def _calls_for_each(story: Story) -> int:
    turns = turns_in(story)[:_MOST_PROMPTS]
    return max(_LINES_OF_CALLS // max(sum(1 + len(turn["subagents"]) for turn in turns), 1), 3)


def _course_line(row: CourseRow) -> list[tuple[str, str]]:
    notes = ", ".join(filter(None, (row["outcome"], "flagged" if row["flagged"] else "")))
    is_call = row["kind"] == "call"
    label = row["label"] + (" " if is_call else ": " if row["text"] else "")
    return [
        ("  " * row["depth"], ""),
        (row["event_id"] and f"{row['event_id'][:_SHORT_ID]}  ", "cyan"),
        (notes and f"[{notes}] ", "red" if row["flagged"] else cells.STYLES.get(row["outcome"], "dim")),
        (label, _COURSE_STYLES.get(row["kind"], "bold")),
        (
            row["text"] if is_call else " ".join(row["text"].split()),
            "bold" if row["kind"] == "prompt" else "",
        ),
    ]


def _sections(story: Story) -> Iterator[tuple[str, str, list[_Item]]]:
    yield "findings", "Findings", list(map(_finding, story["findings"]))
    yield "sent", "Sent off this machine", list(map(_sent, sent_rows(story)))
    # Ordinary flows that did not fit are not missed here, so this list counts nothing as left out.
    yield "", "Data passed", list(map(_flow, telling_flows(story)))
    yield "secrets", "Secrets seen", list(map(_secret, story["secrets"]))
    for one in touched_lists(story):
        yield one["key"], one["title"], [_touched(item, story["cwd"]) for item in one["rows"]]
    gaps = [
        _Item(
            gap["first"],
            gap["text"] + _times(gap["count"]),
            "yellow" if gap["kind"] in ("gap", *REMOVALS) else "",
        )
        for gap in story["gaps"]
    ]
    yield "gaps", "Gaps", gaps


def _finding(found: StoryFinding) -> _Item:
    state = "dismissed" if found["dismissed"] else "resolved" if found["resolution"] else found["severity"]
    text = f"{state} {found['rule']} in {name_of(found['first'])}{_times(found['calls'])}"
    said = found["excerpt"] if found["place"] and found["excerpt"] else found["why"] or found["excerpt"]
    return _Item(found["first"], f"{text}: {said}" if said else text, cells.STYLES.get(state, ""))


def _sent(row: SentRow) -> _Item:
    sent = row["sent"]
    note = f" ({row['count']})" if sent["calls"] > 1 or sent["unsure"] else ""
    text = f"{sent['label']}{note}: {''.join(phrase['text'] for phrase in row['what'])}"
    return _Item(sent["first"], text, "red" if sent["flagged"] else "yellow" if sent["secrets"] else "")


def _flow(flow: DataPassed) -> _Item:
    def named(call: CallRef) -> str:
        return f"{name_of(call)} ({call['subject']})" if "subject" in call else name_of(call)

    what = ", ".join(flow["names"]) if flow["kind"] == "credential" else ""
    text = f"{named(flow['source'])} -> {named(flow['target'])}: {what or _PASSED.get(flow['kind'], 'data')}"
    if flow["private"]:
        text += f", with data from {', '.join(map(named, flow['private']))}"
    if flow["outcome"] in ("denied", "held"):
        text = f"[{flow['outcome']}] {text}"
    return (
        _Item(flow["target"], f"[data_flow] {text}", "bold red")
        if flow["alarm"]
        else _Item(flow["target"], text)
    )


def _secret(secret: SecretSeen) -> _Item:
    def told(*parts: tuple[str, list[str]]) -> str:
        return ", ".join(f"{words} {', '.join(places)}" for words, places in parts if places)

    journey = told(
        ("went to", secret["went_to"]),
        ("and may have gone to" if secret["went_to"] else "may have gone to", secret["may_have_gone_to"]),
    )
    # A file or a host says more than which of the agent's own tools reached it.
    read, sent = (
        [tool for tool in tools if not (is_placed and tool.startswith(f"{BUILTIN}/"))]
        for tools, is_placed in ((secret["read_from"], secret["origins"]), (secret["sent_to"], journey))
    )
    tools = told(("read from", read), ("sent to" if journey else "given to", sent))
    text = " ".join(filter(None, (secret["title"], journey, tools and f"({tools})")))
    return _Item(secret["first"], text, "red" if journey else "")


def _touched(item: Touched, folder: str | None) -> _Item:
    return _Item(item["first"], touched_text(item, folder), "red" if item["flagged"] else "")


def touched_text(item: Touched, folder: str | None) -> str:
    """Notes come first, so that a long name cannot push them off the screen. A path starts at the session's folder."""
    name = within(folder, item["name"])
    notes = [
        word if count == item["calls"] else f"{count} {word}"
        for word, count in (("denied", item["denied"]), ("held", item["held"]), ("failed", item["failed"]))
        if count
    ]
    if item["flagged"] and not item["denied"]:
        notes.append("flagged")
    label = f"[{', '.join(notes)}] " if notes else ""
    return label + name + _times(item["calls"])


def _times(count: int) -> str:
    return f" ({count:,} times)" if count > 1 else ""


def _fair_share(lengths: Sequence[int]) -> int:
    """How many items of each list fit. A list takes a line for its title, and one more to say that it is cut."""
    shares = range(_LINES_OF_LISTS, 3, -1)
    return next((most for most in shares if sum(1 + min(n, most + 1) for n in lengths) <= _LINES_OF_LISTS), 3)


def _lasted(row: SessionRow) -> str:
    seconds = (parse_datetime(row["ended"]) - parse_datetime(row["started"])).total_seconds()
    return f"{seconds / 3600:.1f}h" if seconds >= 7200 else cells.duration(seconds * 1000)


def _short_ids(ids: list[str]) -> list[str]:
    """Some agents' ids begin with the time, so several may share their first characters. Names stay whole."""
    ordered = sorted(set(ids))
    needed = dict.fromkeys(ordered, _SHORT_ID)
    for one, other in pairwise(ordered):
        shared = next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(one))
        for name in one, other:
            needed[name] = max(needed[name], shared + 1)
    return [name if len(name) <= 24 else name[: needed[name]] for name in ids]
