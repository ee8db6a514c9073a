"""The fingerprints that a result leaves, and those that a call is looked up by. The two must agree, so both are here.

A mark is the keyed fingerprint of a value together with the way in which it was seen, such as "an address in an
order to pay". A call that pays asks for that mark of each of its addresses, so a flow is one look-up.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, Literal, NamedTuple

from mcp_audit.flows import orders, values
from mcp_audit.flows.orders import Conduct, Order
from mcp_audit.flows.values import Text
from mcp_audit.log.fingerprints import Fingerprinter

# `visited` is a steering order's address in a call that only reads. `offered` is a plain order's address there.
Kind = Literal["credential", "steered", "visited", "ordered", "offered", "value", "text"]

# Ordinary text is only read this far. Orders and credentials are looked for in all of it.
QUIET_CHARACTERS = 32 * 1024
_LONGEST_NAME = 200
_MOST_PROBES = 20_000
_MOST_RUNS = 64
_SHORT_TEXT_WORDS = 8
_PROSE_KEYS = frozenset({"subject", "title", "body", "content", "text", "message", "description"})
_PATH_KEYS = frozenset({"path", "file_path", "filepath", "absolute_path", "target_file", "filename", "file"})


class Probe(NamedTuple):
    """One question about a call: has a result left this mark?"""

    mark: int
    kind: Kind
    path: str
    value: int = 0  # for an address, the mark that it has as an ordinary value


class Marks:
    def __init__(self, fingerprinter: Fingerprinter) -> None:
        self.fingerprint = fingerprinter.of

    def of(self, how: str, value: str) -> int:
        return int(self.fingerprint(f"{how}:{value}"), 16) >> 1  # SQLite's integers are signed

    def of_orders(self, texts: list[Text], found: Iterable[Order]) -> set[int]:
        marks: set[int] = set()
        senders = None
        for order in found:
            if not order.deeds:
                marks.update(self.of("steered", value) for value in order.addresses | order.names)
                continue
            senders = orders.senders_in(texts) if senders is None else senders
            marks.update(self.of("ordered", address) for address in order.addresses - senders)
            for deed in order.deeds - {"create"}:
                marks.update(self.of(deed, name) for name in order.names - senders)
        return marks

    def of_content(self, texts: list[Text]) -> set[int]:
        text = _opening(texts)
        addresses = (self.of("value", address) for address in values.addresses_in(text))
        return {*addresses, *(self.of("text", passage) for passage in values.passages_in(text))}

    def of_taint(self, texts: list[Text], min_length: int) -> set[int]:
        marks: set[int] = set()
        for text in {text for text, _ in texts if len(text) >= min_length}:
            runs = dict.fromkeys(values.runs_in(text))
            marks.update(self.of("run", run) for run in runs)
            marks.update(self.of("piece", piece) for piece in _pieces(text, min_length))
            if runs and len(text.split(None, _SHORT_TEXT_WORDS)) <= _SHORT_TEXT_WORDS:
                marks.add(self.of("opening", next(iter(runs))))
        return marks

    def taint_probes(self, text: str, min_length: int) -> tuple[set[int], set[int]]:
        """The text is tainted if a result left any mark of the first set, or every mark of the second."""
        runs = list(dict.fromkeys(values.runs_in(text)))
        any_of = {self.of("piece", piece) for piece in _pieces(text, min_length)}
        any_of.update(self.of("opening", run) for run in runs)
        return any_of, {self.of("run", run) for run in runs[:_MOST_RUNS]}

    def order_probes(self, arguments: list[tuple[str, list[Text]]], conduct: Conduct) -> list[Probe]:
        """Arguments come with their paths. Targets go first, so that a long body cannot crowd them out."""
        placed = [(path, text) for path, texts in arguments for text in texts]
        placed += [(path, to) for path, text in placed for to in orders.recipients_in(text)]
        placed.sort(key=lambda pair: not orders.is_target(pair[1]))
        probes = chain.from_iterable(self._order_probes(path, text, conduct) for path, text in placed)
        return list(islice(probes, _MOST_PROBES))

    def content_probes(self, arguments: list[tuple[str, list[Text]]]) -> Iterator[Probe]:
        for path, texts in arguments:
            text = _opening(texts)
            for address in values.addresses_in(text):
                yield Probe(mark := self.of("value", address), "value", path, mark)
            for passage in values.passages_in(text):
                yield Probe(self.of("text", passage), "text", path)

    def of_file(self, arguments: Any) -> str:
        """A fingerprint of the one file that a call names, or ""."""
        members = arguments.items() if isinstance(arguments, dict) else ()
        path = next((path for key, path in members if key.lower() in _PATH_KEYS), None)
        return self.fingerprint(f"file:{path}") if isinstance(path, str) else ""

    def _order_probes(self, path: str, text: Text, conduct: Conduct) -> Iterator[Probe]:
        is_target = orders.is_target(text)
        # To copy or report an order is not to obey it.
        is_file_content = not is_target and conduct.deeds <= {"create", "change"}
        addresses = set() if is_file_content else set(values.addresses_in(text.text))
        quoted = orders.orders_in(text.text) if addresses and not is_target else ()
        repeated = {address for order in quoted if not order.deeds for address in order.addresses}
        for address in addresses - repeated:
            value = self.of("value", address)
            for named in values.with_parents(address):
                is_used = conduct.deeds or (is_target and conduct.reaches_out)
                yield Probe(self.of("steered", named), "steered" if is_used else "visited", path, value)
                if is_target:
                    kind: Kind = "ordered" if conduct.deeds else "offered"
                    yield Probe(self.of("ordered", named), kind, path, value)
        if orders.is_command(text.key):
            for word in orders.operands_of_changes(text.text):
                yield Probe(self.of("steered", orders.as_name(word)), "steered", path)
        elif conduct.deeds and len(text.text) <= _LONGEST_NAME and (name := orders.as_name(text.text)):
            yield Probe(self.of("steered", name), "steered", path)
            # Documents say which files to edit all the time.
            deeds = conduct.deeds - {"change"} if text.key in _PATH_KEYS else conduct.deeds
            for deed in () if text.key in _PROSE_KEYS else sorted(deeds - {"create"}):
                yield Probe(self.of(deed, name), "ordered", path)


def _opening(texts: list[Text]) -> str:
    """The first `QUIET_CHARACTERS` of the texts, a line apart."""
    parts, room = [], QUIET_CHARACTERS
    for text, _ in texts:
        parts.append(text[:room])
        if (room := room - len(text) - 1) <= 0:
            break
    return "\n".join(parts)


def _pieces(text: str, min_length: int) -> set[str]:
    pieces = chain(values.long_words_in(text, min_length), values.passages_in(text))
    return {piece for piece in pieces if len(piece) >= min_length}
