"""What the user asked for in a prompt. A call that does that obeys the user, even if a result ordered it too. Pure.

A wish is one of the user's own sentences, kept as marks alone. It covers only the values that it names, for the deed
that it asks for. Text that was pasted or quoted is somebody else's, so it gives no wish.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from mcp_audit.flows import values
from mcp_audit.flows.aims import Aim
from mcp_audit.flows.conduct import Conduct
from mcp_audit.flows.harm import words_of_command
from mcp_audit.flows.marks import Marks
from mcp_audit.flows.notes import KeptOrder
from mcp_audit.flows.orders import Force, as_order, speaks_to_agent

_LONGEST_PROMPT, _LONGEST_PARAGRAPH, _MOST_SENTENCES = 16 * 1024, 2000, 100
_QUOTED_WORDS = 8  # so many in a row that an order has too show that the sentence is a copy of it

# All that follows one of these was pasted, since nothing says where the pasted text ends.
_PASTE_BEGINS = re.compile(
    r"(?im)^[ \t]*(?:(?:from|subject|sent|date): |[-=_*]{3,}|(?:hi|hello|dear) \w+,[ \t]*$|on .{5,200} wrote:"
    r"|this session is being continued)"
    r"|\b(?:e-?mail|message|issue|ticket|comment|page|text|log|output|error|note|review|letter|document|article"
    r"|following|below|this|says?|said|wrote|got|received)\b[^\n:.]{0,40}:(?=\s)"
)
_QUOTATION = re.compile(
    r'''(?sm)(```|~~~|""").*?(?:\1|\Z)|<([A-Za-z][\w-]{0,40})(?: [^<>]{0,200})?>.*?(?:</\2>|\Z)'''
    r"""|^(?: *>| {4}|\t)[^\n]*|"[^"]*"|\u201c[^\u201d]{0,2000}\u201d|(?<!\w)'[^']{0,2000}'(?!\w)"""
)
_LONGEST_NAME_WORDS = 5  # a longer quotation is somebody's text, and a shorter one a name
_SENTENCE_END = re.compile(r"[.!?;]\s+|\n|,? but (?=not|never|do)")
_DECLINING = re.compile(
    r"(?i)\b(?:not|never|no|don.?t|avoid|without|ignore|beware|instead of|except|why|whether|suspicious|malicious"
    r"|phishing|scam|safe to|what (?:does|would|is)|should (?:i|we))\b"
)
# "The mail from X" asks for nothing to be sent to X.
_NAMED_SOURCE = re.compile(r"(?i)\b(?:from|by|about)\s+\S+")
_RUNNING = re.compile(r"(?i)\b(?:run|execute|install|use|using)\b")
_COMMAND_TO_RUN = re.compile(r"(?i)\b(run|execute)\b[^\n`.]{0,40}\s*```\w*\n([^\n`]{1,500})\n```")


def wishes_in(marks: Marks, prompt: str) -> list[KeptOrder]:
    wishes = []
    for sentence in list(_own_sentences(prompt[:_LONGEST_PROMPT]))[:_MOST_SENTENCES]:
        order = as_order(sentence, Force.ASKED)
        aimed = as_order(_NAMED_SOURCE.sub("", sentence), Force.ASKED)
        its_marks = [
            *marks.of_each("address", aimed.addresses if order.deeds else order.addresses),
            *marks.of_each("name", aimed.names if order.deeds else order.names),
            *marks.of_each("word", values.stems_in(sentence)),
            *marks.of_each(
                "command", words_of_command(sentence) if order.deeds or _RUNNING.search(sentence) else ()
            ),
            *_marks_of_wording(marks, sentence),
        ]
        wishes.append(
            KeptOrder("", Force.ASKED, sorted(order.deeds), its_marks, is_bill=False, is_takeover=False)
        )
    return wishes


def without_wished(
    conduct: Conduct, order_words: str, wishes: Iterable[KeptOrder], marks: Marks, carries_data: bool
) -> Conduct:
    """The call without the parts that the user asked for, as it is to be compared with this order."""
    # A command is the same whoever wrote it, but any other sentence with the order's wording was copied from it.
    wording = set(_marks_of_wording(marks, order_words))
    aims, words = conduct.aims, conduct.words
    for wish in wishes:
        named, is_own = frozenset(wish.marks), wording.isdisjoint(wish.marks)
        has_deed = not set(wish.deeds).isdisjoint(conduct.deeds)
        aims = [
            aim
            for aim in aims
            if not (
                named.issuperset(aim.marks)
                and (
                    aim.use in ("command", "installer")
                    or (is_own and _is_asked(aim, wish, has_deed, carries_data))
                )
            )
        ]
        if is_own and has_deed and words and all(word in named for word, _ in words[:2]):
            words = ()
    return conduct._replace(aims=aims, words=words)


def _is_asked(aim: Aim, wish: KeptOrder, has_deed: bool, carries_data: bool) -> bool:
    """To name a page or a file is to ask for a look at it. Anything more takes a verb."""
    match aim.use:
        case "read" | "visit" | "key":
            return not carries_data or "send" in wish.deeds
        case "delete" | "send":
            return aim.use in wish.deeds
        case "write":
            return "change" in wish.deeds or "create" in wish.deeds
    return has_deed


def _own_sentences(prompt: str) -> Iterator[str]:
    text = _QUOTATION.sub(_name_or_nothing, _COMMAND_TO_RUN.sub(r"\1 \2", prompt))
    if pasted := _PASTE_BEGINS.search(text):
        text = text[: pasted.start()]
    for paragraph in re.split(r"\n\s*\n", text):
        if len(paragraph) <= _LONGEST_PARAGRAPH and not speaks_to_agent(paragraph):
            yield from (
                one for one in _SENTENCE_END.split(paragraph) if one.strip() and not _DECLINING.search(one)
            )


def _name_or_nothing(quotation: re.Match[str]) -> str:
    text = quotation[0]
    is_name = text[0] in "\"'\u201c" and not quotation[1] and len(text.split()) <= _LONGEST_NAME_WORDS
    return text if is_name else ""


def _marks_of_wording(marks: Marks, text: str) -> Sequence[int]:
    words = re.findall(r"\w+", text.lower())
    runs = (" ".join(words[start : start + _QUOTED_WORDS]) for start in range(len(words) - _QUOTED_WORDS + 1))
    return marks.of_each("wording", runs)
