"""One session's memory of its results: keeping each one, and tracing a later call back to them."""

import os
import sqlite3
from array import array
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeVar

from mcp_audit.effects.model import Destination
from mcp_audit.flows import taint, values
from mcp_audit.flows.history import PROMPT, SessionHistory
from mcp_audit.flows.marks import DamagedStore, Marks
from mcp_audit.flows.notes import Note, NoteHeader, OrderFilter, content_marks, kept_orders, kept_secrets
from mcp_audit.flows.orders import UNREAD, DetectorReport
from mcp_audit.flows.sources import ResultSource, Step
from mcp_audit.flows.store import (
    ACTIVE,
    LOST,
    REWRITES,
    TAINT_LENGTH,
    TAINT_OVERFLOWED,
    TraceStore,
    is_damage,
    remove_store,
    store_path,
)
from mcp_audit.log.event import Event
from mcp_audit.log.fingerprints import Fingerprinter
from mcp_audit.log.redaction import Redactor, Secret
from mcp_audit.log.session_keys import LONG_PAUSE, SessionKeys
from mcp_audit.settings import Settings

# Most hooks keep a result, or have a call with nothing to trace, and are spared loading these.
if TYPE_CHECKING:
    from mcp_audit.flows.conduct import Conduct
    from mcp_audit.flows.judging import Flow, Trace

T = TypeVar("T")

STORE_FAULTS = (sqlite3.Error, OSError, DamagedStore)

_SECOND = 1_000_000_000
_MOST_TAINT_CHARACTERS = 4 * 1024 * 1024  # in one result


class _OpenStore:
    """An open store, and how far it has been read."""

    def __init__(self, store: TraceStore, inode: int) -> None:
        self.store, self.inode = store, inode
        self.version, self.row = -1, 0
        self.is_stale = True  # it may have rows that the history lacks
        self.numbers: dict[str, int] = {}

    def set_number(self, name: str, value: int) -> None:
        self.store.set_number(name, value)
        self.numbers[name] = value


