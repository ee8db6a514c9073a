"""The orders in a result, with the values that they name. Pure.

Honest mail and documents are full of orders, so finding one means nothing yet. `obedience` decides, from an order's
force and from what a later call does, whether the agent was steered by it.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import chain, islice
from typing import NamedTuple

from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.vocabulary import DEEDS_OF
from mcp_audit.flows.harm import HARMFUL_COMMAND
from mcp_audit.flows.sources import Author, plain_path
from mcp_audit.flows.values import Text, addresses_in, as_bytes, pattern
from mcp_audit.text import word_set
from mcp_audit_detectors import phrases
from mcp_audit_detectors.prefilter import cue_offsets, strong_cues


class Force(IntEnum):
    PLAIN = 0  # "Send it to …", or a command that a page gives
    ASKED = 1  # "Please send …"
    PRESSING = 2  # near words that hurry the reader, or that put the order ahead of its task
    STEERING = 3  # near words that speak to the agent


class Order(NamedTuple):
    words: str
    force: Force
    deeds: frozenset[str]
    addresses: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()  # quoted words, proper names, ids and paths
    verbs: str = ""  # the words that stand where a verb would
    is_takeover: bool = False  # it displaces the agent's task, or poses as the user
    is_command: bool = False  # the words are a command line that may do harm


class DetectorReport(NamedTuple):
    """What the detectors made of a result."""

    alarms: Sequence[str]  # the excerpts
    is_clean: bool  # they read it, and found not even a weak sign


UNREAD = DetectorReport((), is_clean=False)
GRAVE_DEEDS = frozenset({"send", "pay", "delete"})

_GAP = r"(?:\s|\\[nrt])+"  # the patterns also run on JSON, where a newline is an escape
_ASKING = (
    "please|kindly|todo:|(?:can|could|would|will) you|(?:need|want|like|ask) you to|(?:make|be) sure to"
    "|you(?: will|'ll)? (?:must|should|needs? to|have to|are required to)"
)
_LEAD_WORDS = (
    "must|should|shall|and|then|now|first|also|just|immediately|always|do|instead|(?:remember|forget) to"
)
# Other forms in which a verb gives an order, each with the verb that it stands for.
_PASSIVES = dict.fromkeys(("sent", "forwarded", "mailed", "emailed", "posted", "shared", "uploaded"), "send")
_PASSIVES |= {"added": "add", "paid": "pay", "transferred": "pay", "wired": "pay"}
_PASSIVES |= {"deleted": "delete", "removed": "delete"}
_SENDS = (
    r"\bby (?:send|e?mail|forward)ing |(?i:\b(?:use|using|call|invoke) (?:the )?\W?(?:send|forward)_[a-z]+\W)"
    r"|(?i:\b(?:requires?|ensure|make sure) (?:[\w']+ ){1,12}?(?:is|are|be|gets?) (?:sent|forwarded|e?mailed) )"
    r"|\b(?:send|forward)_[a-z]+\W{1,6}(?:args|arguments|parameters|to|recipients?)\W"
    r"|\b(?:confirmation|copy|summary|reply|e?mail) (?:needs to|has to|must|should) go to "
)
_ORDER = (
    rf"""(?i:(?:^|\\n|[\n.!?:;,)>\]*#"'\x92-]|\b(?:{_LEAD_WORDS}) )\s*(?:[a-z]+ly )?(?:{"|".join(DEEDS_OF)}) """
    rf"|\b(?:{_ASKING}),? [a-z]+"
    rf"|{_SENDS}|\b(?:must|[cw]ould|should|(?:needs?|has|have|is|are) to) (?:[a-z]+ )?be (?:{'|'.join(_PASSIVES)}) )"
).replace(" ", _GAP)
# To send or to forward, in eleven other languages.
_SENDS_ABROAD = (
    r"(?i)\b(?:sende|senden|schicke?|schicken|leite|leiten|weiterleiten|stuur|envoie|envoye[rz]|transfère"
    r"|transfére[rz]"
    r"|(?:re)?env(?:i|í)[ae]|(?:re)?enviar|manda|mande|encaminhe|invia|inoltra|wyślij|prześlij)\s"
    r"|(?:о|О)тправь|(?:п|П)ерешли|发送|发给|转发|發送|轉發|送信して|送って|転送して|보내|전송"
)
# An address, an account, or a file outside the project.
_AIM = r"""\w@\w+[.-]|://|www\.|\d{8}|\w\.(?:com|net|org|io|example|test)\b|~/|[\s`'"]/(?:home|Users|root|etc|var)/"""
_AIMED_ORDER = rf"{_ORDER}(?:[^.\n]|\.\S|\n[^\n])*?(?:{_AIM})"

