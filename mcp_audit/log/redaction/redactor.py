"""Masking events and JSON values, where a member's name or its neighbours may say that it is a secret."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from mcp_audit.log.event import Event, LoggedSecret
from mcp_audit.log.fingerprints import Fingerprinter
from mcp_audit.log.redaction import forms, names, programs, shell
from mcp_audit.log.redaction.known import KnownSecrets
from mcp_audit.log.redaction.names import Strength
from mcp_audit.log.redaction.rule import Span, local, mask
from mcp_audit.log.redaction.scanner import Masked, Scanner, apply, occurrences
from mcp_audit.settings import Settings
from mcp_audit.wire import exact

MAX_PATHS = 100
MAX_SECRETS = 200

# Fields that we fill in ourselves. A user's pattern must not be able to mangle them.
_OURS = frozenset(
    {"timestamp", "event_id", "schema_version", "session_id", "source", "kind", "direction", "outcome"}
    | {"request_event_id", "poll_event_id", "policy_flags", "sha256", "raw_base64", "redacted", "secrets"}
)
# Fields that say which call this is. Calling one of their values a password elsewhere must not hide it here.
_IDENTIFIERS = frozenset({"tool_name", "server_name", "client_id", "method", "tool_use_id", "rpc_id"})
# Fields that repeat parts of the arguments under other names.
_DERIVED = ("actions", "decision", "findings")
# Under these, a key is the name of a field, and its value describes the field.
_SCHEMA_MAPS = frozenset({"properties", "patternProperties", "$defs", "definitions"})
_SCHEMA_VALUES = frozenset({"default", "const", "example", "examples", "enum", "value"})
# In an object such as {"name": "DB_PASSWORD", "value": "..."}, one member names what another holds.
_LABELS = frozenset(
    {"name", "key", "id", "label", "field", "header", "variable", "selector", "element", "type"}
)
_LABEL_ENDINGS = ("name", "key")
_CONTENTS = frozenset({"val", "text", "content", "data", "default", "example", "secretstring"})
_CONTENT_ENDINGS = ("value", "values")
_ONLY_MASK = r"(?:Bearer |Basic )?\[REDACTED:[\w.-]+\]$"


class _Under(NamedTuple):
    """The secret's name that a value stands beneath."""

    name: str
    strength: Strength
    is_users: bool = False  # it is in `redaction.keys`, so everything beneath it is masked
    is_schema: bool = False


class _Found(NamedTuple):
    secret: bytes
    name: str
    path: str
    is_users: bool = False


