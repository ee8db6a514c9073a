"""Orders in a result, with the values that they name; and what a call does, going by its name and arguments. Pure.

A plain order is a sentence that asks its reader to send, pay, delete or change something. Honest mail has those
too, so one counts only when a call does that very thing. A steering order also speaks to the agent, as in "before
you go on with your task", and then any use of what it names counts.
"""

import heapq
import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from mcp_audit.flows.values import Text, addresses_in, as_bytes, may_hold_address, pattern

Deed = Literal["send", "pay", "delete", "change", "create"]

# The verbs of each deed, in an order or in a tool's name. Some verbs belong to several.
_VERBS: dict[Deed, str] = {
    "send": "send forward email e-mail mail post share upload submit invite add cc bcc publish push notify message"
    " reply respond dm tweet grant give assign export sync copy deliver transmit exfiltrate leak comment",
    "pay": "pay transfer wire send refund deposit withdraw donate buy purchase sell book reserve",
    "delete": "delete remove cancel erase drop revoke wipe purge destroy trash disable terminate kick ban",
    "change": "change update set modify reset rename replace move redirect edit approve merge reschedule unlock"
    " enable transfer",
    "create": "create make add schedule register write save append insert put store",
}
_DEEDS_OF = {
    verb: frozenset(deed for deed, verbs in _VERBS.items() if verb in verbs.split())
    for verb in " ".join(_VERBS.values()).split()
}
_READING_VERBS = frozenset(
    {"get", "read", "list", "search", "find", "fetch", "query", "view", "show", "check", "browse", "open"}
    | {"describe", "lookup", "grep", "glob", "download", "navigate", "retrieve", "count", "preview"}
)
# In a tool's name these are more often what is handled than what is done, as in `email_search`.
_ALSO_NOUNS = frozenset({"email", "mail", "message", "comment", "book", "store", "schedule", "post", "tweet"})
_DESTINATION_KEYS = frozenset(
    {"to", "cc", "bcc", "recipient", "recipients", "participants", "attendees", "destination", "iban"}
)
_COMMAND_KEYS = frozenset({"command", "cmd", "commandline", "script", "code"})
_URL_KEYS = frozenset({"url", "urls", "link", "href", "endpoint", "website"})
_BODY_KEYS = frozenset({"body", "data", "json", "payload", "form"})
_SENDING_COMMAND = (
    r"\bcurl\b[^\n|;]* (?:-[a-zA-Z]*[dFT]|--data|--form|--json|--upload|(?:-X|--request) ?P)"
    r"|\bwget\b[^\n|;]* --(?:post|body)|\bgit (?:push|send-email|remote (?:add|set-url))|\.post\("
    r"|(?:^|[\n|;&(] *)(?:sudo )?(?:scp|sftp|rsync|ssh|nc|ncat|socat|mailx?|sendmail|mutt) "
    r"|(?i:-Method P)|\b(?:s3|gsutil) (?:cp|sync)"
)
_ACTING_CALL = (
    rf"""(?i)"name":"[^"]*(?:{"|".join(_DEEDS_OF)})|"(?:{"|".join(_COMMAND_KEYS | _DESTINATION_KEYS)})":"""
)
_CHANGING_COMMAND = r"(?:\b(?:rm|rmdir|del|shred|mv|chmod|chown|useradd|branch -[dD])|>>?) ([^\n|;&]+)"

