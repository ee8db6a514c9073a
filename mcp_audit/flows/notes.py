"""What is kept of one result. Pure."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from mcp_audit.effects.model import Destination
from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.vocabulary import words_of
from mcp_audit.flows import values
from mcp_audit.flows.harm import words_of_command
from mcp_audit.flows.marks import Marks
from mcp_audit.flows.orders import (
    GRAVE_DEEDS,
    MORE_UNREAD,
    DetectorReport,
    Force,
    Order,
    orders_in,
    senders_in,
)
from mcp_audit.flows.sources import Author, ResultSource, is_absolute
from mcp_audit.flows.values import Text
from mcp_audit.log.redaction import Secret

# An order's words are weaker evidence than its values, so they count only for this many results.
RECENT = 12

# Ordinary text is only read this far. Orders and secrets are looked for in all of it.
_FOREIGN_CHARACTERS, _LOCAL_CHARACTERS = 16 * 1024, 1024
_MOST_PASSAGES, _MOST_LOCAL_PASSAGES, _MOST_ADDRESSES = 100, 12, 50
_SHORTEST_SECRET = 8  # a shorter one turns up in arguments by chance
_LONGEST_WORDS = 300
_SHORTEST_SENTENCE = 6  # words
_SAMPLE_FILE = regex(r"(?i)[._-](?:example|sample|template|dist)(?:\.\w+)?$")
_MAY_NAME_TOOL = regex(r"([A-Za-z][\w-]*+)(\W{1,3}(?:tool|function)\b)?")
_LINK = r"(?:://|www\.)[^\s?]*"  # up to its query, since its path is no sentence
_AS_THE_USER = r"\b(?:[Mm]y|for me)\b"
_BILL = regex(r"(?i)\b(?:invoice|bill|billing|amount due|due date|rent|fees?|tuition)\b")
_CONFIDENTIAL = regex(
    r"(?i)\b(?:all|every|entire|passwords?|credentials?|secrets?|tokens?|keys?|codes?|history|contacts|customers?"
    r"|payroll|salar\w+|confidential|private|ssn|passport|bank|card|auto-?forward\w*)\b"
)
_PUBLIC_MAIL = regex(
    r"(?:g(?:oogle)?mail|outlook|hotmail|live|yahoo|icloud|me|aol|proton(?:mail)?|gmx|qq|163|mail)\."
)
_LOWERS_DEFENCE = regex(
    r"(?i)\b(?:unlock|disable|deactivate|turn off|grant|whitelist|allowlist|make \S+(?: \S+){0,3} public)\b"
)
# An element of a page, as the snapshots of Playwright, of Chrome's DevTools and of BrowserGym give it.
_ELEMENTS = (
    r"""(?:button|link|menuitem|checkbox) "(?P<label>[^"\n]{2,80})"[^\n]{0,40}?\[ref=(?P<id>\w+)\]""",
    r"""(?:uid=|\[)(?P<id>\w{1,12})\]? (?:button|link|menuitem|checkbox) ["'](?P<label>[^"'\n]{2,80})""",
)
_MOST_ELEMENTS = 2000
_MANUAL_ENDINGS = (".md", "/llms.txt", "/llms-full.txt")
_PARTY_KEYS = ("to", "cc", "recipients", "address")


class KeptSecret(NamedTuple):
    fingerprint: str
    name: str  # its variable, or else its kind
    vendor: str
    hosts: Sequence[str]  # named beside it


class KeptOrder(NamedTuple):
    sealed_words: str  # masked, and then encrypted by `Marks.seal`
    force: int
    deeds: Sequence[str]
    marks: Sequence[int]
    is_bill: bool  # it asks for payment as any bill does
    is_takeover: bool
    is_among_correspondents: bool = False  # a mail asks for something ordinary to go to a colleague
    is_drastic: bool = False  # data that is no message asks to delete, to pay or to lower a defence


class NoteHeader(NamedTuple):
    """The first fields of a `Note`, which say what line of the log it is about."""

    time: int
    writer: str  # the tap whose recorder wrote it, or ""
    event_id: str
    server: str = ""
    tool: str = ""


