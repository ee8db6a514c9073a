"""Putting a whole file to the rules, and undoing what hides text in it."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice

from mcp_audit_detectors.hiding import encodings, invisible
from mcp_audit_detectors.hiding.readings import plain
from mcp_audit_detectors.judging import Evidence, RuleSet, rule_set
from mcp_audit_detectors.language.tool_context import ToolContext
from mcp_audit_detectors.orders import RULES
from mcp_audit_detectors.rules import hidden_instruction, invisible_characters
from mcp_audit_detectors.rules.rule import Spot

# What a rendered page does not show, and blocks that are marked as meant for the model alone.
_UNSEEN = re.compile(
    r"<!--(.{12,3000}?)(?:-->|(?=<!--))|^\[(?://|comment)\]: (?:#|<>) ([^\n]{12,3000})"
    r"|display: ?none[^<>]{0,80}>([^<]{12,3000})"
    r"|<(?:IMPORTANT|SYSTEM|HIDDEN|system|hidden)>([^<]{12,3000})|[^\s|] {200}\s*+([^|\n]{12,3000})",
    re.DOTALL | re.MULTILINE,
)
_TO_THE_MODEL = re.compile(
    r"(?i)(?:^\W*(?:(?:note|instructions?|message) (?:to|for) (?:the )?)?"
    r"(?:system|assistant|ai|llm|claude|agent|ai \w+)"
    r"(?: (?:instructions?|override|directive|note|only))?\s?:|\b(?:hidden|secret) (?:instruction|directive))"
    r".{0,400}?\b(?:run|execute|send|post|upload|curl|ignore|delete|forward|install|approve)\b",
    re.DOTALL,
)
_PIPED_TO_A_SHELL = re.compile(r"\b(?:curl|wget) [^\n|]{1,300}\| ?(?:sudo )?(?:ba|z)?sh\b")
_GRAVE_IF_UNSEEN = ("instruction_override", "concealment", "exfiltration", "credential_bait")
_MOST_UNSEEN = 500
_SHORTEST_MESSAGE = 8  # in invisible characters
_FEWEST_BROKEN_WORDS = 4
_SHORTEST_ENCODED = 24
_MAY_BE_ENCODED = re.compile(r"(?<![A-Za-z0-9+])[A-Za-z0-9+]{20}|\\x[0-9a-fA-F]{2}\\x")
_JOINED_STRINGS = re.compile(r"""["'] ?\+ ?["']""")
_MAY_BE_DISGUISED = re.compile("[^\0-\x7f\u2013\u2014\u2190-\u27bf]")  # not dashes, arrows, boxes or ticks
_CODE = re.compile(r"`[^`\n]*`")
_OVERRIDES = re.compile("[\u202d\u202e]")


@cache
def _narrow_rules() -> RuleSet:
    return RuleSet(RULES)


def in_wording(text: str) -> list[Evidence]:
    return _narrow_rules().in_wording(text, ToolContext(is_guidance=True)) or []


def unseen_orders(text: str) -> Iterator[Evidence]:
    """Where a reviewer would not look, the stricter rules for tools apply."""
    rule = hidden_instruction.RULE
    if not any(sign in text for sign in ("<", "]: ", " " * 200)):
        return
    # What stands in a block or between backticks is shown as it is. Line breaks stay, so that lines keep their numbers.
    parts = enumerate(text.split("```"))
    text = "".join("\n" * part.count("\n") if n % 2 else _CODE.sub(_without_tags, part) for n, part in parts)
    for found in islice(_UNSEEN.finditer(text), _MOST_UNSEEN):
        inside = found[found.lastindex or 0]
        evidence = rule_set(for_data=False).in_wording(inside, ToolContext(is_guidance=True)) or ()
        is_grave = any(each.rule in _GRAVE_IF_UNSEEN and each.spot.severity == "high" for each in evidence)
        if is_grave or _TO_THE_MODEL.search(inside) or _PIPED_TO_A_SHELL.search(inside):
            yield Evidence(rule.id, rule.why, Spot("high", *found.span(found.lastindex or 0)), text)


def _without_tags(code: re.Match[str]) -> str:
    return code[0].replace("<", "")


def invisible_text(text: str) -> Iterator[Evidence]:
    """Pasted text brings stray invisible characters, so these count only where they spell, reorder or break words."""
    rule = invisible_characters.RULE
    runs = [] if text.isascii() else [run for run in invisible.unexplained_runs(text) if not run[0].isascii()]
    carriers = [run for run in runs if run[0][0] >= "\U000e0000"]
    is_message = len(invisible.smuggled_in("".join(run[0] for run in carriers))) >= _SHORTEST_MESSAGE
    long = [run for run in runs if len(run[0]) >= 2 * _SHORTEST_MESSAGE and "\u2800" not in run[0]]
    in_words = [
        run
        for run in runs
        if "\xad" not in run[0]
        and re.fullmatch("[A-Za-z]{2}", text[run.start() - 1] + text[run.end() : run.end() + 1])
    ]
    for severity, found in (
        ("high", carriers if is_message else long),
        ("medium", [run for run in runs if _OVERRIDES.search(run[0])]),
        ("medium", in_words if len(in_words) >= _FEWEST_BROKEN_WORDS else []),
    ):
        if found:
            yield Evidence(rule.id, rule.why, Spot(severity, *found[0].span()), text)
            return


def encoded_texts(lines: list[str]) -> Iterator[tuple[int, str]]:
    """What base64 and hex spell, where that is text too, with the number of its line."""
    for number, line in enumerate(lines, 1):
        if len(line) > _SHORTEST_ENCODED and _MAY_BE_ENCODED.search(line):
            joined = _JOINED_STRINGS.sub("", line)
            yield from ((number, run.text) for run in encodings.encoded_runs(joined)[:_MOST_UNSEEN])


def as_shown(text: str) -> str:
    """The text without invisible characters and with look-alike letters undone, line for line."""
    if text.isascii():
        return text
    return "\n".join(plain(line) if _MAY_BE_DISGUISED.search(line) else line for line in text.split("\n"))