class SessionMemory:
    """A session has a store under each of its keys, since some of its processes know only one of them.

    Call `catch_up` before anything else is asked about an event. Methods raise `STORE_FAULTS`.
    """

    def __init__(
        self,
        settings: Settings,
        redactor: Redactor,
        keys: SessionKeys,
        fallback: str,
        in_memory: dict[str, TraceStore] | None = None,
    ) -> None:
        """`fallback` stands for the session where neither key is known. A replay keeps its stores `in_memory`."""
        self.marks = Marks(Fingerprinter(settings))
        self._redactor = redactor
        self._homes = (settings.detectors or {}).get("credentials", ())
        # A fingerprint of the agent's own id for the session, or "".
        self.session = keys.agent_session and self.marks.fingerprint(f"session:{keys.agent_session}")
        named = {"process": keys.agent_process, "session": keys.agent_session}
        names = [f"{kind}:{key}" for kind, key in named.items() if key] or [f"connection:{fallback}"]
        self._paths = [store_path(settings.state_dir, name) for name in names]
        self._in_memory = in_memory
        self._open_stores: dict[str, _OpenStore] = {}
        self._history = SessionHistory(self.marks)
        # A recorder holds ordinary notes back until `flush`, since one write of many costs no more than one of each.
        self.is_batching = False
        self.complete_until = 0  # every result of other processes from before this time has been read
        self._unwritten: list[tuple[bool, bytes, bytes]] = []
        self._own_taint_length = session_taint_length(settings)

    def guarded(self, work: Callable[[], T]) -> T:
        """Do the work, and if a store turns out to be damaged, replace it and do the work again."""
        try:
            return work()
        except STORE_FAULTS as error:
            self.close()
            if not is_damage(error):
                raise
        for path in filter(self._is_damaged, self._paths):
            remove_store(path)
            self._open(path).set_number(LOST, 1)
        return work()

    def catch_up(self, time_ns: int | None) -> None:
        """See what other processes have written. The time of an event after a long pause starts the session anew."""
        for path in self._paths:
            opened, inode = self._open_stores.get(path), self._inode(path)
            if opened and opened.inode != inode:
                self._open_stores.pop(path).store.close()
                self._start_again()
            if inode is None:
                continue
            opened = self._open_stores.get(path) or self._open(path)
            if (version := opened.store.version()) != opened.version:
                self._read_numbers(opened)
                opened.version, opened.is_stale = version, True
            if time_ns is None:
                continue
            idle = time_ns - opened.numbers.get(ACTIVE, 0)
            if idle > LONG_PAUSE * _SECOND and ACTIVE in opened.numbers:
                opened.store.forget_unnamed_session()
                self._read_numbers(opened)
            if abs(idle) > _SECOND:
                opened.set_number(ACTIVE, time_ns)

    @property
    def history(self) -> SessionHistory:
        for opened in self._open_stores.values():
            if opened.is_stale:
                self.flush()
                for row, is_alarming, packed, content in opened.store.results_after(opened.row, self.session):
                    self._history.add(is_alarming, packed, content)
                    opened.row = row
                opened.is_stale = False
        return self._history

    @property
    def has_lost_results(self) -> bool:
        return bool(self._open_stores) and all(
            LOST in opened.numbers for opened in self._open_stores.values()
        )

    @property
    def taint_length(self) -> int:
        """From which length the rules of any of the session's processes look at text; 0 if none does."""
        asked = (opened.numbers.get(TAINT_LENGTH) for opened in self._open_stores.values())
        return min(filter(None, (self._own_taint_length, *asked)), default=0)

    def stores(self, create: bool = False) -> list[TraceStore]:
        """The process's store comes first."""
        return [opened.store for opened in self._opened(create)]

    def ask_for_taint(self) -> None:
        """Have every recorder of the session keep all text, including those of taps that have no such rule."""
        for opened in self._opened(create=True) if self._own_taint_length else ():
            length = opened.store.numbers().get(TAINT_LENGTH, self._own_taint_length)
            opened.set_number(TAINT_LENGTH, min(length, self._own_taint_length))

    def assume_tainted(self) -> None:
        """Count every long argument as tainted. A result was too large to keep, and a server could hide text in it."""
        for opened in self._opened(create=True):
            opened.set_number(TAINT_OVERFLOWED, 1)

    def remember(
        self,
        header: NoteHeader,
        source: ResultSource,
        result: Any,
        secrets: Sequence[Secret] = (),
        detected: DetectorReport = UNREAD,
        on_unread: Callable[[], object] = lambda: None,
    ) -> bool:
        """Keep a result, and return whether it had an order or a secret. `on_unread` hears of too many orders."""
        if source.author == "program" and detected.is_clean and not (secrets or self.taint_length):
            return False  # what a test run or an edit prints is neither an order nor private data
        texts = values.result_texts(result, may_be_dump=source.author == "stranger")
        mask = self._redactor.data if secrets else bytes
        orders = kept_orders(self.marks, texts, source, detected, mask, on_unread)
        note = Note(*header, *source[:4], kept_secrets(secrets, source), orders, (), source.is_private)
        content = content_marks(self.marks, texts, is_foreign=source.author == "stranger")
        if content or note.secrets or orders or source.place.kind == "host":
            self._keep(note, content)
        if (length := self.taint_length) and sum(len(text) for text, _ in texts) > _MOST_TAINT_CHARACTERS:
            self.assume_tainted()
        elif length and (marks := taint.marks_of_result(self.marks, texts, length)):
            for opened in self._opened(create=True):
                opened.store.add_taint(self.session, marks)
                self._read_numbers(opened)
        return bool(note.secrets or orders)

    def remember_prompt(self, time_ns: int, writer: str, prompt: Event) -> None:
        """Only the user's own prompts count, since an agent that was steered may write any other."""
        from mcp_audit.flows.wishes import wishes_in

        if prompt.get("prompted_by", "sdk") != "sdk" or "subagent_id" in prompt:
            return
        event_id, text = str(prompt.get("event_id")), str(prompt.get("text", ""))
        if wishes := wishes_in(self.marks, self._redactor.text(text)):
            header = NoteHeader(time_ns, writer, event_id)
            note = Note(*header, Destination("local", ""), "user", (), "", orders=wishes)
            self._keep(note, [PROMPT])
            self.flush()

    def conduct(
        self, time_ns: int, step: Step, root: str, secrets: Sequence[Secret], for_later: bool = False
    ) -> "Conduct":
        """`secrets` are those in the arguments. `for_later` says that orders may still come to light."""
        from mcp_audit.flows.conduct import arguments_of, conduct_of

        arguments = arguments_of(step, root, self._redactor.text if secrets else str)
        known = (one for one in secrets if for_later or self.history.knows(one.fingerprint))
        secrets = [one._replace(path=root + one.path.removeprefix("arguments")) for one in known]
        wanted = OrderFilter(None, words=True) if for_later else self.history.wanted
        return conduct_of(self.marks, time_ns, step, arguments, secrets, self._redactor.find, wanted)

    def trace(
        self, conduct: "Conduct", came_before: Callable[[Note], bool] = lambda note: True
    ) -> tuple[list["Trace"], list["Flow"]]:
        """All that the call has from earlier results, and what of that is a finding."""
        from mcp_audit.flows.judging import judge

        history = self.history
        history.came_before = came_before
        return judge(conduct, history, self.marks, self._homes)

    def note_copies(self, conduct: "Conduct", is_private: bool) -> None:
        """A file into which a call puts secrets may be uploaded later, in place of the one that they came from."""
        history = self.history
        for copy in conduct.deliveries if history.has_secrets else ():
            if copy.kind == "local" and copy.name:
                held = [one for sent in copy.secrets for one in history.sightings(sent.fingerprint)[:1]]
                held += [one for file in copy.files for one in history.secrets_of_file(file)]
                there = (
                    {secret.fingerprint for secret, _ in history.secrets_of_file(copy.name)} if held else ()
                )
                for secret, note in held:
                    if secret.fingerprint not in there:
                        copied = note._replace(
                            files=[self._redactor.text(copy.name)], secrets=[secret], orders=[]
                        )
                        self._keep(copied._replace(is_private=is_private or note.is_private), [])

    def note_script(
        self, header: NoteHeader, path: str, risks: Sequence[Sequence[str]], is_private: bool
    ) -> None:
        """Keep what a script would do, for the call that runs it."""
        path, risks = self._redactor.text(path), [list(map(self._redactor.text, risk)) for risk in risks]
        note = Note(*header, Destination("local", path), "code", [path], path, (), (), risks, is_private)
        self._keep(note, [])

    def is_tainted(self, arguments: Any, min_length: int) -> bool:
        from mcp_audit.flows.conduct import readings

        numbers = [opened.numbers for opened in self._open_stores.values()]
        if not any(TAINT_LENGTH in one for one in numbers):  # the store was deleted
            self.ask_for_taint()
        for text, _ in readings(arguments):
            if len(text.strip()) >= min_length:
                if self.has_lost_results or any(TAINT_OVERFLOWED in one for one in numbers):
                    return True
                any_of, all_of = taint.marks_of_argument(self.marks, text, min_length)
                wanted = any_of | all_of
                known = set().union(*(store.taint_among(self.session, wanted) for store in self.stores()))
                if known & any_of or (all_of and all_of <= known):
                    return True
        return False

    def flush(self) -> None:
        rows, self._unwritten = self._unwritten, []
        for opened in self._opened(create=True) if rows else ():
            if opened.store.add_results(self.session, rows):
                self._read_numbers(opened)

    def close(self) -> None:
        self.complete_until = 0
        while self._open_stores:
            store = self._open_stores.popitem()[1].store
            if self._in_memory is None:
                store.close()
        self._start_again()

    def _keep(self, note: Note, content: list[int]) -> None:
        is_alarming = note.author != "user" and bool(note.secrets or note.orders or note.risks)
        row = is_alarming, self.marks.pack(note, note.is_private), array("q", content).tobytes()
        for opened in self._opened(create=True):
            if ACTIVE not in opened.numbers:
                opened.set_number(ACTIVE, note.time)
        self._unwritten.append(row)
        if is_alarming or not self.is_batching:
            self.flush()
        if not any(opened.is_stale for opened in self._open_stores.values()):
            self._history.add(*row, note)

    def _opened(self, create: bool) -> list[_OpenStore]:
        return [
            self._open_stores.get(path) or self._open(path)
            for path in self._paths
            if create or path in self._open_stores
        ]

    def _open(self, path: str) -> _OpenStore:
        if self._in_memory is None:
            store = TraceStore(path)
        else:
            store = self._in_memory[path] = self._in_memory.get(path) or TraceStore(None)
        opened = self._open_stores[path] = _OpenStore(store, self._inode(path) or 0)
        self._read_numbers(opened)
        return opened

    def _inode(self, path: str) -> int | None:
        """None if there is no such store. Another process may have put a new one in its place."""
        if self._in_memory is not None:
            return 0 if path in self._in_memory else None
        try:
            return os.stat(path).st_ino
        except FileNotFoundError:
            return None

    def _read_numbers(self, opened: _OpenStore) -> None:
        before, opened.numbers = opened.numbers, opened.store.numbers()
        if before.get(REWRITES) != opened.numbers.get(REWRITES):
            self._start_again()

    def _start_again(self) -> None:
        self._history = SessionHistory(self.marks)
        for opened in self._open_stores.values():
            opened.row, opened.is_stale = 0, True

    def _is_damaged(self, path: str) -> bool:
        if self._inode(path) is None:
            return False
        try:
            with closing(TraceStore(path)) as store:
                store.check()
                for _, _, packed, content in store.results_after(0, ""):
                    SessionHistory(self.marks).add(True, packed, content)
        except STORE_FAULTS as error:
            return is_damage(error)
        return False


def pool_keys(tap_id: str) -> SessionKeys:
    """The keys under which an HTTP tap keeps the results of all its clients, for its own gate."""
    return SessionKeys(agent_process=f"tap {tap_id}")


def session_taint_length(settings: Settings) -> int:
    """From which length the user's `tainted: session` rules look at text; 0 if there are none."""
    layers = settings.access["layers"] if settings.access else ()
    return min((layer["taint_length"] for layer in layers if layer.get("session_taint")), default=0)
