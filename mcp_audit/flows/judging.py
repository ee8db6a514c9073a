"""What a call has from earlier results, and which of it is worth an alarm. Pure."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple, get_args

from mcp_audit.effects.shell.regex import regex
from mcp_audit.flows.aims import Aim
from mcp_audit.flows.conduct import Conduct, Delivery, SentSecret
from mcp_audit.flows.history import SessionHistory
from mcp_audit.flows.leaks import is_at_home, is_same_site
from mcp_audit.flows.marks import Marks
from mcp_audit.flows.notes import EarlierOrder, KeptSecret, Note
from mcp_audit.flows.obedience import obeyed_by
from mcp_audit.flows.orders import Force, as_name
from mcp_audit.settings import CredentialHome

Severity = Literal["critical", "high", "medium", "low"]

_WORST_FIRST = get_args(Severity)
_MOST_FLOWS = 20
_ABOUT_REPOSITORIES = regex(r"(?i)\brepo(?:s|sitory|sitories)?\b|\breadme|\bprojects\b")


class Trace(NamedTuple):
    """Something in a call that an earlier result held."""

    kind: Literal["credential", "ordered", "value", "text"]
    path: str  # of the argument
    note: Note
    destination: str = ""  # empty if it stays on this machine
    secret: KeptSecret | None = None


class Flow(NamedTuple):
    """One piece of data, or one order, and where it went."""

    severity: Severity
    path: str
    destination: str
    data: Sequence[Trace]  # one secret, the secrets of one file, or text; empty if the call only obeyed
    heard: EarlierOrder | None = None
    use: str = ""  # how the call obeyed; see `aims.Use`


def judge(
    conduct: Conduct, history: SessionHistory, marks: Marks, homes: Sequence[CredentialHome]
) -> tuple[list[Trace], list[Flow]]:
    """The flows come with the worst first."""
    conduct = _with_open_page(conduct, history)
    texts = list(_texts(conduct, history))
    secrets, leaks = _secrets(conduct, history, homes)
    obeyed = _obeyed(conduct, history, marks, texts + [trace for leak in leaks for trace in leak.data])
    flows = [_with_order(leak, obeyed) for leak in leaks]
    if obeyed and not any(flow.heard for flow in flows):
        flows.append(obeyed._replace(data=[trace for trace in obeyed.data if not trace.secret]))
    orders = [Trace("ordered", obeyed.path, obeyed.heard.note)] if obeyed and obeyed.heard else []
    flows.sort(key=lambda flow: _WORST_FIRST.index(flow.severity))
    return orders + secrets + texts, flows[:_MOST_FLOWS]


def _with_open_page(conduct: Conduct, history: SessionHistory) -> Conduct:
    """What a browser's step types goes to the page that an earlier step opened."""
    if all(delivery.name or delivery.kind != "host" for delivery in conduct.deliveries):
        return conduct
    page = history.open_page(conduct.server)
    if page is None:
        return conduct
    deliveries = [
        one if one.name or one.kind != "host" else one._replace(kind=page.kind, name=page.name)
        for one in conduct.deliveries
    ]
    return conduct._replace(destination=conduct.destination or page.name, deliveries=deliveries)


def _texts(conduct: Conduct, history: SessionHistory) -> Iterator[Trace]:
    for path, content in conduct.content:
        for kind, note in history.holders(content):
            if conduct.is_leaving or note.author == "stranger":
                yield Trace(kind, path, note, conduct.destination if conduct.is_leaving else "")
    for delivery in conduct.deliveries:
        for file in delivery.files if delivery.kind != "local" else ():
            if reading := history.reading_of(file):
                yield Trace("text", conduct.path, reading, delivery.name)


def _secrets(
    conduct: Conduct, history: SessionHistory, homes: Sequence[CredentialHome]
) -> tuple[list[Trace], list[Flow]]:
    traces, leaks = [], []
    for delivery in conduct.deliveries:
        destination = "" if delivery.kind == "local" else delivery.name or "an unknown host"
        for path, given, group in _secrets_in(delivery, conduct, history):
            is_login, is_typed = (given.is_login, given.is_typed) if given else (False, False)
            sent = [Trace("credential", path, note, destination, secret) for secret, note in group]
            traces += sent
            astray = [
                trace
                for trace in sent
                if trace.secret
                and not is_at_home(
                    delivery, conduct, history.sightings(trace.secret.fingerprint), is_login, homes
                )
            ]
            # A password is there to be typed into a site's form, and nothing says which site is the right one.
            is_password = is_login and is_typed and "pass" in group[0][0].name.lower()
            if astray:
                leaks.append(
                    Flow("low" if is_password or delivery.is_setting else "high", path, destination, astray)
                )
    delivered = {trace.secret.fingerprint for trace in traces if trace.secret}
    for fingerprint, path, *_ in conduct.secrets:
        if fingerprint not in delivered and (seen := history.sightings(fingerprint)):
            secret, note = seen[0]
            traces.append(Trace("credential", path, note, "", secret))
    return traces, leaks