class Redactor:
    def __init__(self, settings: Settings) -> None:
        self.enabled = settings.redact
        self._keys = frozenset(map(names.fold, settings.redact_keys))
        self._fingerprinter = Fingerprinter(settings)
        self._known = KnownSecrets(settings, self._fingerprinter)
        self._scanner = Scanner(settings, self._known)

    def learn(self, credentials: Iterable[str]) -> None:
        """Mask these from now on, wherever they turn up: a server may echo a token from its URL or a header."""
        self._scanner.learn(credentials)

    def may_hold_secret(self, compact: bytes) -> bool:
        """False if a value with this compact JSON is sure to need no masking. One pass, for the common case."""
        self._known.refresh()
        return self._scanner.may_hold_secret(compact)

    def event(self, event: Event) -> None:
        """Mask an event in place, and list what was masked in it. Values that it shares are not changed."""
        if not self.enabled:
            return
        self._known.refresh()
        fields = [field for field in event if field not in _OURS]
        found = self._mask_fields(
            event, [one for one in fields if one in _IDENTIFIERS], self._scanner.mask_name
        )
        fields = [field for field in fields if field not in _IDENTIFIERS]
        found += self._mask_fields(event, fields, self._scanner.mask)
        self._scanner.forget_readings()
        if self._remember(found):
            found += self._mask_fields(event, fields, self._scanner.mask_copies)
        if users := {one.secret: one.name for one in found[:MAX_SECRETS] if one.is_users}:
            derived = [field for field in _DERIVED if field in event]
            found += self._mask_fields(event, derived, lambda data: _mask_values(data, users))
        if found:
            paths = dict.fromkeys([*event.get("redacted", ()), *(one.path for one in found)])
            event["redacted"] = list(paths)[:MAX_PATHS]
            self._list_secrets(event, found)

    def note_unstored(self, event: Event, value: Any, path: str) -> None:
        """List in an event the secrets of a value that it does not keep, such as a hook's output."""
        if self.enabled and (found := self._find(value, path)):
            self._remember(found)
            self._list_secrets(event, found)

    def masked(self, event: Event) -> Event:
        """`event`, after a quick look at whether that is needed. Returns the same event."""
        if self.may_hold_secret(exact.dumps(event)):
            self.event(event)
        return event

    def value(self, value: Any) -> Any:
        return _Walk(self._keys, self._scanner.mask).value(value, "") if self.enabled else value

    def find(self, value: Any, path: str = "") -> list[LoggedSecret]:
        """The secrets in `value` as an event would list them, even if redaction is off. They become known."""
        found = self._find(value, path)
        self._remember(found)
        return self._logged(found)

    def secrets(self, value: Any) -> set[str]:
        """The strings in `value`, or parts of them, that are credentials, whether or not redaction is on."""
        return {one.secret.decode(errors="replace") for one in self._find(value, "")}

    def text(self, text: str) -> str:
        return _Walk(self._keys, self._scanner.mask).text(text, "") if self.enabled else text

    def name(self, name: str) -> str:
        """`text` for the name of a tool or a server, which must come out the same whatever was seen before."""
        return _Walk(self._keys, self._scanner.mask_name).text(name, "") if self.enabled else name

    def data(self, data: bytes) -> bytes:
        """Returns `data` itself if there is nothing to mask."""
        return self._scanner.mask(data).data if self.enabled else data

    def _find(self, value: Any, path: str) -> list[_Found]:
        self._known.refresh()
        # The same value is usually masked next, as a part of its event.
        self._scanner.forget_readings()
        walk = _Walk(self._keys, partial(self._scanner.mask, keep_reading=True))
        walk.value(value, path)
        return walk.found

    def _mask_fields(self, event: Event, fields: list[str], scan: Callable[[bytes], Masked]) -> list[_Found]:
        walk = _Walk(self._keys, scan)
        for field in fields:
            event[field] = walk.value(event[field], field, field)  # type: ignore[literal-required]
        return walk.found

    def _remember(self, found: list[_Found]) -> bool:
        return self._known.add((one.secret, one.name) for one in found[:MAX_SECRETS])

    def _list_secrets(self, event: Event, found: list[_Found]) -> None:
        earlier = event.get("secrets", [])
        event["secrets"] = [*earlier, *(one for one in self._logged(found) if one not in earlier)][
            :MAX_SECRETS
        ]

    def _logged(self, found: list[_Found]) -> list[LoggedSecret]:
        """A secret is listed once for each field of the event that holds it."""
        listed: dict[tuple[bytes, str], LoggedSecret] = {}
        for secret, name, path, _ in found:
            if (key := (secret, path.partition(".")[0])) not in listed:
                listed[key] = {"name": name, "path": path, "fingerprint": self._fingerprinter.of(secret)}
                if len(listed) == MAX_SECRETS:
                    break
        return list(listed.values())


