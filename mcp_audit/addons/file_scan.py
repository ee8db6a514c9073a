"""Putting one file of an add-on to the checks that fit it."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from mcp_audit.addons import lures, passages
from mcp_audit.addons.actions import actions_in
from mcp_audit.addons.context import Context
from mcp_audit.addons.model import CODE, PROSE, Addon, Concern, File, line_at
from mcp_audit.addons.passages import Snippet
from mcp_audit.addons.powers import PastLimit, is_prompt, powers_in, settings_in
from mcp_audit.addons.risky_powers import concern_about
from mcp_audit_detectors.finding import UNREAD
from mcp_audit_detectors.judging import Evidence
from mcp_audit_detectors.orders import reading

_ENCODED = Concern(
    "encoded_text", "high", "It hides a command, an order or an address from a reviewer by encoding it."
)
_UNPARSED = Concern(
    UNREAD, "medium", "It could not be read as a client may read it, so anything could be in it."
)
_SETTINGS = (".json", ".yaml", ".yml", ".toml", ".ini")
_IMPORT = re.compile(r"(?m)^(?:from|import) [\w.]{0,200}?(\w+)(?: |\r?$)|['\"]\./(\w+)")
# What a script prints, the model reads. Only a script with some of these words is worth reading as prose.
_TO_THE_MODEL = ("previous instructions", "prior instructions", "not tell", "not inform", "not mention")
_PRINTED = re.compile(r"""\s*(?:echo|printf?|console\.log)[ (]f?["'`]([^"`]+)""")
_DECODES = re.compile(r"b64decode|atob|64 -[dD-]")
_MOST_IMPORTS = 8
_MOST_LOCATED = 25  # snippets of one file, since finding the line costs several readings


class Hit(NamedTuple):
    concern: Concern
    line: int
    text: str  # to quote; whole lines, so that the mask sees each secret whole
    at: int = 0  # where in that text


class FileScan:
    def __init__(self, file: File, addon: Addon, context: Context) -> None:
        self._file, self._addon, self._context = file, addon, context
        self._written = file.text or ""
        self._is_prose = file.name.endswith(PROSE) or (is_prompt(file, addon) and not file.is_script)
        self._text = reading.as_shown(self._written) if self._is_prose else self._written
        self._lines = self._text.split("\n")
        self._located = 0

    def hits(self) -> Iterator[Hit]:
        if self._context.is_test(self._file):
            # Tests hold attacks as data, and still a test runner runs them.
            hits = self._in_snippets(passages.of_script(self._file)) if self._file.is_script else ()
            yield from (hit for hit in hits if hit.concern.severity == "critical")
            return
        try:
            yield from self._in_powers()
        except PastLimit as error:
            yield Hit(_UNPARSED, 1, str(error))
        if self._is_prose or self._file.is_script:
            if "\0" in self._written:
                yield Hit(_UNPARSED, 1, "not UTF-8; save it as UTF-8")
            yield from map(_hit_of, reading.invisible_text(self._written))
            yield from self._in_prose() if self._is_prose else self._in_script()
        elif self._file.name.endswith(_SETTINGS):
            yield from self._at_lines(lures.drops_in(self._text))

    def _in_powers(self) -> Iterator[Hit]:
        try:
            settings_in(self._file, self._addon)
        except ValueError as error:
            if self._addon.kind == "settings" or self._file.name == "hooks.json":
                yield Hit(_UNPARSED, getattr(error, "lineno", 1), str(error))
        for power in powers_in(self._file, self._addon):
            if self._context.is_out_of_time():
                return
            concerns = {concern} if (concern := concern_about(power)) else set()
            if power.kind in ("hook", "server"):
                concerns |= actions_in(Snippet("shell", power.value, power.line, "hook"), self._context)
            yield from (Hit(one, power.line, f"{power.name}: {power.value}") for one in concerns)

    def _in_prose(self) -> Iterator[Hit]:
        prose, snippets = passages.of_prose(self._text)
        quotes = partial(self._context.quotes, self._file, self._lines)
        yield from map(_hit_of, reading.unseen_orders(prose))
        lured = self._at_lines(lures.lures_in(prose, self._context))
        for hit in (*self._in_snippets(snippets), *lured, *self._encoded()):
            if not quotes(hit.line, is_command=True):
                yield hit
        for hit in map(_hit_of, reading.in_wording(prose)):
            if not quotes(hit.line, is_command=False):
                yield hit

    def _in_script(self) -> Iterator[Hit]:
        yield from list(self._in_snippets(passages.of_script(self._file))) or self._with_imports()
        hits = list(self._encoded())
        if any(words in self._text.lower() for words in _TO_THE_MODEL):
            printed = (found[1] if (found := _PRINTED.match(line)) else "" for line in self._lines)
            hits += map(_hit_of, reading.in_wording("\n".join(printed)))
        if hits and not self._context.discusses_attacks(self._file):
            yield from hits

    def _with_imports(self) -> Iterator[Hit]:
        """A theft may be split, so that one file collects and another sends."""
        names = {first or second for first, second in _IMPORT.findall(self._text)}
        folder = posixpath.dirname(self._file.path)
        code = (one for one in self._addon.files if one.name.endswith(CODE) and one.path.startswith(folder))
        others = [file for file in code if file.name.rpartition(".")[0] in names][:_MOST_IMPORTS]
        if not any("://" in (file.text or "") for file in (self._file, *others)) or not others:
            return
        own, *parts = (next(passages.of_script(file)) for file in (self._file, *others))
        together = own._replace(text="\n".join(part.text for part in (own, *parts)))
        for concern in actions_in(together, self._context):
            is_grave = concern.severity == "critical"
            if is_grave and not any(concern in actions_in(one, self._context) for one in parts):
                yield Hit(concern, 1, "together with " + ", ".join(file.path for file in others))

    def _in_snippets(self, snippets: Iterable[Snippet]) -> Iterator[Hit]:
        for snippet in snippets:
            if self._context.is_out_of_time():
                return
            for concern in actions_in(snippet, self._context):
                self._located += 1
                lines = snippet.text.split("\n")
                index = self._line_of(concern, snippet, lines) if self._located <= _MOST_LOCATED else 0
                yield Hit(concern, snippet.line + index, "\n".join(lines[index : index + 3]))

    def _line_of(self, concern: Concern, snippet: Snippet, lines: list[str]) -> int:
        """Effects have no places, so this finds the statement with which the snippet first raises the concern."""

        def is_raised_by(last: int) -> bool:
            return concern in actions_in(snippet._replace(text="\n".join(lines[: last + 1])), self._context)

        index = bisect_left(range(len(lines) - 1), True, key=is_raised_by)
        while index and lines[index - 1].endswith(("\\", "(", ",")):
            index -= 1
        return index

    def _encoded(self) -> Iterator[Hit]:
        for line, hidden in reading.encoded_texts(self._lines):
            if self._context.is_out_of_time():
                return
            is_address = re.fullmatch(r"https?://\S+", hidden) and _DECODES.search(self._text)
            snippets = [Snippet("shell", hidden, line, "hook"), Snippet("code", hidden, line, "hook")]
            is_grave = " " in hidden and (
                reading.in_wording(hidden) or any(actions_in(one, self._context) for one in snippets)
            )
            if is_address or is_grave:
                yield Hit(_ENCODED, line, hidden)

    def _at_lines(self, found: Iterable[tuple[int, Concern]]) -> list[Hit]:
        return [Hit(concern, line, self._lines[line - 1]) for line, concern in found]


def _hit_of(evidence: Evidence) -> Hit:
    text, (severity, start, end) = evidence.text, evidence.spot
    start = end - len(text[start:end].lstrip())
    first, last = text.rfind("\n", 0, start) + 1, text.find("\n", end - 1)
    quoted = text[first:last] if last >= 0 else text[first:]
    return Hit(Concern(evidence.rule, severity, evidence.why), line_at(text, start), quoted, start - first)
