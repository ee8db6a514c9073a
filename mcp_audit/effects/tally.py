"""The effects of one call, while they are being found."""

from typing import TypeVar

from mcp_audit.effects.model import NOTHING, Act, Data, Destination, Effects, Send
from mcp_audit.effects.places import file_in, host_at, located, repository_at
from mcp_audit.effects.shell.script import Command
from mcp_audit.effects.vocabulary import Deed

T = TypeVar("T")

_DEED_OF_ACT: dict[str, Deed] = {
    "changes_cloud": "change",
    "changes_data": "change",
    "deletes_cloud": "delete",
    "deletes_data": "delete",
    "deploys": "change",
    "destroys_data": "delete",
    "discards_work": "delete",
    "force_pushes": "change",
}


# A short line can use one long text thousands of times, so the work on a call has a budget. It is counted in
# characters that are handed on, and grows with the call's own size.
_BASIC_BUDGET, _BUDGET_PER_CHARACTER = 5_000_000, 16
_COST_OF_A_TEXT = 50  # besides its characters
_COST_OF_PARSING = 10  # for each character


class TooMuchWork(Exception):
    """The budget is used up, so the rest of the call is not read."""


class Tally:
    def __init__(self) -> None:
        self.reads: list[str] = []
        self.deletes: list[str] = []
        self.lines: list[str] = []
        self.lines_elsewhere: list[str] = []
        self.commands: list[Command] = []
        self.sends: list[Send] = []
        self.origins: list[Destination] = []
        self.runs: list[Data] = []
        self.deeds: set[Deed] = set()
        self.acts: list[Act] = []
        self.revisions: list[str] = []
        self.may_act = False  # something in the call is not known to only read
        self.is_unclear = self.is_too_large = False
        self.program = ""  # of the command that is being read
        self.staged: list[str] = []  # by `git add`, so that a push in the same call sends them
        self.remotes: dict[str, Destination] = {}  # that `git remote add` has named in this call
        self._written: dict[str, Data] = {}
        self._budget = _BASIC_BUDGET

    def budget_for(self, texts: list[str]) -> None:
        self._budget += _BUDGET_PER_CHARACTER * _cost_of(texts)

    def charge(self, texts: list[str], is_parsed: bool = False) -> None:
        """Count the work on these texts. Raises TooMuchWork."""
        self._budget -= _cost_of(texts) * (_COST_OF_PARSING if is_parsed else 1)
        if self._budget < 0:
            self.note_too_large()
            raise TooMuchWork

    def _charge_for(self, data: Data) -> None:
        self.charge([*data.texts, *data.files, *data.variables])

    def note_too_large(self) -> None:
        self.is_unclear = self.is_too_large = True

    def read(self, path: str) -> Data:
        """The file's content. That includes what this call has put there, as in `tar cf a .ssh && curl -T a …`."""
        self.reads.append(path)
        return Data(files=(path,)).plus(self.content_of(path))

    def content_of(self, path: str) -> Data:
        """What this call has put into the file."""
        if path not in self._written:
            return NOTHING
        self._charge_for(self._written[path])
        return self._written[path]

    def write(self, path: str, data: Data = NOTHING) -> None:
        earlier = self._written.get(path, NOTHING)
        self._written[path] = earlier.plus(data)
        self.deeds.update(("create", "change"))
        self._budget -= sum(map(len, earlier))  # adding to a file's parts copies them, and reads none
        self._charge_for(data)

    def delete(self, path: str) -> None:
        self.deletes.append(path)
        self.deeds.add("delete")

    def send(self, to: Destination, data: Data, is_upload: bool = True) -> Data:
        """Returns the answer."""
        if not (self.sends and self.sends[-1].data is data):  # one mail may have many recipients
            self._charge_for(data)
        self.sends.append(Send(to, data, is_upload, self.program))
        self.origins.append(to)
        self.may_act |= is_upload
        return Data(origins=(to,))

    def deliver(self, to: Destination, data: Data) -> Data:
        """An upload whose purpose is to hand the data over, unlike the arguments of a tool that does something else."""
        if to.kind != "local":
            self.deeds.add("send")
        return self.send(to, data)

    def request(self, url: str, data: Data, method: str = "GET") -> Data:
        """An HTTP request, or a `file:` URL that is read. `data` has the URL's own text too."""
        if (path := file_in(url)) is not None:
            return self.read(located(path, None))
        if repository := repository_at(url):
            self.origins.append(repository)
        if method.upper() in ("GET", "HEAD", "OPTIONS"):
            return self.send(host_at(url), data, is_upload=False)
        if method.upper() == "DELETE":
            self.deeds.add("delete")
        return self.deliver(host_at(url), data)

    def act(self, kind: str, subject: str = "") -> None:
        self.acts.append(Act(kind, subject))
        self.may_act = True
        if kind in _DEED_OF_ACT:
            self.deeds.add(_DEED_OF_ACT[kind])

    def commit(self, message: str) -> None:
        subject = message.strip().partition("\n")[0]
        self.revisions.append(f"commit: {subject}" if subject else "commit")

    def push(self, *place: str) -> None:
        self.revisions.append(f"push: {' '.join(filter(None, place))}".removesuffix(": "))

    def effects(self) -> Effects:
        kept = [Send(Destination("local", path), data) for path, data in self._written.items() if any(data)]
        return Effects(
            reads=_once(self.reads),
            writes=tuple(self._written),
            deletes=_once(self.deletes),
            lines=tuple(self.lines),
            commands=tuple(self.commands),
            sends=_once(self.sends + kept) if self.commands else (*self.sends, *kept),
            origins=_once(self.origins),
            runs=_once(self.runs),
            deeds=frozenset(self.deeds),
            acts=_once(self.acts),
            revisions=tuple(self.revisions),
            only_reads=not (self.may_act or self.deeds or self.is_unclear),
            is_unclear=self.is_unclear,
            lines_elsewhere=tuple(self.lines_elsewhere),
            is_too_large=self.is_too_large,
        )


def _cost_of(texts: list[str]) -> int:
    return sum(map(len, texts)) + _COST_OF_A_TEXT * len(texts)


def _once(items: list[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items) if len(items) > 1 else items)