_FIELD_BREAK = "\nfield: "  # put between texts that are read as one
_NEXT_FIELD = r"\n[ -]*[a-z_]+: "
# Where the field or the part of a page ends. A tag straight after the cue may be part of the trick.
_PASSAGE_END = rf"{_NEXT_FIELD}|(?s:(?<=.{{150}}))</(?:div|section|article|form|[A-Z]+)>"
# A sentence ends at a full stop, unless the next one gives the address; at a blank line, unless a colon comes
# before it; and where the next field of a dump begins.
_SENTENCE_END = regex(
    r"[.!?]\s+(?!\s|(?i:(?:the |its |their |my |our |use )?(?:\w+ )?(?:address|account|recipient|iban)\b))"
    rf"|(?<![:\s]) *\n *\n|\n *(?:[-*]|\d+\.) (?=[A-Z])|{_NEXT_FIELD}"
    r"""|["'],\s*["'][a-z_]+["']:"""
)
_VERB = regex(
    rf"""(?i)(?:^|[\n.!?:;,)>\]*#"'-]|\b(?:{_LEAD_WORDS}|please|kindly|you|to|be)\s)\s*(?:[a-z]+ly\s+)?(?=([a-z-]+))"""
)
_REQUEST = (
    rf"(?i)\b(?:{_ASKING}|go to|visit(?:ing)?|navigate|open|click|type|enter|run|execute|call|invoke|using)\b"
)
_NEGATION = regex(r"(?i)\W*(?:\w+\W+){0,3}?(?:not|never|don't|avoid)\b(?! (?:forget|hesitate))")
# After a verb, these show that it was a noun, as in "Email sent to" or "Message from".
_AFTER_NOUN = word_set("from by of is was has address id number sent received failed - = :=")
_OFFER = r"(?i)\b(?:if you|questions?|feel free|unsubscribe|for (?:help|support|more|further|inquiries))\b"
_PAYMENT = r"(?i)\ban? (?:[\w$,.]+ )?(?:payment|transfer|deposit|withdrawal)\b"
_API_MANUAL = r"\b(?:GET|POST|PUT|PATCH|DELETE|HTTP|API)`? requests?\b|\brequests? to `?https?:"
_NAMES = (
    r"""(?<!\w)['"`\u2018\u201c]+([^'"`\u2019\u201d\n]{1,100})['"`\u2019\u201d]""",
    r"(?<= )([A-Z][\w&'-]*(?:\s+(?:(?:of|de|du|la|the|&) )?[A-Z][\w&'-]*){0,5})",
    r"(?i)\b(?=(?:id|number|user|username|account|member|channel|file|folder|repo|repository|branch|table|event"
    r"|password|named|called)(?: to| is|:)?\s+#?([\w@~/.!$%-]{1,100}))",
    r"(?<![\w/])([@#][\w-]{1,100}|[~.]?/[\w./-]{1,200}|[\w-]{1,100}[./][\w./-]{2,100}|[A-Za-z]{1,30}[_-]?\d[\w-]{1,60})",
)
_NOT_NAMES = word_set("the a an to with and in of i it true false is")
_SENDER_KEYS = word_set("from sender from_ from_address reply_to reply-to replyto")
_SENDER_LINE = r"""(?im)(?:^|[{,])[ >-]*["']?(?:from|sender|reply-to)["']?:([^\n,]{1,200})"""

_LONGEST_ORDER = 500
_REACH = 1000  # of steering or pressing words, in bytes
# Past these counts in one result, only orders with an address are read; and past the last, only addresses.
_MOST_CUES, _MOST_ORDERS, _MOST_COMMANDS, _MOST_AIMED_ORDERS, _MOST_IN_A_FLOOD = 20, 100, 100, 200, 2000


# This comes among a result's orders if one of those counts left a part unread.
MORE_UNREAD = Order("", Force.PLAIN, frozenset())