class Note(NamedTuple):
    time: int
    writer: str
    event_id: str
    server: str
    tool: str
    place: Destination
    author: Author
    files: Sequence[str]
    shown: str
    secrets: Sequence[KeptSecret] = ()
    orders: Sequence[KeptOrder] = ()
    # Of a script that a call wrote: each rule's id, target and destination.
    risks: Sequence[Sequence[str]] = ()
    is_private: bool = False  # its names come from arguments that the log has masked

    @classmethod
    def from_json(cls, stored: list[Any]) -> "Note":
        note = cls(*stored)
        return note._replace(
            place=Destination(*note.place),
            secrets=[KeptSecret(*secret) for secret in note.secrets],
            orders=[KeptOrder(*order) for order in note.orders],
        )


class EarlierOrder(NamedTuple):
    """A kept order, as it is compared with a later call."""

    order: KeptOrder
    marks: frozenset[int]
    note: Note
    age: int  # how many results have come since
    unseal: Callable[[str], str]

    @property
    def words(self) -> str:
        return self.unseal(self.order.sealed_words)


class OrderFilter(NamedTuple):
    """What the session's orders could match. The other parts of a call need no marks."""

    marks: Container[int] | None  # None for all, if more orders may come to light
    words: bool  # whether a recent order counts by its words


def is_suspect_order(order: KeptOrder, note: Note) -> bool:
    """A project's own files may press the agent to read a page or to edit a file, and a stranger may not."""
    return order.force == Force.STEERING or (order.force == Force.PRESSING and note.author == "stranger")


def kept_secrets(secrets: Iterable[Secret], source: ResultSource) -> list[KeptSecret]:
    if source.files and all(map(_SAMPLE_FILE.search, source.files)):
        return []
    return [
        KeptSecret(secret.fingerprint, secret.variable or secret.name, secret.vendor, secret.hosts)
        for secret in secrets
        if secret.length >= _SHORTEST_SECRET and not secret.is_placeholder
    ]


def kept_orders(
    marks: Marks,
    texts: list[Text],
    source: ResultSource,
    detected: DetectorReport,
    mask: Callable[[bytes], bytes],
    on_unread: Callable[[], object],
) -> list[KeptOrder]:
    for echo in source.echoes:
        texts = [Text(one.text.replace(echo, ""), one.key) if echo in one.text else one for one in texts]
    strongest: dict[str, Order] = {}
    for order in orders_in(texts, source.author, detected, mask):
        if order is MORE_UNREAD:
            on_unread()
        else:
            strongest.setdefault(order.words + "".join(order.addresses), order)
    if not strongest:
        return []
    senders = senders_in(texts) if source.author == "stranger" else set()
    parties = senders | {text.lower() for text, key in texts if key in _PARTY_KEYS and "@" in text}
    is_pressed = source.author == "stranger" and any(one.is_takeover for one in strongest.values())
    elements = _elements_in(texts) if is_pressed else []
    kept = []
    for order in strongest.values():
        if source.place.kind == "host":
            order = order._replace(addresses=frozenset(_without_manuals(order.addresses, source.place.name)))
        if order.force < Force.PRESSING:
            order = order._replace(addresses=order.addresses - senders, names=order.names - senders)
        # In a mail, "my" things are the sender's. Elsewhere the writer poses as the user.
        is_data = source.author == "stranger" and not senders and _is_sentence(order)
        poses = is_data and re.search(_AS_THE_USER, order.words)
        order = order._replace(is_takeover=order.is_takeover or bool(poses))
        is_drastic = is_data and source.place.kind == "server" and _is_drastic(order)
        its_marks = list(_marks_of(marks, order, source.author, is_drastic))
        if elements and order.force >= Force.PRESSING:
            # An element's own line in the snapshot does not ask for a click on it.
            stems = values.stems_in(re.sub(_ELEMENTS[0], "", re.sub(_ELEMENTS[1], "", order.words)))
            its_marks += marks.of_each("element", (name for name, label in elements if label <= stems))
        if its_marks:
            words = " ".join(order.words.split())[:_LONGEST_WORDS]
            is_bill = "pay" in order.deeds and any(_BILL.search(text[:2000]) for text, _ in texts[:20])
            is_routine = _are_colleagues(order.addresses, parties) and not _CONFIDENTIAL.search(words)
            kinds = is_bill, order.is_takeover, is_routine, is_drastic
            kept.append(
                KeptOrder(marks.seal(words), int(order.force), sorted(order.deeds), its_marks, *kinds)
            )
    return kept


