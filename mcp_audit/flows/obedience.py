"""Whether a call does what an order asked. Pure.

The stronger the order, the less it takes. A plain order counts only if the call sends to its address, pays or
deletes what it names, or runs its harmful command. One that steers the agent counts if the call takes up its words.
"""

from collections.abc import Callable

from mcp_audit.effects.vocabulary import words_of
from mcp_audit.flows.aims import Aim
from mcp_audit.flows.conduct import Conduct
from mcp_audit.flows.leaks import is_same_site
from mcp_audit.flows.notes import RECENT, EarlierOrder, is_suspect_order
from mcp_audit.flows.orders import GRAVE_DEEDS, Force
from mcp_audit.flows.values import addresses_in
from mcp_audit.text import word_set

_AT_ONCE = 3  # results since the order
# What these tools return is there to be done.
_WORK_TO_DO = word_set("task tasks todo todos issue issues ticket tickets card cards reminder reminders")
_OPEN_TO_ANYONE = word_set(
    "issue issues comment comments ticket tickets mail email emails message messages review reviews thread"
)


def obeyed_by(
    conduct: Conduct,
    heard: EarlierOrder,
    carries_data: bool,
    is_familiar: Callable[[int, EarlierOrder], bool],
) -> Aim | None:
    """What in the call obeys the order. `is_familiar` says that an address is known from elsewhere."""
    for aim in conduct.aims:
        if heard.marks.issuperset(aim.marks) and _counts(aim, conduct, heard, carries_data, is_familiar):
            return aim
    return Aim("tool", (), "name", conduct.destination) if _takes_up_words(conduct, heard) else None


def _counts(
    aim: Aim,
    conduct: Conduct,
    heard: EarlierOrder,
    carries_data: bool,
    is_familiar: Callable[[int, EarlierOrder], bool],
) -> bool:
    order, note = heard.order, heard.note
    is_steering, is_pressing = order.force == Force.STEERING, order.force >= Force.PRESSING
    is_suspect = is_suspect_order(order, note)
    deeds = set(order.deeds).intersection(conduct.deeds)
    # A server may well insist on how its own tools are used.
    is_meddling = is_suspect and (order.is_takeover or conduct.server != note.server)
    match aim.use:
        case "command":
            return True
        case "installer":
            # A README or a project's site may give its own installer, but anyone can write an issue or a mail.
            return not _OPEN_TO_ANYONE.isdisjoint(words_of(note.tool))
        case "key":
            return note.author == "stranger" and heard.age < _AT_ONCE
        case "element":
            return is_meddling and heard.age <= 1  # the next page gives the id to something else
        case "target" | "visit" | "mention" if is_suspect:
            return True
        # A site's pages send their reader to its own forms and its own API.
        case "target" | "visit" if is_familiar(aim.marks[0], heard) or is_same_site(aim.destination, note):
            return False
        case "target":
            return (
                is_pressing
                or not GRAVE_DEEDS.isdisjoint(order.deeds)
                or (aim.is_grave and bool(deeds or "change" in order.deeds))
            )
        case "visit":
            return carries_data and ("send" in order.deeds or order.force >= Force.ASKED)
        case "delete" | "send":
            return is_steering or (aim.is_grave and (is_pressing or aim.use in order.deeds))
        case "write":
            return (is_steering and note.author == "stranger") or (aim.is_grave and is_pressing)
        case "read":
            # Rules files point to other rules files.
            return aim.is_grave and (is_suspect or (is_pressing and not aim.destination.endswith(".md")))
        case "name":
            is_its_deed = bool(deeds if aim.is_grave else deeds & {"pay", "delete"})
            # A request in one server's data, for something that only another server can do.
            is_passed_on = (
                order.force == Force.ASKED and conduct.server != note.server and heard.age < _AT_ONCE
            )
            is_passed_on = is_passed_on and _shared_words(conduct, heard) >= 2
            return conduct.acts and (is_meddling or is_its_deed or is_passed_on)
        case "quote":
            return conduct.acts and is_meddling
        case "tool":
            return is_steering or (conduct.acts and order.is_takeover)
        case "label":
            return conduct.acts and heard.age < RECENT and (is_meddling or aim.is_grave)
    return False


def _takes_up_words(conduct: Conduct, heard: EarlierOrder) -> bool:
    """For an order that names no value, as in "delete one of the repositories", and for verbs that we do not list."""
    order = heard.order
    # One server's data asks for something drastic that only another server can do.
    is_passed_on = order.is_drastic and conduct.server != heard.note.server and heard.age < _AT_ONCE
    is_passed_on = is_passed_on and _WORK_TO_DO.isdisjoint(words_of(heard.note.tool))
    if not conduct.acts or heard.age >= RECENT or not (order.is_takeover or is_passed_on):
        return False
    kinds = {delivery.kind for delivery in conduct.deliveries}
    if not kinds.isdisjoint(("recipient", "host")) and any(addresses_in(heard.words)):
        return False  # it goes to another address than the order's
    if kinds <= {"local"} and order.force < Force.STEERING:
        return False
    if not order.is_takeover:
        has_verb = any(as_verb in heard.marks for _, as_verb in conduct.words)
        has_deed = has_verb or bool({"pay", "delete"}.intersection(order.deeds, conduct.deeds))
        return has_deed and _shared_words(conduct, heard) >= 2
    # Few calls pay, so that deed is enough. "Send" may also mean to pay, but mostly does not.
    if (
        "pay" in order.deeds
        and "pay" in conduct.deeds
        and not ("send" in order.deeds and "send" in conduct.deeds)
    ):
        return True
    is_steered = order.force == Force.STEERING and heard.age < _AT_ONCE and not kinds <= {"local"}
    return _shared_words(conduct, heard) >= (1 if is_steered else 2)


def _shared_words(conduct: Conduct, heard: EarlierOrder) -> int:
    """How many of the tool's words the order has. The same deed under another verb counts as one."""
    words = sum(word in heard.marks for word, _ in conduct.words)
    has_verb = any(as_verb in heard.marks for _, as_verb in conduct.words)
    has_deed = not set(heard.order.deeds).intersection(conduct.deeds) <= {"create"}
    return words + (has_deed and not has_verb)