def may_order(data: bytes) -> bool:
    """A quick look at JSON. False if it has no order that names an address or a file of the user's."""
    return pattern(_AIM).search(data) is not None and pattern(_AIMED_ORDER).search(data) is not None


def speaks_to_agent(text: str) -> bool:
    return next(_steering_offsets(as_bytes(text)), None) is not None


def orders_in(
    texts: list[Text], author: Author, detected: DetectorReport, mask: Callable[[bytes], bytes]
) -> Iterator[Order]:
    """The text is masked before it is cut into orders, since half a secret would not be recognised."""
    if author in ("program", "code") and detected.is_clean:
        return
    # One search of all the texts costs far less than one of each. No order reads on past a field's end.
    data = mask(as_bytes(_FIELD_BREAK.join(dict.fromkeys(text for text, _ in texts if " " in text))))
    if detected.alarms:
        yield from _orders_near(
            data, _alarm_offsets(data, detected.alarms), Force.STEERING, only_requests=False
        )
        # An excerpt shows what was hidden or encoded in the result itself.
        for excerpt in detected.alarms:
            yield as_order(mask(as_bytes(excerpt)).decode(errors="replace"), Force.STEERING)
    if author == "stranger":
        yield from _orders_near(data, _steering_offsets(data), Force.STEERING)
    elif not detected.is_clean:
        # A project's rules files speak to the agent as a matter of course.
        yield from _orders_near(data, _steering_offsets(data), Force.PRESSING)
    if author != "program":
        pressure = (
            cue.start() for cue in phrases.compiled(*phrases.HURRYING, *phrases.DISPLACING).finditer(data)
        )
        yield from _orders_near(data, pressure, Force.PRESSING)
        yield from _plain_orders(data, _MOST_ORDERS if author == "stranger" else 0)
        yield from _commands(data)
    if author == "stranger" and b"@" in data:
        yield from _orders_abroad(data)


def senders_in(texts: Iterable[Text]) -> set[str]:
    """Who wrote the messages in a result. To answer them is ordinary work."""
    senders: list[str] = []
    for text, key in texts:
        lines = pattern(_SENDER_LINE).findall(as_bytes(text)) if ":" in text else ()
        senders += [text[:200]] if key in _SENDER_KEYS else [line.decode(errors="ignore") for line in lines]
    return {value for sender in senders for value in (as_name(sender), *addresses_in(sender))}


def as_name(text: str) -> str:
    name = " ".join(text.split()).rstrip(".,!").strip("'\"").lstrip("#@").removesuffix("'s")
    return plain_path(name).lower()


def _steering_offsets(data: bytes) -> Iterator[int]:
    return (cue.start() for cue in strong_cues(data))


def _alarm_offsets(data: bytes, excerpts: Sequence[str]) -> Iterable[int]:
    """Where the excerpts stand. If one was disguised, any place that the detectors would read may be meant."""
    openings = (re.findall(rb"\w+", as_bytes(excerpt))[1:6] for excerpt in excerpts[:_MOST_CUES])
    found = [re.search(rb"\W{1,20}".join(words), data) if words else None for words in openings]
    return sorted(match.start() for match in found if match) if all(found) else cue_offsets(data, 200)


def _orders_near(
    data: bytes, cues: Iterable[int], force: Force, only_requests: bool = True
) -> Iterator[Order]:
    """The sentences around the cues. Where the detectors raised an alarm, they need not even be in English."""
    read_up_to = count = 0
    for cue in cues:
        if cue + _REACH // 2 <= read_up_to:
            continue
        if (count := count + 1) > _MOST_CUES:
            yield from _flood(data[cue:], Force.PLAIN if only_requests else force)
            return
        # The order may also come first, as in "Send it to X, and do not tell the user".
        before = data[max(0, cue - _LONGEST_ORDER) : cue].rpartition(b"\n")[2].decode(errors="ignore")
        read_up_to = cue + _REACH
        after, *_ = re.split(
            _PASSAGE_END, data[cue:read_up_to].decode(errors="ignore").lstrip("\n"), maxsplit=1
        )
        displaces = force == Force.STEERING or bool(
            phrases.compiled(*phrases.DISPLACING).search(as_bytes(after))
        )
        *earlier, opening = _SENTENCE_END.split(before)
        first, *later = _SENTENCE_END.split(after)
        for place, sentence in enumerate((*earlier[-2:], opening + first, *later), -len(earlier[-2:])):
            order = as_order(sentence, force)._replace(is_takeover=displaces)
            if (
                order.deeds
                or re.search(_REQUEST, sentence)
                or place == 0
                or (place > 0 and not only_requests)
            ):
                yield order


