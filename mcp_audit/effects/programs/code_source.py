"""Where a value in Python or JavaScript comes from, by the names that it is made of. Scopes are ignored."""

import re
from functools import cached_property
from itertools import islice

from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.tally import Tally

_LONGEST_EXPRESSION = 4000
_MOST_NAMES = 40
_MOST_VALUES = 4  # of one name
_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_PIECE = regex(rf"{_STRING}|[()\[\]{{}},;\n]")
_NAME = regex(rf"{_STRING}|(?<![\w.])(?:self\.|this\.)?([A-Za-z_]\w*+)")
_GETS_A_VALUE = regex(r"\b(?:(\w++) ?\+?=(?![=>]) *|with (?=[^\n]{1,300}? as (\w+):)|for (\w++) in )")
_PROMISED = regex(r"\.then\(\(?(\w+)")
_FUNCTION = regex(r"\b(?:def|function) (\w+)\((?:(?!\b(?:def|function) ).){0,1500}?\breturn ", re.DOTALL)


class Source:
    def __init__(self, text: str, tally: Tally) -> None:
        self._text, self._tally = text, tally

    def arguments_of(self, calls: re.Pattern[str], most: int) -> list[str]:
        """The first argument of each call. The pattern ends at the opening bracket."""
        return [self._expression_at(call.end()) for call in islice(calls.finditer(self._text), most)]

    def _expression_at(self, start: int) -> str:
        """The expression that begins there, up to the comma, bracket or line's end that closes it."""
        text = self._text[start : start + _LONGEST_EXPRESSION].lstrip()
        depth = 0
        for piece in _PIECE.finditer(text):
            depth += (piece[0] in "([{") - (piece[0] in ")]}")
            if depth < 0 or (depth == 0 and piece[0] in ",;\n"):
                text = text[: piece.start()]
                break
        self._tally.charge([text], is_parsed=True)
        return text

    def value_of(self, expression: str) -> str:
        """What a lone name is first set to. Any other expression is its own value."""
        starts = self._starts.get(expression)
        return self._expression_at(starts[0]) if starts else expression

    def behind(self, expression: str) -> str:
        """The expression, and those that give its names their values, a line for each."""
        expressions, seen = [expression], set[str]()
        for one in expressions:
            for name in _NAME.findall(one):
                if name in self._starts and name not in seen and len(seen) < _MOST_NAMES:
                    seen.add(name)
                    expressions += map(self._expression_at, self._starts[name][:_MOST_VALUES])
        return "\n".join(expressions)

    @cached_property
    def _starts(self) -> dict[str, list[int]]:
        """For each name, where the values that it is given or that it returns begin."""
        starts: dict[str, list[int]] = {}
        for found in (*_GETS_A_VALUE.finditer(self._text), *_FUNCTION.finditer(self._text)):
            starts.setdefault(found[found.lastindex or 0], []).append(found.end())
        for found in islice(_PROMISED.finditer(self._text), _MOST_NAMES):
            if (request := self._text.rfind("fetch(", 0, found.start())) >= 0:
                starts.setdefault(found[1], []).append(request)
        return starts