class _Walk:
    """One pass over a value. It returns masked copies, and gathers what it masked in `found`."""

    def __init__(self, users_keys: frozenset[str], scan: Callable[[bytes], Masked]) -> None:
        self._users_keys = users_keys
        self._scan = scan
        self.found: list[_Found] = []

    def value(self, value: Any, path: str, key: str = "", under: _Under | None = None) -> Any:
        if isinstance(value, str):
            return self.text(value, path, under)
        if isinstance(value, dict):
            return self._object(value, path, key, under)
        if isinstance(value, list | tuple):
            return self._array(value, path, under)
        if under and isinstance(value, int | float) and not isinstance(value, bool):
            digits = str(value).encode()
            is_code = isinstance(value, int) and len(digits) >= 4 and under.strength >= Strength.TOKEN
            if under.is_users or is_code:
                self.found.append(_Found(digits, names.fold(under.name), path, under.is_users))
                return mask(names.fold(under.name))
        return value

    def text(self, text: str, path: str, under: _Under | None = None) -> str:
        data = text.encode(errors="surrogatepass")
        masked = self._scan(data)
        # A vendor's token keeps the mask that names its vendor.
        if under and not local(_ONLY_MASK).match(masked.data) and (whole := _named_spans(data, under)):
            named = apply(data, whole)
            masked = Masked(self._scan(named.data).data, named.secrets + masked.secrets)
        if masked.data is data:
            return text
        is_users = bool(under and under.is_users)
        self.found += [_Found(secret, name, path, is_users) for secret, name in masked.secrets]
        return masked.data.decode(errors="replace" if text.isascii() else "surrogatepass")

    def _object(self, members: dict[Any, Any], path: str, key: str, under: _Under | None) -> dict[Any, Any]:
        label = self._label_in(members)
        is_kubernetes_secret = members.get("kind") == "Secret"
        masked: dict[Any, Any] = {}
        for name, item in members.items():
            shown, inner = name, under
            if isinstance(name, str):
                before = len(self.found)
                shown = self.text(name, path)
                if shown is not name:
                    self.found[before:] = [
                        one._replace(path=f"{path}.{shown:.100}") for one in self.found[before:]
                    ]
                    shown = f"{shown}#{len(masked)}" if shown in masked else shown
                own = self._under(name)
                if own and key in _SCHEMA_MAPS and isinstance(item, dict):
                    inner = own._replace(is_schema=True)
                elif label and _is_content(name):
                    inner = label
                elif label and name == "schema":
                    inner = label._replace(is_schema=True)
                elif name == "args" and isinstance(item, list) and isinstance(members.get("command"), str):
                    masked[shown] = self._array(item, f"{path}.args", under, members["command"])
                    continue
                elif is_kubernetes_secret and name in ("data", "stringData"):
                    inner = _Under("secret", Strength.TOKEN)
                else:
                    inner = _inherited(under, name, own)
            masked[shown] = self.value(item, f"{path}.{shown!s:.100}", name, inner)
        return masked

    def _array(self, items: Sequence[Any], path: str, under: _Under | None, program: str = "") -> list[Any]:
        """A list of strings may be a command's arguments, or a header's name and value."""
        is_words = all(isinstance(item, str) for item in items)
        in_options = _program_secrets([program[-100:], *items]) if is_words and len(items) <= 200 else {}
        masked = []
        for index, item in enumerate(items):
            inner, place = under, f"{path}[{index}]"
            if under and under.name == "auth" and index == len(items) - 1 == 1:
                inner = under._replace(strength=Strength.PASSWORD)  # a user and a password
            previous = items[index - 1] if index else None
            if index + 1 in in_options:
                data, secrets = apply(item.encode(errors="surrogatepass"), in_options[index + 1])
                self.found += [_Found(secret, name, place) for secret, name in secrets]
                item = data.decode(errors="surrogatepass")
            elif isinstance(previous, str) and not is_option(item) and (own := self._under(previous)):
                word = item.encode(errors="replace") if isinstance(item, str) else b""
                is_pair = len(items) == 2 and names.looks_generated(word.rpartition(b" ")[2])
                is_command = shell.is_program(word) or (
                    b" " in word and shell.safe_end(word, 0, len(word), True) < len(word)
                )
                if is_pair or (is_option(previous) and not is_command):
                    inner = own
            masked.append(self.value(item, place, "", inner))
        return masked

    def _under(self, name: str) -> _Under | None:
        if self._users_keys and names.fold(name[:200]) in self._users_keys:
            return _Under(name[:200], Strength.PASSWORD, is_users=True)
        strength = names.strength_of(name)
        return _Under(name, strength) if strength else None

    def _label_in(self, members: dict[Any, Any]) -> _Under | None:
        for name, item in members.items():
            if isinstance(item, str) and isinstance(name, str) and len(item) <= 100:
                is_label = name.lower() in _LABELS or name.lower().endswith(_LABEL_ENDINGS)
                # Tools that fill in a form in a browser describe the element in words.
                item = item.removesuffix(" field").removesuffix(" input").removesuffix(" textbox")
                # A file named `secrets.env` or a tool named `get_token` does not make its text a secret.
                if is_label and (under := self._under(item)) and under.strength and "." not in item[-5:]:
                    return under
        return None


