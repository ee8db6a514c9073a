"""The further values of one name: the new one beside the old in a plan or a diff, a fallback, or the rest of a list."""

from collections.abc import Iterator

from mcp_audit.log.redaction import lines, names
from mcp_audit.log.redaction.names import CLEAR_NAME, Strength
from mcp_audit.log.redaction.rule import SecretRule, Span, local
from mcp_audit.log.redaction.values import Value, name_at, secret_span, value_at, whole_value

_STRING = r"""\\*+"(?:[^"\\\n]|\\++[^"\n]){0,400}+\\*+"|'[^'\n]{0,400}+'"""
_ARROW = r"(?:-{1,2}>|={1,2}>|\xe2\x86\x92|\\u003e)"
# A value and what joins it to the next: a table's bar, an arrow, an operator, or the name again as in `sed`.
_JOINED = (
    r"(?<=\| )\S{1,200}+ ++\| ++|"
    rf"(?:(?P<string>{_STRING}|\([a-z ]++\)|null\b)|\S{{1,200}}+)"
    rf"(?: *+(?P<arrow>{_ARROW}) *+| (?:[+/]|\|\||\?\?|or|to) |(?<=[a-z]:) )"
)
_WORD_DIFF = r"""\[-["']?(\S+?)["',;]*-\]|\{\+["']?(\S+?)["',;]*\+\}"""


def further_values(data: bytes, position: int) -> Iterator[Value]:
    """The values that follow the one at `position`. Only an arrow between strings makes any string count."""
    while word := local(_WORD_DIFF).match(data, position, position + 500):
        yield whole_value(data, *word.span(word.lastindex or 0))
        position = word.end()
    before = data[max(0, position - 80) : position]
    is_list = b"[" in before and local(rf"\[{lines.SPACE}*+$").search(before)
    joined = local(rf"(?:{_STRING}),{lines.SPACE}{{0,80}}+" if is_list else _JOINED)
    while (link := joined.match(data, position)) and (value := value_at(data, position := link.end())):
        is_change = not is_list and link["string"] and link["arrow"] and value.quoted
        if not (is_change or value.is_generated or names.looks_like_a_password(value.text(data))):
            return
        yield value


def _read_sentence(data: bytes, start: int, end: int) -> Iterator[Span]:
    name, *_ = name_at(data, start, end)
    strength, old = names.strength_of(name), value_at(data, end)
    if old and strength >= Strength.TOKEN and (new := next(further_values(data, end), None)):
        yield from secret_span(data, old, name, strength)
        yield from secret_span(data, new, name, strength)


RULE = SecretRule(
    "change_in_words",
    rf"""{CLEAR_NAME}[\\"'`]*(?: was)?(?: (?:changed|updated|rotated|reset))? from """,
    _read_sentence,
    hits=[
        'password changed from "«sunshine»" to "«Plum7orchard»"',
        "Set token from «a1b2c3d4» to «Plum7orchard».",
    ],
    misses=["Move the token from header to cookie", "password changed from 10.0.0.7"],
)
