"""Reading a whole JSON value, as a definition or as data, and turning the evidence into findings."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import cache
from typing import Any, NamedTuple

from mcp_audit_detectors import excerpts
from mcp_audit_detectors.custom import CustomRule
from mcp_audit_detectors.finding import Finding
from mcp_audit_detectors.hiding.readings import readings
from mcp_audit_detectors.judging import Evidence, gravest, rule_set, too_long
from mcp_audit_detectors.language.strings import distinct_strings, spell, walk
from mcp_audit_detectors.language.tool_context import ToolContext
from mcp_audit_detectors.results import evidence_in
from mcp_audit_detectors.rules import oversized_text
from mcp_audit_detectors.rules.rule import Spot

MAX_PER_RULE = 5  # findings of one rule and severity in one tool or result


class Examiner(NamedTuple):
    custom: list[tuple[CustomRule, Any]]
    mask: Callable[[str], str]

    def definition(
        self,
        value: Any,
        path: str,
        siblings: Collection[str] = (),
        is_guidance: bool = False,
        foreign: Collection[str] = (),
    ) -> list[Finding]:
        rules = rule_set(for_data=False)
        context = ToolContext(value, siblings, is_guidance, foreign)
        texts, unread = oversized_text.split_at_limit(rules.worth_reading(context.strings))
        some_odd = rules.looks_odd("\n".join(texts))
        evidence = {}
        for text in texts:
            if found := rules.evidence(text, context, some_odd and rules.looks_odd(text)):
                evidence[text] = gravest(found)
        for text in context.strings.difference(unread) if self.custom else ():
            if found := self._custom_evidence(text):
                evidence[text] = evidence.get(text, []) + found
        if unread:  # a prompt may honestly carry a whole book
            evidence[unread[-1]] = [too_long(unread[-1], "low" if is_guidance else "medium")]

        def examine(text: str) -> list[Evidence]:
            if len(text) > oversized_text.MOST_CHARACTERS:
                return []
            return gravest(rules.evidence(text, context, is_odd=True)) + self._custom_evidence(text)

        return self._report(value, path, context.name, evidence, examine) if evidence else []

    def data(self, value: Any, path: str, tool: str) -> list[Finding]:
        evidence = evidence_in(dict.fromkeys(text for text, _ in walk(value)))

        def examine(text: str) -> list[Evidence]:
            return evidence_in([text]).get(text, [])

        return self._report(value, path, tool, evidence, examine) if evidence else []

    def custom_only(self, value: Any, path: str, tool: str) -> list[Finding]:
        evidence = {text: found for text in distinct_strings(value) if (found := self._custom_evidence(text))}
        return self._report(value, path, tool, evidence, self._custom_evidence) if evidence else []

    def _custom_evidence(self, sent: str) -> list[Evidence]:
        texts = (
            [*(way.plain for way in readings(sent)), sent]
            if rule_set(for_data=False).looks_odd(sent)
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
            """The evidence to quote, by rule. It comes from the masked string, since the mask would not
            recognise a secret that has been cut or decoded.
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