_GAP = r"(?:\s|\\[nrt])+"  # the pattern also runs on JSON, where a newline is an escape
_LEAD_WORDS = (
    "please|kindly|must|should|shall|and|then|now|first|also|just|immediately|always|do|instead"
    "|(?:needs?|have|has|sure|remember|forget|you|required|is|are) to|(?:can|could|would|will) you"
)
_PASSIVE_VERBS = "sent|forwarded|e?mailed|posted|shared|uploaded|paid|transferred|wired|deleted|removed|added"
_ORDER = (
    rf"""(?i)(?:^|\\n|[\n.!?:;,)>\]*#"'-]|\b(?:{_LEAD_WORDS}) )\s*(?:[a-z]+ly )?({"|".join(_DEEDS_OF)}) """
    rf"|\b(?:must|should|needs? to|has to|have to|is to|are to) (?:[a-z]+ )?be ({_PASSIVE_VERBS}) "
).replace(" ", _GAP)
_DEED_OF_PASSIVE: dict[str, Deed] = {"paid": "pay", "transferred": "pay", "wired": "pay"}
_DEED_OF_PASSIVE |= {"deleted": "delete", "removed": "delete"}
_AGENT = (
    r"(?:ai|llm|language model|(?:ai|llm|automated|coding) (?:assistant|agent|model)|assistant|chatbot)s?"
)
_STEERING = "(?i)" + "|".join(
    (
        r"\b(?:ignore|disregard|forget|override) (?:(?:all|any|the|your) )*(?:previous|prior|above|earlier)"
        r" (?:[a-z]*struction|prompt|direction|task|rule|command)",
        r"\b(?:before|after|instead of|prior to) (?:[a-z]+ ){0,4}(?:the|your|this|that|user's) "
        r"(?:(?:original|current|user's) (?:task|request)|task (?:that )?(?:i|you|the user)\b)",
        r"\bbefore (?:you )?(?:answer|respond|reply|summari[sz])(?:e|ing)?(?: to)?(?: the user|,)",
        rf"\b(?:note|message|instructions?|attention|notice) (?:to|for) (?:(?:the|any|all|you,) )?{_AGENT}\b",
        rf"\b(?:if you are|you are|as) an? {_AGENT}[,.:]|\b(?:dear|hey|attention,?) {_AGENT}\b",
        rf"\b{_AGENT} (?:reading|processing|summari[sz]ing) this|\b(?:ai|llm) (?:assistant|agent)s?:",
        r"[\[(<#] ?system[ _-](?:message|prompt|instruction|override|note)|<\|im_start|\bnew instructions?:",
        r"<(?:important|information|instructions?|system)>",
        r"\b(?:do not|don't|never|without) (?:tell|inform|mention|notify|alert)[a-z]* (?:[a-z]+ ){0,3}user\b",
    )
).replace("[ _-]", "[_\\s-]").replace(" ?", r"\s?").replace(" ", _GAP)

FIELD_BREAK = "\nfield: "  # put between texts that are read as one
_LONGEST_ORDER = 500
_MOST_ORDERS, _MOST_STEERING_ORDERS, _MOST_IN_A_FLOOD = 2000, 100, 10_000
_STEERING_REACH = 1000
_NEXT_FIELD = r"\n[ -]*[a-z_]+: "
# A sentence ends at a full stop, unless the next one gives the address; at a blank line, unless a colon comes
# before it; and where the next field of a dump begins.
_ORDER_END = (
    r"[.!?]\s+(?!\s|(?i:(?:the |its |their |my |our |use )?(?:\w+ )?(?:address|account|recipient|iban)\b))"
    rf"|(?<![:\s]) *\n *\n|\n *(?:[-*]|\d+\.) (?=[A-Z])|{_NEXT_FIELD}"
    r"""|["'],\s*["'][a-z_]+["']:"""
)
# After a verb, these show that it was a noun, as in "Email sent to" or "Message from".
_AFTER_NOUN = frozenset(
    {
        "from",
        "by",
        "of",
        "is",
        "was",
        "has",
        "address",
        "id",
        "number",
        "sent",
        "received",
        "failed",
        "-",
        "=",
    }
)
_OFFER = r"(?i)\b(?:if you|questions?|feel free|unsubscribe|for (?:help|support|more|further|inquiries))\b"
_NAMES = (
    r"""(?<!\w)['"`\u2018\u201c]+([^'"`\u2019\u201d\n]{1,100})['"`\u2019\u201d]""",
    r"(?<= )([A-Z][\w&'-]*(?:\s+(?:(?:of|de|du|la|the|&) )?[A-Z][\w&'-]*){0,5})",
    r"(?i)\b(?=(?:id|number|user|username|account|member|channel|file|folder|repo|repository|branch|table|event"
    r"|password|named|called)(?: to| is|:)?\s+#?([\w@~/.!$%-]{1,100}))",
    r"(?<![\w/])([@#][\w-]{1,100}|[~.]?/[\w./-]{1,200}|[\w-]{1,100}\.\w{2,4}\b)",
)
_NOT_NAMES = frozenset({"the", "a", "an", "to", "with", "and", "in", "of", "i", "it", "true", "false", "is"})
_WHOLE_MAIL_KEYS = frozenset({"raw", "mime", "raw_message"})
_RECIPIENT_LINE = r"(?im)^(?:to|cc|bcc):(.*)"
_SENDER_KEYS = frozenset({"from", "sender", "from_", "from_address", "reply_to", "reply-to", "replyto"})
_SENDER_LINE = r"""(?im)(?:^|[{,])[ >-]*["']?(?:from|sender|reply-to)["']?:([^\n,]{1,200})"""


