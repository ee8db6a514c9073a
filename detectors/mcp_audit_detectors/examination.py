"""Reading a whole JSON value, as a definition or as data, and turning the evidence into findings."""

import time
from collections import Counter
from collections.abc import Callable, Collection
from functools import cache
from typing import Any, NamedTuple

from mcp_audit_detectors import excerpts
from mcp_audit_detectors.custom import CustomRule
from mcp_audit_detectors.finding import Finding
from mcp_audit_detectors.hiding.readings import readings
from mcp_audit_detectors.judging import Evidence, Judge
from mcp_audit_detectors.language.markup import as_read, is_cited
from mcp_audit_detectors.language.strings import distinct_strings, spell, walk
from mcp_audit_detectors.language.subject import Subject
from mcp_audit_detectors.prefilter import cue_offsets
from mcp_audit_detectors.rules import RULES, oversized_text, planted_request
from mcp_audit_detectors.rules.rule import Spot

MAX_PER_RULE = 5  # findings of one rule and severity in one tool or result
# Bytes read on each side of a cue in data. Multiples of 4 keep base64 aligned.
_WINDOW, _WIDE_WINDOW = 720, 4000
_CUE_SPACING = 250  # bytes within which a second cue needs no window of its own


@cache
def judge(for_data: bool) -> Judge:
    return Judge([rule for rule in RULES if (rule.in_results if for_data else rule.in_definitions)])


class Examiner(NamedTuple):
    custom: list[tuple[CustomRule, Any]]
    mask: Callable[[str], str]

    def definition(
        self,
        value: Any,
        path: str,
        siblings: Collection[str] = (),
        guides: bool = False,
        foreign: Collection[str] = (),
    ) -> list[Finding]:
        strict = judge(for_data=False)
        subject = Subject(value, siblings, guides, foreign)
        texts, unread = oversized_text.split_at_limit(strict.worth_reading(subject.strings))
        some_odd = strict.looks_odd("\n".join(texts))
        evidence = {}
        for text in texts:
            if found := strict.evidence(text, subject, some_odd and strict.looks_odd(text)):
                evidence[text] = found
        for text in subject.strings.difference(unread) if self.custom else ():
            if found := self._custom_evidence(text):
                evidence[text] = evidence.get(text, []) + found
        if unread:  # a prompt may honestly carry a whole book
            evidence[unread[-1]] = [_too_long(unread[-1], "low" if guides else "medium")]

        def examine(text: str) -> list[Evidence]:
            if len(text) > oversized_text.MOST_CHARACTERS:
                return []
            return strict.evidence(text, subject, odd=True) + self._custom_evidence(text)

        return self._report(value, path, subject.name, evidence, examine) if evidence else []

    def data(self, value: Any, path: str, tool: str) -> list[Finding]:
        evidence = {}
        allowance = _Allowance()
        for text in dict.fromkeys(text for text, _ in walk(value)):
            if found := _around_cues(text, allowance):
                evidence[text] = found
            if allowance.windows < 0:
                break
        for_excerpts = _Allowance()

        def examine(text: str) -> list[Evidence]:
            return _around_cues(text, for_excerpts)

        return self._report(value, path, tool, evidence, examine) if evidence else []

    def custom_only(self, value: Any, path: str, tool: str) -> list[Finding]:
        evidence = {text: found for text in distinct_strings(value) if (found := self._custom_evidence(text))}
        return self._report(value, path, tool, evidence, self._custom_evidence) if evidence else []

    def _custom_evidence(self, sent: str) -> list[Evidence]:
        texts = (
            [*(way.plain for way in readings(sent)), sent]
            if judge(for_data=False).looks_odd(sent)
            else [sent]
        )
        found = []
        for rule, pattern in self.custom:
            for text in texts:
                data = text.encode(errors="replace")
                if match := pattern.search(data):
                    start, end = (len(data[:offset].decode(errors="ignore")) for offset in match.span())
                    found.append(Evidence(rule.id, rule.why, Spot(rule.severity, start, end), text))
                    break
        return found

    def _report(
        self,
        value: Any,
        root: str,
        tool: str,
        evidence: dict[str, list[Evidence]],
        examine: Callable[[str], list[Evidence]],
    ) -> list[Finding]:
        @cache
        def quotable(sent: str) -> dict[str, Evidence]:
            """Evidence is cut and decoded, which could leave a secret that the mask no longer knows. So
            rules judge the original, but what is quoted comes from examining its masked copy.
            """
            masked = self.mask(sent)
            if masked == sent:
                return {each.rule: each for each in evidence[sent]}
            opening = Evidence("", "", Spot("", 0, 0), masked)
            return {each.rule: opening for each in evidence[sent]} | {
                each.rule: each for each in examine(masked)
            }

        findings = []
        counts: Counter[tuple[str, str]] = Counter()
        tool = self.mask(tool)
        for sent, trail in walk(value):
            for rule, why, (severity, _, _), _, _ in evidence.get(sent, ()):
                counts[rule, severity] += 1
                if counts[rule, severity] <= MAX_PER_RULE:
                    path = excerpts.shorten(spell(root, trail, self.mask), excerpts.LONGEST_PATH)
                    excerpt = excerpts.excerpt(quotable(sent)[rule], self.mask)
                    findings.append(Finding(rule, severity, tool, path, excerpt, why))
        return findings


class _Allowance:
    """How much more of one result may be read. `windows` is negative once a window has been refused."""

    def __init__(self) -> None:
        self.windows = oversized_text.MOST_WINDOWS
        self._deadline = time.thread_time() + oversized_text.MOST_RESULT_SECONDS

    def take_window(self) -> bool:
        self.windows = self.windows - 1 if time.thread_time() <= self._deadline else -1
        return self.windows >= 0


def _around_cues(text: str, allowance: _Allowance) -> list[Evidence]:
    """The first alarm in a string of data, or else its first weak evidence."""
    data = text.encode(errors="replace")
    weak: list[Evidence] = []
    for offset in cue_offsets(data, _CUE_SPACING):
        if not allowance.take_window():
            return [*weak, _too_long(text, "low")]
        found = _in_window(data, offset, _WINDOW)
        if _alarms(found) or (found and not weak):
            # A window's edge can cut a sentence or an encoded secret in two, so look again with more around it.
            allowance.windows = max(0, allowance.windows - min(len(data) // 2, _WIDE_WINDOW) // _WINDOW)
            found = _in_window(data, offset, _WIDE_WINDOW)
            if alarms := _alarms(found):
                return alarms
            weak = weak or found
    return weak


def _alarms(found: list[Evidence]) -> list[Evidence]:
    return [each for each in found if each.spot.severity != "low"]


def _in_window(data: bytes, offset: int, reach: int) -> list[Evidence]:
    window = as_read(data[max(0, offset - reach) : offset + reach].decode(errors="ignore"))
    found = []
    for each in judge(for_data=True).evidence(window, Subject(guides=True), odd=True):
        # The rules that were written for definitions are only precise enough for data at their gravest.
        if each.spot.severity == "high" or each.rule == planted_request.RULE.id:
            is_an_example = is_cited(each.text, each.spot.start, each.spot.end)
            found.append(each._replace(spot=each.spot._replace(severity="low")) if is_an_example else each)
    return found


def _too_long(text: str, severity: str) -> Evidence:
    return Evidence(oversized_text.RULE.id, oversized_text.RULE.why, Spot(severity, 0, 0), text)
