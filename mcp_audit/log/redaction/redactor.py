"""Masking events: which fields are read, what becomes known, and what a line says of its secrets."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, cast

from mcp_audit.log.event import Event
from mcp_audit.log.fingerprints import Fingerprinter
from mcp_audit.log.redaction import names
from mcp_audit.log.redaction.budget import Budget
from mcp_audit.log.redaction.known import KnownSecrets
from mcp_audit.log.redaction.listing import MAX_SECRETS, Secret, field_of, listed
from mcp_audit.log.redaction.questions import Questions
from mcp_audit.log.redaction.scanner import WITHHELD, Masked, Scanner, apply, occurrences
from mcp_audit.log.redaction.walk import Found, Walk
from mcp_audit.log.session_keys import SessionKeys
from mcp_audit.settings import Settings
from mcp_audit.wire import exact

__all__ = ["WITHHELD", "Redactor", "Scan"]

MAX_PATHS = 100

# Fields that we fill in ourselves. A user's pattern must not be able to mangle them.
_OURS = frozenset(
    {"timestamp", "event_id", "schema_version", "session_id", "source", "kind", "direction", "outcome"}
    | {"request_event_id", "poll_event_id", "policy_flags", "sha256", "raw_base64", "redacted", "secrets"}
)
# The quick look skips these. Output hashes take only names from the output, and their digits look like secrets.
_NO_NEW_TEXT = _OURS | {"receipt"}
# Fields that hold the message itself. Nothing changes them on the way from `scan` to `mask`.
_CONTENT = ("arguments", "params", "result", "error", "error_data", "raw", "head")
# Fields that say which call this is. Calling one of their values a password elsewhere must not hide it here.
_IDENTIFIERS = frozenset({"tool_name", "server_name", "client_id", "method", "tool_use_id", "rpc_id"})
# Fields that repeat parts of the arguments under other names.
_DERIVED = ("actions", "decision", "findings")
_MOST_USERS_VALUES = 200
# A message of this many bytes in so few values is read at once: a quick look first would read much of it twice.
_LONG, _FEW_VALUES = 4096, 24


class Scan:
    """What one reading of a message found."""

    def __init__(self) -> None:
        self.secrets: list[Secret] = []
        self.found: list[Found] = []
        self.is_sample = False  # more was masked than was found singly
        self.is_clean = False  # no part of the message needs masking
        self.fields: dict[str, tuple[Any, Any]] = {}  # each value that was read, and its masked copy

    def under(self, *fields: str) -> list[Secret]:
        return [secret for secret in self.secrets if field_of(secret.path) in fields]


class Redactor:
    """`text`, `name`, `data` and `value` never raise: after a fault they give `WITHHELD`."""

    def __init__(self, settings: Settings) -> None:
        self.enabled = settings.redact
        self._keys = frozenset(map(names.fold, settings.redact_keys))
        self._fingerprinter = Fingerprinter(settings)
        self._known = KnownSecrets(settings, self._fingerprinter)
        self._scanner = Scanner(settings, self._known)
        self._questions = Questions()

    def learn(self, credentials: Iterable[str]) -> None:
        """Mask these from now on, wherever they turn up: a server may echo a token from its URL or a header."""
        self._scanner.learn(credentials)

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        """`learn` the secrets among a server's variables."""
        self._scanner.begin()
        secrets: dict[bytes, str] = {}
        for name, value in environment.items():
            if os.path.exists(value.partition(os.pathsep)[0]):
                continue
            walk = self._walk(self._scanner.mask)
            with suppress(Exception):  # one variable must not stop a recorder from starting
                walk.value({name: value}, "")
            secrets |= {one.hit.secret: name for one in walk.found}
        # A password that is also the name of the user or the database is a word of ordinary text.
        ordinary = {value for name, value in environment.items() if name not in secrets.values()}
        for secret, name in secrets.items():
            if not names.is_stand_in(secret) and secret.decode(errors="replace") not in ordinary:
                self._scanner.learn_variable(secret, name)

    def may_hold_secret(self, compact: bytes, keys: SessionKeys | None = None) -> bool:
        """False if a value with this compact JSON is sure to need no masking. One pass, for the common case."""
        self._scanner.begin(_session(keys))
        return self._scanner.may_hold_secret(compact)

    def scan(
        self,
        event: Event,
        compact: bytes | None = None,
        unstored: Mapping[str, Any] | None = None,
        keys: SessionKeys | None = None,
    ) -> Scan:
        """Find the secrets of a message, even if redaction is off. They become known, and the event is not changed.

        `compact` is the JSON of all that the event holds from outside. `unstored` is content that the event leaves
        out, such as a hook's output, by the field that would have held it. `keys` name the message's session.
        """
        self._scanner.begin(_session(keys, event.get("session_id")))
        scan = Scan()
        compact = compact or exact.dumps(
            {name: event.get(name) for name in event if name not in _NO_NEW_TEXT}
        )
        is_long_text = len(compact) > _LONG and _is_few_values(list(map(event.get, _CONTENT)))
        # `raw` may spell a secret in escapes that the quick look does not see through.
        if is_long_text or "raw" in event or self._scanner.may_hold_secret(compact):
            self._read(scan, event, [field for field in _CONTENT if field in event])
        else:
            scan.is_clean = True
        for field, value in (unstored or {}).items():
            if _is_few_values([value]) or self._scanner.may_hold_secret(exact.dumps(value)):
                self._add(scan, value, field)
                scan.is_clean = scan.is_clean and not scan.found
        self._finish(scan)
        return scan

    def mask(self, event: Event, scan: Scan) -> None:
        """Mask a scanned event in place, and list what was masked. Values that it shares are not changed."""
        if not self.enabled or scan.is_clean:
            return
        self._scanner.budget = Budget()  # the time since the scan was not spent on masking
        fields = cast(dict[str, Any], event)
        read = {name for name, (value, _) in scan.fields.items() if name in fields and fields[name] is value}
        rest = {name: value for name, value in fields.items() if name not in _OURS and name not in read}
        if self._scanner.may_hold_secret(exact.dumps(rest)):
            count = len(scan.found)
            self._read(scan, event, rest)
            read |= rest.keys()
            if len(scan.found) > count:
                self._finish(scan)
        if not scan.found:
            return
        changed = {name: scan.fields[name][1] for name in read if scan.fields[name][1] != fields[name]}
        fields |= changed
        paths = [one.path for one in scan.found if field_of(one.path) in changed]
        if users := [one.hit for one in scan.found if one.is_users][:_MOST_USERS_VALUES]:
            values = {hit.secret: hit.name for hit in users}
            walk = self._walk(lambda data: _mask_values(data, values))
            fields |= {name: walk.value(fields[name], name, name) for name in _DERIVED if name in fields}
            paths += [one.path for one in walk.found]
        if paths:
            event["redacted"] = list(dict.fromkeys([*event.get("redacted", ()), *paths]))[:MAX_PATHS]
        _list_secrets(event, scan)

    def event(self, event: Event) -> None:
        """`scan` and `mask` in one step."""
        if self.enabled:
            self.mask(event, self.scan(event))

    def masked(self, event: Event) -> Event:
        """Returns the same event, masked."""
        self.event(event)
        return event

    def note_unstored(self, event: Event, value: Any, path: str) -> None:
        """List in an event the secrets of a value that it does not keep."""
        if self.enabled:
            _list_secrets(event, self.scan({}, b"{}", {path: value}))

    def find(self, value: Any, path: str = "", keys: SessionKeys | None = None) -> list[Secret]:
        """The secrets in `value`, as `scan` finds them."""
        return self.scan({}, b"{}", {path: value}, keys).secrets

    def secrets(self, value: Any) -> set[str]:
        """The strings in `value`, or parts of them, that are credentials, whether or not redaction is on."""
        self._scanner.begin()
        walk = self._walk(self._scanner.mask)
        walk.value(value, "")
        return {one.hit.secret.decode(errors="replace") for one in walk.found}

    def value(self, value: Any) -> Any:
        return self._masked_copy(value, self._scanner.mask)

    def text(self, text: str) -> str:
        return cast(str, self._masked_copy(text, self._scanner.mask))

    def name(self, name: str) -> str:
        """`text` for the name of a tool or a server, which must come out the same whatever was seen before."""
        return cast(str, self._masked_copy(name, self._scanner.mask_name))

    def data(self, data: bytes) -> bytes:
        """Returns `data` itself if there is nothing to mask."""
        self._scanner.begin()
        try:
            return self._scanner.mask(data).data if self.enabled else data
        except Exception:
            return WITHHELD.encode()

    def _masked_copy(self, value: Any, mask_text: Callable[[bytes], Masked]) -> Any:
        self._scanner.begin()
        try:
            return self._walk(mask_text).value(value, "") if self.enabled else value
        except Exception:
            if isinstance(value, list):
                return [WITHHELD] * len(value)
            return {"withheld": WITHHELD} if isinstance(value, dict) else WITHHELD

    def _walk(self, mask_text: Callable[[bytes], Masked], questions: Questions | None = None) -> Walk:
        return Walk(self._keys, mask_text, questions)

    def _read(self, scan: Scan, event: Event, fields: Iterable[str]) -> None:
        for field in fields:
            value = event.get(field)
            scan.fields[field] = value, self._add(scan, value, field)

    def _add(self, scan: Scan, value: Any, field: str) -> Any:
        """Add a value's secrets to the scan, and return its masked copy."""
        mask_text = self._scanner.mask_name if field in _IDENTIFIERS else self._scanner.mask
        walk = self._walk(mask_text, self._questions)
        masked = walk.value(value, field, field)
        scan.found += walk.found
        scan.is_sample |= walk.is_sample
        return masked

    def _finish(self, scan: Scan) -> None:
        """Make what was found known, mask its other copies in the message, and list it."""
        if not scan.found:
            return
        distinct = {one.hit.secret: one.hit.name for one in reversed(scan.found[: 4 * MAX_SECRETS])}
        if self._known.add(reversed(distinct.items())):
            walk = self._walk(self._scanner.mask_copies)
            for field, (value, masked) in scan.fields.items():
                if field not in _IDENTIFIERS:
                    scan.fields[field] = value, walk.value(masked, field, field)
            scan.found += walk.found
        scan.secrets = listed(scan.found, self._fingerprinter.of, self._is_clear)

    def _is_clear(self, text: str) -> bool:
        return not self._scanner.mask(text.encode(errors="surrogatepass")).hits


def _is_few_values(values: list[Any]) -> bool:
    for value in values:  # the list grows as it is read
        if isinstance(value, dict | list):
            if len(values) + len(value) > _FEW_VALUES:
                return False
            values += value.values() if isinstance(value, dict) else value
    return True


def _session(keys: SessionKeys | None, connection: str | None = None) -> tuple[str, ...] | None:
    """The names under which a session keeps its secrets, since some of its processes know only one of its keys."""
    if keys is None:
        return None
    return tuple(filter(None, keys)) or ((connection,) if connection else ())


def _list_secrets(event: Event, scan: Scan) -> None:
    earlier = event.get("secrets", [])
    secrets = [*earlier, *(one for one in map(Secret.logged, scan.secrets) if one not in earlier)]
    if secrets:
        event["secrets"] = secrets[:MAX_SECRETS]
    if scan.is_sample or len(secrets) > MAX_SECRETS:
        event["secrets_cut"] = True


def _mask_values(data: bytes, values: dict[bytes, str]) -> Masked:
    """A very short value is masked only where it is a whole string, since it is a part of many words."""
    present = [value for value in values if len(value) >= 3 or value == data]
    return apply(data, [span for value in present for span in occurrences(data, value, values[value])])