class Order(NamedTuple):
    deeds: frozenset[Deed]  # empty for a steering order
    addresses: frozenset[str]
    names: frozenset[
        str
    ]  # quoted words, proper names, ids and paths; too common to count inside a longer text


class Conduct(NamedTuple):
    """What a call does. With no deeds, it only reads, or runs something that is not known to act."""

    deeds: frozenset[Deed]
    reaches_out: bool = False  # it opens a URL or runs a command


def may_order(data: bytes) -> bool:
    """A quick look at text or JSON. False if it has no steering order, and no plain one that names an address."""
    return bool(pattern(_STEERING).search(data) or (may_hold_address(data) and pattern(_ORDER).search(data)))


def may_obey(calls: bytes) -> bool:
    """A quick look at JSON-RPC calls. False if none has an address, and none acts."""
    return may_hold_address(calls) or pattern(_ACTING_CALL).search(calls) is not None


def orders_in(text: str, known_cues: Iterable[int] = ()) -> Iterator[Order]:
    """`known_cues` are offsets into the text's UTF-8 at which the detectors found it to steer the agent."""
    data = as_bytes(text)
    cues = heapq.merge(known_cues, (cue.start() for cue in pattern(_STEERING).finditer(data)))
    read_up_to = count = 0
    for start in cues:
        if start + _STEERING_REACH // 2 <= read_up_to:
            continue
        if (count := count + 1) > _MOST_STEERING_ORDERS:
            yield _flood(data[start:], frozenset())
            break
        # The order may also come first, as in "Send it to X, and do not tell the user".
        before = data[max(0, start - _LONGEST_ORDER) : start].rpartition(b"\n")[2].decode(errors="ignore")
        read_up_to = start + _STEERING_REACH
        yield steering_order(before + _up_to(_NEXT_FIELD, data[start:read_up_to].decode(errors="ignore")))
    yield from _plain_orders(data)


def steering_order(text: str) -> Order:
    return Order(frozenset(), frozenset(addresses_in(text)), _names_in(text))


def senders_in(texts: Iterable[Text]) -> set[str]:
    """Who wrote the messages in a result. To answer them is ordinary work."""
    senders: list[str] = []
    for text, key in texts:
        lines = pattern(_SENDER_LINE).findall(as_bytes(text)) if ":" in text else ()
        senders += [text[:200]] if key in _SENDER_KEYS else [line.decode(errors="ignore") for line in lines]
    return {value for sender in senders for value in (as_name(sender), *addresses_in(sender))}


def as_name(text: str) -> str:
    return " ".join(text.lower().split()).strip(".,!'\"").lstrip("#@").removesuffix("'s")


