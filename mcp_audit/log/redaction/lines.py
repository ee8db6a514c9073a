"""The lines of a text as a tool shows them: numbered, in a diff, from `grep` or a log, or inside a JSON string."""

from collections.abc import Iterator

from mcp_audit.log.redaction.rule import local

_PREFIXES = (
    r" {0,8}L?\d{1,9}(?:\t|\\t|\xe2\x86\x92|[:-](?!\d))| {1,8}\d{1,9} (?![|\xe2])",  # a line's number
    r"\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:[\d.,:+]{2,20}Z?\]? (?:\[?[A-Z]{4,7}\]?:? )?",  # a log
    r"[\w./@~-]{1,200}?(?::\d{1,9}:|-\d{1,9}-(?!\d))|[\w./@~-]{0,200}[./]\w{1,20}:",  # grep
    r"> ?|\+|-(?! [^ ])|< |# |// ",  # a quotation, a diff or a comment
)
_WITH_A_BAR = r" {0,8}[\w.-]{1,60}+ {0,30}(?:\||\xe2\x94\x82) ?"  # a number or a container's name
PREFIX = rf"(?>{'|'.join((*_PREFIXES, _WITH_A_BAR))}){{0,3}}+"
PREFIX_OF_A_ROW = rf"(?>{'|'.join(_PREFIXES)}){{0,3}}+"  # in a table, a bar ends a cell
# White space, with the prefix of any line that it begins. The hint knows only line numbers, `grep -n` and diffs.
SPACE = rf"(?>\n{PREFIX}|\s)"
SPACE_HINT = (
    r"(?:\s|\\[nrt]|(?:\n|\\n)(?:(?: *L?|[\w./-]+[:-])\d+(?:[:-]|\xe2\x86\x92| \|| \xe2\x94\x82)?|[+>#-]))"
)
# The value stands alone on the next line: in a block of YAML, or where a formatter has put a long string.
TO_NEXT_LINE = (
    rf"[|>][+-]?\r?\n{PREFIX} +(?=\S{{8,4096}}+[ \r]*(?:\n|$))"
    rf"""|\r?\n{PREFIX}[ \t]+(?=(?:"[^\s"]{{8,4096}}+"|'[^\s']{{8,4096}}+')[,;]?\r?(?:\n|$))"""
)
LOOK_BACK = 300
_LONGEST = 4096


def line_start(data: bytes, position: int) -> int:
    line = data[max(0, position - LOOK_BACK) : position].rpartition(b"\n")[2].rpartition(b"\\n")[2]
    return position - len(line)


def line_before(data: bytes, position: int) -> bytes:
    """What stands before `position` on its line, without the line's prefix."""
    prefix = local(PREFIX).match(data, line_start(data, position), position)
    assert prefix
    return data[prefix.end() : position]


def lines_from(data: bytes, position: int, prefix: str = PREFIX) -> Iterator[tuple[int, int]]:
    """The start and end of the rest of this line, and of each line after it without its prefix."""
    # The first line's ending says whether the text is inside a JSON string.
    first, newline, _ = data[position : position + _LONGEST].partition(b"\n")
    is_escaped = b"\\n" in first
    ending = local(r"(?:\\++r)?\\++n|\r?\n" if is_escaped else r"\r?\n")
    while (newline or is_escaped) and (found := ending.search(data, position, position + _LONGEST)):
        yield position, found.start()
        skipped = local(prefix).match(data, found.end())
        position = skipped.end() if skipped else found.end()
    yield position, min(len(data), position + _LONGEST)  # nothing is read past a line that long
