"""The notes of one session, in memory, and the questions that `judging` asks of them."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING, Literal

from mcp_audit.effects.model import WHOLE_ENVIRONMENT, Destination
from mcp_audit.flows.marks import DamagedStore, Marks
from mcp_audit.flows.notes import (
    RECENT,
    EarlierOrder,
    KeptOrder,
    KeptSecret,
    Note,
    OrderFilter,
    is_suspect_order,
)
from mcp_audit.flows.orders import Force
from mcp_audit.flows.sources import is_same_file

if TYPE_CHECKING:
    from mcp_audit.flows.conduct import Conduct

SeenSecret = tuple[KeptSecret, Note]

# The only mark of a prompt's note. By it, such a note is known without being unpacked.
PROMPT = 0
_OF_A_PROMPT = array("q", [PROMPT]).tobytes()

_RECENT_PROMPTS = 50
_RECENT_RESULTS = 200  # among these, a file's reading or a browser's page is looked for
_RECENT_ORDERS = 30  # these are tried on a call that shares only words with them


class _Result:
    """Most notes are never asked for, so one is unpacked on first use."""

    def __init__(self, marks: Marks, number: int, packed: bytes) -> None:
        self._marks, self.number, self._packed = marks, number, packed

    @cached_property
    def note(self) -> Note:
        return Note.from_json(self._marks.unpack(self._packed))


class SessionHistory:
    def __init__(self, marks: Marks) -> None:
        # Set for each call. A recorder that is behind meets results that came after its call.
        self.came_before: Callable[[Note], bool] = lambda note: True
        self.has_pressing_orders = False
        # The number of the latest result with an order that counts by its words.
        self._last_with_words = -RECENT - 1
        self._marks = marks
        self._results: dict[bytes, _Result] = {}
        self._prompts: dict[bytes, _Result] = {}
        self._unindexed: list[tuple[_Result, bytes]] = []
        self._content: dict[int, _Result] = {}
        self._secrets: dict[str, list[SeenSecret]] = {}
        self.scripts: list[Note] = []  # that calls wrote, and that would take a risky action
        self._orders: list[tuple[KeptOrder, frozenset[int], _Result]] = []
        self._orders_by_mark: dict[int, list[int]] = {}

    def __bool__(self) -> bool:
        return bool(self._results)

    @property
    def wanted(self) -> OrderFilter | None:
        if not self._orders:
            return None
        return OrderFilter(self._orders_by_mark, len(self._results) - self._last_with_words <= RECENT)

    @property
    def has_secrets(self) -> bool:
        return bool(self._secrets)

    def add(self, is_alarming: bool, packed: bytes, content: bytes, note: Note | None = None) -> None:
        """A result that is in two of the session's stores counts once. The process that made the `note` passes it."""
        if not isinstance(content, bytes) or len(content) % 8:
            raise DamagedStore
        if content == _OF_A_PROMPT:
            self._prompts.setdefault(packed, _Result(self._marks, 0, packed))
            return
        if packed in self._results:
            return
        result = self._results[packed] = _Result(self._marks, len(self._results), packed)
        if note:
            result.note = note
        self._unindexed.append((result, content))
        if is_alarming:
            if result.note.risks:
                self.scripts.append(result.note)
            for secret in result.note.secrets:
                self._secrets.setdefault(secret.fingerprint, []).append((secret, result.note))
            for order in result.note.orders:
                is_suspect = is_suspect_order(order, result.note)
                self.has_pressing_orders |= order.force >= Force.PRESSING
                if (
                    is_suspect
                    or order.is_takeover
                    or order.is_drastic
                    or (order.force == Force.ASKED and result.note.author == "stranger")
                ):
                    self._last_with_words = result.number
                for mark in order.marks:
                    self._orders_by_mark.setdefault(mark, []).append(len(self._orders))
                self._orders.append((order, frozenset(order.marks), result))

    def orders_for(self, conduct: "Conduct", with_recent: bool) -> Iterator[EarlierOrder]:
        """Those that the call may obey, the earliest first."""
        marks = [*(aim.marks[0] for aim in conduct.aims if aim.marks), *chain.from_iterable(conduct.words)]
        places = {place for mark in marks for place in self._orders_by_mark.get(mark, ())}
        if with_recent or "pay" in conduct.deeds:
            places.update(range(len(self._orders))[-_RECENT_ORDERS:])
        for place in sorted(places):
            order, its_marks, result = self._orders[place]
            if self.came_before(result.note):
                age = len(self._results) - 1 - result.number
                yield EarlierOrder(order, its_marks, result.note, age, self._marks.unseal)

    def wishes(self) -> list[KeptOrder]:
        """What the user has asked for so far; see `flows.wishes`."""
        notes = (prompt.note for prompt in list(self._prompts.values())[-_RECENT_PROMPTS:])
        return [wish for note in notes if self.came_before(note) for wish in note.orders]

    def holders(self, marks: Sequence[int]) -> Iterator[tuple[Literal["value", "text"], Note]]:
        """The result in which each of these marks was first seen."""
        content = self._indexed() if marks else {}
        found = {(mark & 1, content[mark]) for mark in marks if mark in content}
        for is_value, result in sorted(found, key=lambda pair: (pair[0], pair[1].number)):
            if self.came_before(result.note):
                yield "value" if is_value else "text", result.note

    def is_familiar(self, address: int, heard: EarlierOrder) -> bool:
        """Whether the session met an address before that order, in a result that gave no order about it."""
        first = self._indexed().get(address)
        ordering = (self._orders[place][2] for place in self._orders_by_mark.get(address, ()))
        return first is not None and first not in ordering and first.note.time < heard.note.time

    def knows(self, fingerprint: str) -> bool:
        return fingerprint in self._secrets

    def sightings(self, fingerprint: str) -> list[SeenSecret]:
        return [one for one in self._secrets.get(fingerprint, ()) if self.came_before(one[1])]

    def secrets_of_file(self, path: str, or_folder: bool = True) -> list[SeenSecret]:
        return self._first_sightings(
            lambda _, note: any(
                is_same_file(file, path) or (or_folder and file.startswith(f"{path}/")) for file in note.files
            )
        )

    def secrets_named(self, variable: str) -> list[SeenSecret]:
        if variable == WHOLE_ENVIRONMENT:
            return self._first_sightings(lambda _, note: note.author == "program")
        return self._first_sightings(lambda secret, _: secret.name == variable)

    def reading_of(self, path: str) -> Note | None:
        return next(
            (note for note in self._recent() if any(is_same_file(one, path) for one in note.files)), None
        )

    def open_page(self, server: str) -> Destination | None:
        """Where a browser's server was last sent."""
        places = (note.place for note in self._recent() if note.server == server and not note.files)
        return next((place for place in places if place.kind in ("host", "local") and place.name), None)

    def _first_sightings(self, matches: Callable[[KeptSecret, Note], bool]) -> list[SeenSecret]:
        firsts = (next((one for one in self.sightings(key) if matches(*one)), None) for key in self._secrets)
        return [first for first in firsts if first]

    def _recent(self) -> Iterator[Note]:
        for result in islice(reversed(self._results.values()), _RECENT_RESULTS):
            if self.came_before(result.note):
                yield result.note

    def _indexed(self) -> dict[int, _Result]:
        for result, content in self._unindexed:
            for mark in array("q", content):
                self._content.setdefault(mark, result)
        self._unindexed.clear()
        return self._content