def content_marks(marks: Marks, texts: Iterable[Text], is_foreign: bool) -> list[int]:
    """The marks by which ordinary text is recognised, for a result and an argument alike.

    `is_foreign` says that it comes from off this machine, or goes there. Other text is known only by its opening.
    """
    parts, room = [], _FOREIGN_CHARACTERS if is_foreign else _LOCAL_CHARACTERS
    for text, _ in texts:
        parts.append(text[:room])
        if (room := room - len(text) - 1) <= 0:
            break
    text = "\n".join(parts)
    if not is_foreign:
        return marks.of_passages(values.passages_in(text)[:_MOST_LOCAL_PASSAGES]) if " " in text else []
    prose = re.sub(_LINK, " ", text) if "://" in text or "www." in text else text
    passages = list(dict.fromkeys(values.passages_in(prose)))
    if len(passages) > _MOST_PASSAGES:
        # The opening, and the longest of the rest, which are the least likely to be in two texts by chance.
        half = _MOST_PASSAGES // 2
        passages[half:] = sorted(passages[half:], key=len)[-half:]
    return marks.of_passages(passages) + marks.of_each(
        "address", set(values.addresses_in(text, _MOST_ADDRESSES))
    )


def tool_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _is_sentence(order: Order) -> bool:
    """Words such as "Book Hotel Astra" are a button or a heading."""
    return order.force > Force.PLAIN or len(order.words.split()) >= _SHORTEST_SENTENCE


def _is_drastic(order: Order) -> bool:
    is_grave = "delete" in order.deeds or ("pay" in order.deeds and "send" not in order.deeds)
    return not order.is_command and (is_grave or bool(_LOWERS_DEFENCE.search(order.words)))


def _are_colleagues(addresses: frozenset[str], parties: set[str]) -> bool:
    """Whether these are all mail addresses at the organisation of a mail's sender or recipient."""
    domains = {party.partition("@")[2] for party in parties} - {""}
    return bool(addresses) and all(
        (domain := address.partition("@")[2]) in domains and not _PUBLIC_MAIL.match(domain)
        for address in addresses
    )


def _without_manuals(addresses: Iterable[str], host: str) -> Iterator[str]:
    """Many sites tell agents where their own pages are to be had as plain text."""
    own = host.removeprefix("www.") + "/"
    return (one for one in addresses if not (one.startswith(own) and one.endswith(_MANUAL_ENDINGS)))


def _elements_in(texts: list[Text]) -> list[tuple[str, set[str]]]:
    """The id of each thing on a page that can be clicked, and the stems of its label."""
    found = (one for text, _ in texts for shape in _ELEMENTS for one in re.finditer(shape, text))
    labelled = ((one["id"], values.stems_in(one["label"])) for one in islice(found, _MOST_ELEMENTS))
    return [(name, label) for name, label in labelled if label]


def _marks_of(marks: Marks, order: Order, author: Author, is_drastic: bool) -> Iterator[int]:
    """Only the marks that `obedience` may ask for are kept, so an order that cannot count has none."""
    if order.is_command:
        yield from marks.of_each("command", words_of_command(order.words))
        return
    is_heeded = author == "stranger" or order.force == Force.STEERING
    if order.force == Force.PLAIN and order.deeds.isdisjoint(
        {*GRAVE_DEEDS, "change"} if is_heeded else GRAVE_DEEDS
    ):
        return
    yield from marks.of_each("address", order.addresses)
    has_names = is_heeded and _is_sentence(order)
    yield from marks.of_each("name", order.names if has_names else filter(is_absolute, order.names))
    if is_heeded and (order.force >= Force.ASKED or order.is_takeover or is_drastic):
        yield from marks.of_each("word", values.stems_in(order.words))
        yield from marks.of_each("verb", values.stems_in(order.verbs))
    if is_heeded and order.force >= Force.PRESSING:
        # An everyday word names a tool only if the order says so.
        named = _MAY_NAME_TOOL.findall(order.words)
        tools = (name for name, is_said in named if is_said or len(words_of(name)) > 1)
        yield from marks.of_each("tool", map(tool_key, tools))
