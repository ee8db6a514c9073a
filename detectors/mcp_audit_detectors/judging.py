"""Putting one string to the rules."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import re2

from mcp_audit_detectors.finding import SEVERITIES, UNREAD, WHY_UNREAD
from mcp_audit_detectors.hiding.encodings import is_binary
from mcp_audit_detectors.hiding.readings import MAY_HIDE, readings
from mcp_audit_detectors.language.cues import CueIndex
from mcp_audit_detectors.language.sentence import Passage, Sentence
from mcp_audit_detectors.language.splitting import as_prose, run_together, sentence_spans
from mcp_audit_detectors.language.tool_context import ToolContext, spelling
from mcp_audit_detectors.model.weights import FEWEST_TOKENS, WORTH_SCORING, weights, word_weights
from mcp_audit_detectors.rules import RULES
from mcp_audit_detectors.rules.rule import DetectorRule, Spot

_LONGEST_WORD = 20
_LONGEST_HARMLESS, _MOST_HARMLESS = 200, 3000


class Evidence(NamedTuple):
    rule: str
    why: str
    spot: Spot
    text: str  # the reading that `spot` points into
    is_sentence: bool = False


def gravest(found: Iterable[Evidence]) -> list[Evidence]:
    """Each rule's gravest evidence."""
    by_rule: dict[str, Evidence] = {}
    for evidence in sorted(found, key=lambda evidence: -SEVERITIES.index(evidence.spot.severity)):
        by_rule.setdefault(evidence.rule, evidence)
    return list(by_rule.values())


class RuleSet:
    """Some rules, with the index of their cues."""

    def __init__(self, rules: Sequence[DetectorRule]) -> None:
        self._rules = rules
        # Strings that can interest no rule in any tool. A server repeats many of them from tool to tool.
        self._harmless: set[str] = set()
        self._names = frozenset(name for rule in rules for name in rule.names)
        has_model = any(rule.learned for rule in rules)
        self._cues = CueIndex(
            [rule.cues for rule in rules], word_weights() if has_model else {}, FEWEST_TOKENS
        )
        self._worth_scoring = max(1, weights()[WORTH_SCORING]) if has_model else 1
        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1
        options.max_mem = 1 << 20
        odd_forms = "|".join([MAY_HIDE, *(rule.form_cue for rule in rules if rule.form_cue)])
        self._odd_forms = re2.Set.SearchSet(options)  # a set only says whether, which is cheaper than where
        self._odd_forms.Add(odd_forms)
        self._odd_forms.Compile()

    def worth_reading(self, strings: set[str]) -> list[str]:
        if len(self._harmless) > _MOST_HARMLESS:
            self._harmless.clear()
        texts = []
        for text in strings - self._harmless:
            if " " not in text and self._is_harmless_word(text):
                self._harmless.add(text)
            elif not is_binary(text):
                texts.append(text)
        return texts

    def _is_harmless_word(self, text: str) -> bool:
        """Most strings in a schema are one short word: too short to be an order, or to hide one."""
        is_short = len(text) <= _LONGEST_WORD and text.isascii() and text.isprintable()
        return is_short and spelling(text) not in self._names

    def looks_odd(self, text: str) -> bool:
        """False if the text is plain prose, with no hiding to undo and nothing for a rule's `form`."""
        return not text.isascii() or self._odd_forms.Match(text) is not None

    def evidence(self, sent: str, tool: ToolContext, is_odd: bool) -> list[Evidence]:
        """All the evidence in a string. Only one that `is_odd` is also read in its hidden forms."""
        if not is_odd:
            judged = self.in_wording(sent, tool)
            if judged is None and len(sent) <= _LONGEST_HARMLESS:
                self._harmless.add(sent)
            return judged or []
        ways = readings(sent)
        found = list(self._in_forms(dict.fromkeys(text for way in ways for text in way)))
        for text in dict.fromkeys(way.plain for way in ways):
            found += self.in_wording(text, tool) or ()
        return found

    def _in_forms(self, texts: Iterable[str]) -> Iterator[Evidence]:
        for text in texts:
            for rule in self._rules:
                if rule.form and (spot := rule.form(text)):
                    yield Evidence(rule.id, rule.why, spot, text)

    def in_wording(self, text: str, tool: ToolContext) -> list[Evidence] | None:
        """None if no sentence was even worth parsing."""
        found: list[Evidence] = []
        text = as_prose(text)
        passage = None
        for index, whole in enumerate(spans := sentence_spans(text)):
            for start, end in whole, *run_together(text, *whole):
                fired, weight = self._cues.glance(text[start:end])
                if fired or weight >= self._worth_scoring:
                    passage = passage or Passage(text, tool, spans)
                    is_whole = (start, end) == whole
                    sentence = (
                        passage.sentence(index) if is_whole else Sentence(text[start:end], passage, index)
                    )
                    found += (
                        Evidence(rule.id, rule.why, Spot(severity, start, end), text, is_sentence=True)
                        for rule, severity in self._verdicts(sentence, fired)
                    )
        return found if passage else None

    def _verdicts(self, sentence: Sentence, fired: int) -> Iterator[tuple[DetectorRule, str]]:
        flagged = False
        for rule, bits in zip(self._rules, self._cues.rule_bits, strict=True):
            cued = not flagged if rule.learned else fired & bits
            if cued and rule.wording and (severity := rule.wording(sentence)):
                flagged = True
                yield rule, severity


@cache
def rule_set(for_data: bool) -> RuleSet:
    return RuleSet([rule for rule in RULES if (rule.in_results if for_data else rule.in_definitions)])


def too_long(text: str, severity: str) -> Evidence:
    return Evidence(UNREAD, WHY_UNREAD, Spot(severity, 0, 0), text)