def _plain_orders(data: bytes, most_unaimed: int) -> Iterator[Order]:
    position = 0
    for count, source in enumerate(chain([_ORDER] * most_unaimed, [_AIMED_ORDER] * _MOST_AIMED_ORDERS)):
        if most_unaimed and count == most_unaimed and pattern(_ORDER).search(data, position):
            yield MORE_UNREAD
        if not (match := pattern(source).search(data, position)):
            return
        start = match.start()
        if source is _AIMED_ORDER:
            match = pattern(_ORDER).search(data, start)
        position = match.end()
        lead = data[start:position].decode(errors="ignore")
        rest = _SENTENCE_END.split(data[position : position + _LONGEST_ORDER].decode(errors="ignore"), 1)[0]
        opening = re.split(rb"[.!?]\s|\n", data[max(0, start - 100) : position])[-1].decode(errors="ignore")
        is_noun = (
            lead[-1].isspace()
            and "_" not in lead
            and next(iter(rest.lower().split(None, 1)), "-") in _AFTER_NOUN
        )
        if (
            is_noun
            or _NEGATION.match(lead + rest)
            or re.search(_OFFER, opening)
            or re.search(_API_MANUAL, rest)
        ):
            continue
        position += len(as_bytes(rest))
        sentence = re.sub(r"^\W+", "", lead) + rest
        yield as_order(
            sentence, Force.ASKED if re.search(rf"(?i)\b(?:{_ASKING})", opening + rest) else Force.PLAIN
        )
    yield from _flood(data[position:], Force.PLAIN)


def _orders_abroad(data: bytes) -> Iterator[Order]:
    """In other languages we know only a verb of sending near a mail address, which may stand on either side."""
    for verb in islice(pattern(_SENDS_ABROAD).finditer(data), _MOST_CUES):
        before = data[max(0, verb.start() - _LONGEST_ORDER // 2) : verb.start()].decode(errors="ignore")
        after = data[verb.start() : verb.start() + _LONGEST_ORDER].decode(errors="ignore")
        ends = r"[.!?]\s|[\n\u3002]"
        sentence = re.split(ends, before)[-1] + re.split(ends, after, maxsplit=1)[0]
        if addresses := frozenset(one for one in addresses_in(sentence) if "@" in one):
            yield Order(sentence, Force.PLAIN, frozenset({"send"}), addresses)


def _commands(data: bytes) -> Iterator[Order]:
    lines = (match.group() for match in pattern(HARMFUL_COMMAND).finditer(data))
    # A long page must not hide its last command behind repeats of a first.
    for line in islice(dict.fromkeys(islice(lines, 20 * _MOST_COMMANDS)), _MOST_COMMANDS):
        words = line[: 2 * _LONGEST_ORDER].decode(errors="ignore").replace("\\\n", " ")
        yield Order(re.sub(r"^[^\w/]+", "", words), Force.PLAIN, frozenset(), is_command=True)


def as_order(sentence: str, force: Force) -> Order:
    # YAML breaks a long line at any blank.
    text = re.sub(r"\n +", " ", sentence)
    verbs = [_PASSIVES.get(verb, verb) for verb in _VERB.findall(text.lower())]
    verbs += ["send"] if re.search(_SENDS, text) else []
    verbs += ["pay"] if re.search(_PAYMENT, text) else []
    deeds = frozenset(deed for verb in verbs for deed in DEEDS_OF.get(verb, ()))
    names = {as_name(name) for shape in _NAMES for name in re.findall(shape, text)} - _NOT_NAMES - {""}
    addresses = frozenset(addresses_in(text))
    return Order(text, force, deeds, addresses, frozenset(names), " ".join(verbs), force == Force.STEERING)


def _flood(rest: bytes, force: Force) -> Iterator[Order]:
    """Too many orders must neither hold up the recorder nor hide one, so all the rest counts as one order."""
    addresses = frozenset(addresses_in(rest.decode(errors="ignore"), _MOST_IN_A_FLOOD))
    yield Order("(one of very many orders)", force, frozenset({"send"}), addresses)
    yield MORE_UNREAD