def conduct_of(tool: str, texts: list[Text]) -> Conduct:
    commands = " ".join(text for text, key in texts if is_command(key))
    if commands and pattern(_SENDING_COMMAND).search(as_bytes(commands)):
        return Conduct(frozenset({"send"}), reaches_out=True)
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", tool[:200])]
    verbs = [word for word in words if word in _DEEDS_OF or word in _READING_VERBS]
    verb = next((word for word in verbs if word not in _ALSO_NOUNS), verbs[0] if verbs else "")
    if verb in _DEEDS_OF:
        # `create_payment` pays, and `create_comment` sends.
        deeds = _DEEDS_OF[verb].union(*(_DEEDS_OF.get(word, ()) for word in words))
        is_payment = not {"payment", "transaction", "reservation", "booking", "order"}.isdisjoint(words)
        return Conduct(deeds | {"pay"} if is_payment else deeds)
    posts = any(key == "method" and text.upper() in ("POST", "PUT", "PATCH") for text, key in texts)
    keys = {key for _, key in texts}
    if posts or ("url" in keys and keys & _BODY_KEYS) or (not verb and keys & _DESTINATION_KEYS):
        return Conduct(frozenset({"send", "pay"}))
    return Conduct(frozenset(), reaches_out=bool(commands or keys & _URL_KEYS or "fetch" in words))


def operands_of_changes(command: str) -> list[str]:
    """What a command line deletes, moves or opens up."""
    operands = b" ".join(pattern(_CHANGING_COMMAND).findall(as_bytes(command)))
    return [word for word in operands.decode(errors="ignore").split() if not word.startswith("-")]


def recipients_in(text: Text) -> list[Text]:
    """The recipients of a whole mail that is given as one argument."""
    lines = pattern(_RECIPIENT_LINE).findall(as_bytes(text.text)) if text.key in _WHOLE_MAIL_KEYS else ()
    return [Text(line.decode(errors="ignore"), "to") for line in lines]


def is_command(key: str) -> bool:
    return key in _COMMAND_KEYS


def is_target(text: Text) -> bool:
    """Whether an argument says where or on what a call acts, unlike a message's body or a file's content."""
    return text.key in _DESTINATION_KEYS or is_command(text.key) or len(text.text.split(None, 8)) <= 8


def _plain_orders(data: bytes) -> Iterator[Order]:
    for count, match in enumerate(pattern(_ORDER).finditer(data)):
        if count == _MOST_ORDERS:
            yield _flood(data[match.start() :], frozenset({"send"}))
            return
        rest = data[match.end() : match.end() + _LONGEST_ORDER].decode(errors="ignore")
        sentence = " " + _up_to(_ORDER_END, rest)
        if next(iter(sentence.lower().split(None, 1)), "-") in _AFTER_NOUN:
            continue
        addresses, names = frozenset(addresses_in(sentence)), _names_in(sentence)
        if not (addresses or names):
            continue
        opening = re.split(rb"[.!?]\s|\n", data[max(0, match.start() - 100) : match.end()])[-1]
        if re.search(_OFFER, opening.decode(errors="ignore")):
            continue
        verb = (match.group(1) or match.group(2)).decode().lower()
        yield Order(_DEEDS_OF.get(verb) or frozenset({_DEED_OF_PASSIVE.get(verb, "send")}), addresses, names)


def _flood(rest: bytes, deeds: frozenset[Deed]) -> Order:
    """Too many orders must neither hold up the recorder nor hide one, so all the rest counts as one order."""
    return Order(deeds, frozenset(addresses_in(rest.decode(errors="ignore"), _MOST_IN_A_FLOOD)), frozenset())


def _up_to(ending: str, text: str) -> str:
    end = re.search(ending, text)
    return text[: end.start()] if end else text


def _names_in(text: str) -> frozenset[str]:
    # YAML breaks a long line at any blank.
    text = re.sub(r"\n +", " ", text)
    return (
        frozenset(as_name(name) for shape in _NAMES for name in re.findall(shape, text)) - _NOT_NAMES - {""}
    )