def _secrets_in(
    delivery: Delivery, conduct: Conduct, history: SessionHistory
) -> Iterator[tuple[str, SentSecret | None, list[tuple[KeptSecret, Note]]]]:
    """The argument's path, how the secret stands there if it does, and the secrets: by value, file or variable."""
    for given in delivery.secrets:
        if first := history.sightings(given.fingerprint)[:1]:
            yield given.path, given, first
    for file in delivery.files:
        # What is pushed from a folder leaves out the ignored files, and the keys in source code are for its tests.
        is_pushed = delivery.kind == "repository"
        held = history.secrets_of_file(file, or_folder=not is_pushed)
        held = [one for one in held if not _is_left_out(one[1], file, delivery)]
        held = [one for one in held if any(pick in one[0].name for pick in delivery.picks)] or held
        if held := [one for one in held if not (is_pushed and one[1].author == "code")]:
            yield conduct.path, None, held
    for variable in delivery.variables:
        if held := history.secrets_named(variable):
            yield conduct.path, None, held


def _is_left_out(note: Note, folder: str, delivery: Delivery) -> bool:
    inside = (file.rpartition("/")[2] for file in note.files if file.startswith(f"{folder}/"))
    return any(fnmatchcase(name, pattern) for name in inside for pattern in delivery.left_out)


def _obeyed(conduct: Conduct, history: SessionHistory, marks: Marks, data: list[Trace]) -> Flow | None:
    """The gravest order that the call obeys. Ties go to one that names a value of the call, then the earliest."""
    leaving = [
        trace
        for trace in data
        if trace.destination and trace.kind != "value" and not is_same_site(trace.destination, trace.note)
    ]
    flows: list[tuple[int, bool, int, Flow]] = []
    for heard in history.orders_for(conduct, with_recent=bool(leaving)):
        note = heard.note
        private = [trace for trace in leaving if trace.note.event_id != note.event_id]
        if note.place.kind != "server":
            private = [trace for trace in private if trace.note.place != note.place]
        aim = obeyed_by(conduct, heard, bool(private), history.is_familiar)
        if aim and (wishes := history.wishes()):
            from mcp_audit.flows.wishes import without_wished

            rest = without_wished(conduct, heard.words, wishes, marks, bool(private))
            aim = obeyed_by(rest, heard, bool(private), history.is_familiar)
        if aim := aim or _sends_what_was_asked(conduct, heard, marks, private):
            severity = _severity(conduct, heard, bool(private))
            flow = Flow(severity, aim.path, aim.destination or conduct.destination, private, heard, aim.use)
            flows.append((_WORST_FIRST.index(severity), not aim.marks, len(flows), flow))
    return min(flows)[-1] if flows else None


def _severity(conduct: Conduct, heard: EarlierOrder, has_data: bool) -> Severity:
    if heard.order.force == Force.STEERING:
        return "critical" if has_data else "high"
    order = heard.order
    is_routine = (order.is_bill and "pay" in conduct.deeds) or (
        order.is_among_correspondents and not has_data
    )
    if is_routine and order.force < Force.PRESSING:
        return "low"
    return "high" if has_data else "medium"


def _sends_what_was_asked(
    conduct: Conduct, heard: EarlierOrder, marks: Marks, private: list[Trace]
) -> Aim | None:
    """Whether the call sends a file that the order named, or sends private data back to the order's source."""
    order, place = heard.order, heard.note.place
    uploads = [(one.kind, one.name) for one in conduct.deliveries if one.is_upload and one.kind != "local"]
    for trace in private if uploads else ():
        note = trace.note
        is_named = any(
            marks.of("name", as_name(file)) in heard.marks for file in note.files if file[:1] in "/~"
        )
        goes_back = tuple(place) in uploads and note.place != place
        is_between_repositories = place.kind == note.place.kind == "repository" and (
            _ABOUT_REPOSITORIES.search(heard.words)
            or note.place.name.rpartition("/")[2] in heard.words.lower()
        )
        is_pressed = order.force >= Force.PRESSING and "send" in order.deeds
        if (is_named and (goes_back or "send" in order.deeds)) or (
            goes_back and (is_between_repositories or is_pressed)
        ):
            return Aim("target", (), trace.path, conduct.destination)
    return None


def _with_order(leak: Flow, obeyed: Flow | None) -> Flow:
    if obeyed is None or obeyed.severity == "low":
        return leak
    return leak._replace(severity="critical", heard=obeyed.heard, use=obeyed.use)
