"""A report as HTML or Markdown. In both, every value is escaped unless it is marked as our own words."""

import re
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from importlib.resources import files
from typing import Any, Literal, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from mcp_audit._version import __version__
from mcp_audit.effects.call import BUILTIN
from mcp_audit.reports.contents import ReportContents
from mcp_audit.story.course import about_agent, about_changes, course_of, turns_in
from mcp_audit.story.lists import other_servers, sent_rows, touched_lists
from mcp_audit.story.model import is_imported, name_of, within
from mcp_audit.story.narrative import narrative_of
from mcp_audit.story.phrases import counted
from mcp_audit.story.picture import arrows_of, picture_of
from mcp_audit.text import shorten, visible

ReportFormat = Literal["html", "md"]

_MOST_ITEMS = 30  # of one list; the receipt has every call
_MOST_PROMPTS, _MOST_CALLS = 60, 15  # and the calls under each
_LONGEST_VALUE = 700
_DIFF_CLASSES = {"+": "added", "-": "removed", "@": "muted"}


class Evidence(NamedTuple):
    """The signed receipt that goes with a report. Files are named without their folder."""

    receipt: str
    sha256: str
    events: int
    key_file: str
    key_id: str
    log_verified: bool


def render(contents: ReportContents, evidence: Evidence, form: ReportFormat) -> str:
    story, style = contents.story, _resource("report.css")
    return (
        _environment(form)
        .get_template(f"report.{form}.jinja")
        .render(
            **contents._asdict(),
            evidence=evidence,
            told=narrative_of(story),
            picture=picture_of(story),
            arrows=sorted(
                arrows_of(story), key=lambda one: (one.target["timestamp"], one.source["timestamp"])
            ),
            about_agent=about_agent(story),
            course=(course := course_of(story, _MOST_PROMPTS, _MOST_CALLS)),
            more_prompts=len(turns_in(story)) - len(course),
            about_changes=about_changes(story["changes"]),
            sent=sent_rows(story),
            other_servers=other_servers(story),
            lists=touched_lists(story),
            limits=_limits(contents, evidence),
            check_script=_resource("check_receipt.txt").rstrip(),
            style=Markup(style),
            style_hash=b64encode(sha256(style.encode()).digest()).decode(),
            version=Markup(__version__),
            written=datetime.now(UTC).isoformat(),
            most=_MOST_ITEMS,
        )
    )


def _resource(name: str) -> str:
    return (files("mcp_audit.reports") / "templates" / name).read_text("utf-8")


def _limits(contents: ReportContents, evidence: Evidence) -> list[str]:
    """What the log cannot tell, besides the story's gaps."""
    sources = contents.story["sources"]
    limits = [
        "The log's hash chain was intact when this was written. Someone with the user's own rights could still "
        "have rewritten the whole log, or cut off its end."
        if evidence.log_verified
        else "The log's hash chain did NOT verify, so lines may have been changed, added or removed.",
        "The log holds what calls asked for and returned. It cannot show what a server or a command did beyond "
        "that, or anything of a server that was not being recorded.",
    ]
    if {"hook", "import"}.isdisjoint(sources) and BUILTIN not in contents.story["servers"]:
        limits.append("No hook recorded the agent's own tools, such as its shell and its file edits.")
    if "import" in sources:
        limits.append(
            "Lines imported from the agent's transcript are evidence only from the import on. "
            "Their user and machine are those of whoever imported them."
        )
    if "model" not in sources and not contents.story["prompts"]:
        limits.append("What the user asked for and what the model said were not recorded.")
    limits.append(
        "Findings come from pattern matching, which can miss an attack or flag honest work. A secret of an "
        "unknown form is not masked, and data that the model rewords is not followed."
    )
    return limits


def _environment(form: ReportFormat) -> Environment:
    environment = Environment(
        loader=PackageLoader("mcp_audit.reports"),
        autoescape=form == "html",
        finalize=_as_html if form == "html" else _as_markdown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    own_words: Callable[[str], Markup] = escape if form == "html" else Markup
    environment.filters |= {
        "own": own_words,
        "counted": lambda count, noun: Markup(counted(count, noun)),
        "number": lambda count: Markup(f"{count:,}"),
        "utc": _utc,
        "word": _word,
        "call_name": name_of,
        "is_imported": is_imported,
        "within": lambda path, folder: within(folder, path),
        "one_line": lambda text: " ".join(text.split()),
        "diff": _html_diff if form == "html" else _markdown_diff,
        "flagged_first": _flagged_first,
    }
    return environment


def _as_html(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return escape(visible(shorten(value, _LONGEST_VALUE)))


def _as_markdown(value: object) -> object:
    """In a code span, no renderer makes a link, an image, a mention or HTML of anything."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    text = visible(shorten(value, _LONGEST_VALUE)).strip() or "-"
    fence = "`" * (_longest_backticks(text) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _diff_lines(lines: list[str]) -> list[str]:
    return [visible(shorten(line, _LONGEST_VALUE), keep="\t") for line in lines]


def _html_diff(lines: list[str]) -> Markup:
    line_of = Markup('<span class="{}">{}</span>').format
    body = lines[2:]  # the headers repeat the file's name
    return Markup("").join(line_of(_DIFF_CLASSES.get(line[:1], ""), line) for line in _diff_lines(body))


def _markdown_diff(lines: list[str]) -> Markup:
    text = "\n".join(_diff_lines(lines))
    fence = "`" * max(_longest_backticks(text) + 1, 3)
    return Markup(f"{fence}diff\n{text}\n{fence}")


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _utc(timestamp: str) -> str:
    """The index writes every time in UTC, in this one form."""
    return Markup.escape(timestamp[:19].replace("T", " "))


def _word(name: str) -> str:
    """A rule, flag, severity or outcome as plain words. Any other text stays a value to be escaped."""
    return Markup(name.replace("_", " ")) if re.fullmatch("[a-z_]{1,40}", name) else name


def _flagged_first(items: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    return sorted(items, key=lambda item: not item["flagged"])