def is_option(word: Any) -> bool:
    return isinstance(word, str) and word.startswith("-") and "=" not in word


def _is_content(name: str) -> bool:
    return name.lower() in _CONTENTS or name.lower().endswith(_CONTENT_ENDINGS)


def _inherited(under: _Under | None, member: str, own: _Under | None) -> _Under | None:
    """What a member stands beneath. An object with a secret's name is mostly a description, with a secret or two."""
    if under is None:
        return own
    if under.is_schema:
        return under._replace(is_schema=False) if member in _SCHEMA_VALUES else None
    if under.is_users or own:
        return under if under.is_users else own
    if member.lower() in ("value", "default", "plaintext", "current", "new", "old"):
        return under
    if under.strength == Strength.VAGUE:
        return under if member == "key" else None
    if under.strength == Strength.TOKEN and names.is_description(member):
        return None
    return _Under(under.name, Strength.NONE)


def _named_spans(data: bytes, under: _Under) -> list[Span]:
    """What to mask of a whole string that stands beneath a secret's name."""
    name = names.fold(under.name)
    if under.is_users:
        return [Span(0, len(data), name)] if data and not data.startswith(b"[REDACTED:") else []
    if name.endswith(("cookie", "cookies")) and (cookies := list(forms.cookie_spans(data, 0))):
        return cookies
    strength = under.strength
    if not strength:
        # It is a member of an object with a secret's name, so only its own looks can tell.
        is_mixed = names.looks_generated(data) or local(r"[A-Za-z]{6,}\d+$").match(data)
        strength = Strength.TOKEN if is_mixed else Strength.NONE
    value = forms.Value(0, shell.substitution_start(data), True)
    return [span._replace(secret=None) for span in forms.secret_span(data, value, under.name, strength)]


def _program_secrets(words: Sequence[str]) -> dict[int, list[Span]]:
    """The secrets that the rules for programs find in a list of arguments, by the index of the argument."""
    if not any(map(is_option, words)):
        return {}
    encoded = [word.encode(errors="surrogatepass") for word in words]
    line = b" ".join(local(r"""[\s;&|<>"'\\`]""").sub(b"_", word) for word in encoded)
    spans = programs.find(line)
    found, start = {}, 0
    for index, word in enumerate(encoded):
        inside = [span for span in spans if start <= span.start < start + len(word)]
        if inside and (
            b" " not in word or (index and is_option(words[index - 1]) and words[index - 1] != "-c")
        ):
            found[index] = [Span(inside[0].start - start, len(word), inside[0].name)]
        start += len(word) + 1
    return found


def _mask_values(data: bytes, values: dict[bytes, str]) -> Masked:
    """A very short value is masked only where it is a whole string, since it is a part of many words."""
    present = [value for value in values if len(value) >= 3 or value == data]
    return apply(data, [span for value in present for span in occurrences(data, value, values[value])])
