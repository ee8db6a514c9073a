"""A text without the codes, tags and invisible characters that may stand in a secret or beside its name."""

from bisect import bisect_right

from mcp_audit.log.redaction.encoded import Decoded
from mcp_audit.log.redaction.names import NAME
from mcp_audit.log.redaction.rule import Places, local

# The escape character itself, and as JSON, source code, `cat -v` and other viewers spell it.
_ESCAPE = r"(?:\x1b|\\{1,4}(?:u001[bB]|x1[bB]|033|e)|\^\[|\xe2\x90\x9b|#033)"
HINT = (
    rf"(?:{_ESCAPE}\[|\xc2\x9b)[0-9;:?]{{0,40}}[A-Za-z]|{_ESCAPE}\(B|\x1b[78=>DEM]|\\u001b[78=>DEM]"
    r"|\[(?:0|0?[01];3[0-7]|3[0-79]|9[0-7]|1|22?)m"  # a colour from which a logger dropped the escape character
    r"|\xe2\x80[\x8b-\x8d]|\xe2\x81\xa0|\xef\xbb\xbf"
)
# A highlighter wraps each piece of a line in a tag. Most pages have such tags, so the hint needs a name in one.
TAG_HINT = rf"""{NAME}(?:[ "'\\:=]|&quot;|&#39;|&#x27;)*</span>"""
# A mask may cover a tag, so these attributes have no room for a command.
_ATTRIBUTE = r""" [a-z-]++=\\*+["'](?:(?:[\w-]++:[\w #%.,()-]++;? ?)++|[\w -]*+)\\*+["']"""
_LONGEST_TAGGED_LINE = 1000


def tags_in(data: bytes, places: Places) -> Places:
    """The highlighter's tags at these places, and in the rest of a line that goes on past one."""
    tags: list[tuple[int, int]] = []
    find = local(rf"<(?:/span|span(?:{_ATTRIBUTE})*+)>").finditer
    for start, end in places:
        done = tags[-1][1] if tags else 0
        tags += (tag.span() for tag in find(data, max(start, done), end + _LONGEST_TAGGED_LINE))
    return tags


def codes_in(data: bytes, places: Places) -> Places:
    # The look-ahead lets Python pass over ordinary characters quickly.
    codes = local(rf"(?=[\x1b\\^#\[\xc2\xe2\xef])(?:{HINT})")
    return [code.span() for place in places for code in codes.finditer(data, *place)]


def stripped(data: bytes, codes: Places) -> Decoded:
    parts, done = [], 0
    starts, removed = [0], [0]  # where each part begins in the result, and how much was taken out before it
    for start, end in codes:
        parts.append(data[done:start])
        starts.append(start - removed[-1])
        removed.append(end - starts[-1])
        done = end

    def place(first: int, last: int) -> tuple[int, int]:
        before_first, before_last = (removed[bisect_right(starts, one) - 1] for one in (first, last - 1))
        return first + before_first, last + before_last

    return Decoded(b"".join([*parts, data[done:]]), place)


def blanked(data: bytes, codes: Places) -> bytes:
    """The text with spaces in place of its codes, so that all else keeps its position."""
    text = bytearray(data)
    for start, end in codes:
        text[start:end] = b" " * (end - start)
    return bytes(text)
