"""A shortcut for a large text that assigns to one name again and again, such as a log full of `token=...`.

Reading each assignment would cost many times as much as the rest of the message. So a few parts of the text are
read, and one substitution then replaces the assignments like theirs with a marker, which no rule takes notice of.
Only the secrets in those parts get fingerprints.
"""

import re
from collections import Counter
from typing import NamedTuple

from mcp_audit.log.redaction import assignments, names
from mcp_audit.log.redaction.names import Strength
from mcp_audit.log.redaction.rule import Span, linear, local, mask

LARGE = 16 * 1024
_PART = 1024
_PARTS = 4
_FEWEST_REPEATS = 400
_FEWEST_IN_A_PART = 4
_MARKERS = [bytes([byte]) for byte in range(0xF8, 0x100)]  # UTF-8 has none of these
# A name with the separator and any quote after it.
_HEAD = r"""(?<![\w.-])([A-Za-z_.-][\w.-]{0,60}+)[\\"' ]{0,4}+[:=][\\"' ]{0,4}+"""


class Shortened(NamedTuple):
    data: bytes
    replacements: list[bytes]  # what each marker stands for
    secrets: list[Span]  # of the parts that were read, so their positions mean nothing here
    is_sample: bool = False  # more secrets were masked than these

    def restore(self, masked: bytes) -> bytes:
        for marker, replacement in zip(_MARKERS, self.replacements, strict=False):
            masked = masked.replace(marker, replacement)
        return masked


def shorten(data: bytes) -> Shortened:
    heads: Counter[tuple[bytes, str]] = Counter()
    masks: dict[bytes, str] = {}
    secrets = []
    for offset in range(0, len(data), len(data) // _PARTS + 1):
        part = data[offset : offset + _PART]
        if len(linear(assignments.RULE.hint).findall(part)) < _FEWEST_IN_A_PART:
            continue
        spans = {span.start: span for span in assignments.RULE.find(part) if span.end < len(part)}
        secrets += [
            span._replace(secret=span.secret or part[span.start : span.end]) for span in spans.values()
        ]
        for head in local(_HEAD).finditer(part):
            heads[head.group(), head[1].decode()] += 1
            if head.end() in spans:
                masks[head.group()] = spans[head.end()].name
    if not heads or any(marker in data for marker in _MARKERS):
        return Shortened(data, [], [])
    replacements: list[bytes] = []
    for (text, name), count in heads.most_common(20):
        if (
            count < _FEWEST_IN_A_PART
            or not linear(names.NAME).search(text)
            or data.count(text) < _FEWEST_REPEATS
        ):
            continue
        for value, shown in _substitutions(text, name, masks.get(text)):
            if len(replacements) < len(_MARKERS):
                # The look-behind comes second, since a pattern that begins with plain text is searched for quickly.
                pattern = rb"%b(?<![\w.-]%b)%b" % (re.escape(text), re.escape(text), value)
                data = re.sub(pattern, _MARKERS[len(replacements)], data)
                replacements.append(text + shown)
    is_sample = any(b"[REDACTED:" in replacement for replacement in replacements)
    return Shortened(data, replacements, secrets if is_sample else [], is_sample)


def _substitutions(head: bytes, name: str, mask_name: str | None) -> list[tuple[bytes, bytes]]:
    """Patterns for what follows `head`, each with what is logged in its place."""
    is_quoted = head[-1] in b"\"'"
    ending = rb"""(?=\\*["'])""" if is_quoted else rb"""(?=[\s"']|\\n|$|[,;] |[&;,](?:\w+=|[\xf8-\xff]))"""
    found = []
    if mask_name:
        # After a space, a word without a digit may be a command or prose.
        digit = rb"(?=[A-Za-z_+/-]*+\d)" if head.endswith(b" ") else b""
        found.append((digit + rb"[\w+][\w+/-]{3,}+=*+" + ending, mask(mask_name).encode()))
    is_header = name.lower().endswith("authorization")
    if names.strength_of(name) < Strength.PASSWORD and not (
        name.isupper() or is_header or head.endswith(b" ")
    ):
        # With such a name, a short word or number is never a secret.
        harmless = rb"(?:[a-z_]{1,%d}+|\w{1,3}+|\.\.\.)" % (8 if name.endswith("token") else 5)
        found.append((rb"(?=%b%b)" % (harmless, ending), b""))
    return found
